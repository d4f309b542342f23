package source

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// EntryNames returns the sorted names in a directory, whatever their type:
// what is a link in sysfs is a directory in a copy of it. A directory that is
// not there has none.
func EntryNames(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return nil, nil
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Exists reports whether path leads to a file that is in our sight.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// ShortestFirst orders names so that cpu9 comes before cpu10.
func ShortestFirst(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }
