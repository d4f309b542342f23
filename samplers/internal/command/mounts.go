package command

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// mount shows the directory root of a device's file system at point.
type mount struct{ device, root, point string }

// mountAliases returns path, followed by the other paths at which bind mounts
// show the same file.
func mountAliases(path string) ([]string, error) {
	mountinfo, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	file, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	paths := []string{path}
	for _, alias := range possibleAliases(path, parseMounts(string(mountinfo))) {
		if other, err := os.Stat(alias); err == nil && os.SameFile(file, other) && !slices.Contains(paths, alias) {
			paths = append(paths, alias)
		}
	}
	return paths, nil
}

// possibleAliases does not know which mounts are covered by others.
func possibleAliases(path string, mounts []mount) []string {
	var aliases []string
	for _, home := range mounts {
		rest, ok := beneath(home.point, path)
		if !ok {
			continue
		}
		onDevice := filepath.Join(home.root, rest)
		for _, other := range mounts {
			if rest, ok := beneath(other.root, onDevice); ok && other.device == home.device {
				aliases = append(aliases, filepath.Join(other.point, rest))
			}
		}
	}
	return aliases
}

func parseMounts(mountinfo string) []mount {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	var mounts []mount
	for line := range strings.Lines(mountinfo) {
		if fields := strings.SplitN(line, " ", 6); len(fields) == 6 {
			mounts = append(mounts, mount{device: fields[2], root: unescape(fields[3]), point: unescape(fields[4])})
		}
	}
	return mounts
}

// beneath returns what follows dir in path, if path is dir or lies under it.
func beneath(dir, path string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return rest, ok && (rest == "" || rest[0] == '/')
}
