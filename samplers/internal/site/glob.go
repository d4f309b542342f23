package site

import (
	"cmp"
	"os"
	"path"
	"path/filepath"

	"strobe/internal/pattern"
	"strobe/samplers/internal/source"
)

// match is a path that fits a pattern. Its instance is made of the names that
// wildcards matched.
type match struct{ path, instance string }

// glob returns what lies under from and fits the parts of a pattern. Unlike
// filepath.Glob it reports a directory that it may not enter, and skips hidden
// files, which are how most writers prepare a replacement.
func glob(from match, parts []string) ([]match, error) {
	for len(parts) > 0 && !pattern.HasWildcard(parts[0]) {
		from.path, parts = filepath.Join(from.path, parts[0]), parts[1:]
	}
	if len(parts) == 0 {
		if _, err := os.Lstat(from.path); err != nil {
			return nil, source.UnlessMissing(err)
		}
		return []match{from}, nil
	}
	names, firstErr := source.EntryNames(from.path)
	var matches []match
	for _, name := range names {
		if fits, _ := path.Match(parts[0], name); !fits || name[0] == '.' && parts[0][0] != '.' {
			continue
		}
		more, err := glob(match{filepath.Join(from.path, name), path.Join(from.instance, name)}, parts[1:])
		matches = append(matches, more...)
		firstErr = cmp.Or(firstErr, err)
	}
	return matches, firstErr
}
