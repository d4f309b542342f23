package mounts

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// mount is a line of /proc/PID/mountinfo.
type mount struct {
	id, parent string
	// superblock is MAJOR:MINOR, which all mounts of one file system share.
	superblock string
	// subtree is the directory of the file system that shows at point.
	subtree, point string
	fsType, device string
	options        []string
}

// parseMountinfo returns the lines that it understands, and whether that is all.
func parseMountinfo(data []byte) (mounts []mount, ok bool) {
	ok = true
	for line := range strings.Lines(string(data)) {
		// Single blanks separate the fields, and the device may be empty.
		before, after, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " - ")
		general, specific := strings.Split(before, " "), strings.Split(after, " ")
		if len(general) < 6 || len(specific) < 3 || !path.IsAbs(general[4]) {
			ok = false
			continue
		}
		mounts = append(mounts, mount{
			id: general[0], parent: general[1], superblock: general[2],
			subtree: unescape(general[3]), point: path.Clean(unescape(general[4])),
			fsType: unescape(specific[0]), device: unescape(specific[1]), options: strings.Split(specific[2], ","),
		})
	}
	return mounts, ok
}

// unescape undoes the kernel's \040 for a blank, and the like.
func unescape(field string) string {
	var out []byte
	for i := 0; i < len(field); i++ {
		c := field[i]
		if c == '\\' && i+4 <= len(field) {
			if code, err := strconv.ParseUint(field[i+1:i+4], 8, 8); err == nil {
				c, i = byte(code), i+3
			}
		}
		out = append(out, c)
	}
	return string(out)
}

// uncovered returns the mounts that their paths lead to: those with no other
// mount on top of them, or on top of a directory above them.
func uncovered(mounts []mount) []mount {
	type place struct{ parent, point string }
	byID, taken := map[string]mount{}, map[place]bool{}
	for _, m := range mounts {
		// The initial root is its own parent.
		if byID[m.id] = m; m.id != m.parent {
			taken[place{m.parent, m.point}] = true
		}
	}
	covered := func(m mount) bool {
		if taken[place{m.id, m.point}] {
			return true
		}
		// Mounts that move while the file is read can make a loop of parents.
		for range mounts {
			for dir := m.point; dir != "/"; {
				if dir = path.Dir(dir); taken[place{m.parent, dir}] {
					return true
				}
			}
			parent, listed := byID[m.parent]
			if !listed || parent.id == m.id {
				break
			}
			m = parent
		}
		return false
	}
	return slices.DeleteFunc(slices.Clone(mounts), covered)
}

// onePerFileSystem drops bind mounts and other second views of a file system.
// It prefers a view of the whole, and then the mount listed first.
func onePerFileSystem(mounts []mount) []mount {
	var chosen []mount
	places := map[string]int{}
	for _, m := range mounts {
		switch i, seen := places[m.superblock]; {
		case !seen:
			places[m.superblock], chosen = len(chosen), append(chosen, m)
		case m.subtree == "/" && chosen[i].subtree != "/":
			chosen[i] = m
		}
	}
	return chosen
}

// within returns point as seen from dir, if it is dir or lies beneath it.
func within(dir, point string) (string, bool) {
	rest, ok := strings.CutPrefix(point, strings.TrimSuffix(dir, "/"))
	if rest == "" {
		rest = "/"
	}
	return rest, ok && rest[0] == '/'
}
