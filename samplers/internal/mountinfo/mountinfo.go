// Package mountinfo reads the kernel's table of mounts.
//
// Any user can add to that table through FUSE, with paths of any length, so
// what is kept of each mount is bounded.
package mountinfo

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"strobe/samplers/internal/source"
)

// LineBytes is as much of a line about one mount as is looked at.
const LineBytes = 16 << 10

// Mount is a line of /proc/PID/mountinfo.
type Mount struct {
	ID, Parent string
	// Superblock is MAJOR:MINOR, which all mounts of one file system share.
	Superblock string
	// Subtree is the directory of the file system that shows at Point.
	Subtree, Point string
	Type, Device   string
	// Options are the file system's, separated by commas.
	Options string
}

// HasOption reports whether one of the options is exactly that given.
func (m *Mount) HasOption(option string) bool {
	return slices.Contains(strings.Split(m.Options, ","), option)
}

// Read returns the mounts whose paths are short enough to be opened. With
// source.ErrMalformed, it has left out only the lines that made no sense.
func Read(file *source.File) ([]Mount, error) {
	var mounts []Mount
	understood := true
	err := file.Stream(make([]byte, LineBytes), func(lines []byte) bool {
		for line := range bytes.Lines(lines) {
			m, ok := parse(string(line))
			switch {
			case len(m.Point) >= unix.PathMax:
			case ok:
				mounts = append(mounts, m)
			default:
				understood = false
			}
		}
		return true
	})
	switch {
	case err != nil && !errors.Is(err, source.ErrLongLine):
		return nil, err
	case !understood:
		return mounts, file.Fail(source.ErrMalformed)
	}
	return mounts, nil
}

// parse returns as much as a line holds, even if it is incomplete.
func parse(line string) (m Mount, ok bool) {
	// Single blanks separate the fields, and the device may be empty.
	before, after, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " - ")
	general, specific := strings.Split(before, " "), strings.Split(after, " ")
	if len(general) < 5 {
		return m, false
	}
	m = Mount{
		ID: general[0], Parent: general[1], Superblock: general[2],
		Subtree: Unescape(general[3]), Point: path.Clean(Unescape(general[4])),
	}
	if len(general) < 6 || len(specific) < 3 || !path.IsAbs(m.Point) {
		return m, false
	}
	m.Type, m.Device, m.Options = Unescape(specific[0]), Unescape(specific[1]), specific[2]
	return m, true
}

// Unescape undoes the kernel's \040 for a blank, and the like.
func Unescape(field string) string {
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

// Within returns point as seen from dir, if it is dir or lies beneath it.
func Within(dir, point string) (string, bool) {
	rest, ok := strings.CutPrefix(point, strings.TrimSuffix(dir, "/"))
	if rest == "" {
		rest = "/"
	}
	return rest, ok && rest[0] == '/'
}
