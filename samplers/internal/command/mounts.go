package command

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"strobe/samplers/internal/mountinfo"
	"strobe/samplers/internal/source"
)

// mountAliases returns path, followed by the other paths at which bind mounts
// show the same file.
func mountAliases(path string) ([]string, error) {
	table := source.NewFile("/proc/self/mountinfo")
	defer table.Close()
	mounts, err := mountinfo.Read(table)
	if err != nil && !errors.Is(err, source.ErrMalformed) {
		return nil, err
	}
	file, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	paths := []string{path}
	for _, alias := range possibleAliases(path, mounts) {
		if other, err := os.Stat(alias); err == nil && os.SameFile(file, other) && !slices.Contains(paths, alias) {
			paths = append(paths, alias)
		}
	}
	return paths, nil
}

// possibleAliases does not know which mounts are covered by others.
func possibleAliases(path string, mounts []mountinfo.Mount) []string {
	var aliases []string
	for _, home := range mounts {
		rest, ok := mountinfo.Within(home.Point, path)
		if !ok {
			continue
		}
		onDevice := filepath.Join(home.Subtree, rest)
		for _, other := range mounts {
			if rest, ok := mountinfo.Within(other.Subtree, onDevice); ok && other.Superblock == home.Superblock {
				aliases = append(aliases, filepath.Join(other.Point, rest))
			}
		}
	}
	return aliases
}
