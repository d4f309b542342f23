package store

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
	"strobe/store/internal/parquetfile"
)

// Usage is the room that one part of a store takes.
type Usage struct {
	// Part is a directory: "parquet", "rollups/1m", "csv", "journal" and so on.
	Part string
	// Set, and the starts of the first and last day, are for the parts that go by them.
	Set               string
	FirstDay, LastDay metric.Time
	Files             int
	Bytes             int64
}

// Sizes returns the parts of the store in dir that have files, sorted.
func Sizes(dir string) ([]Usage, error) {
	if _, err := readManifest(disk.OS(dir)); err != nil {
		return nil, err
	}
	var parts []Usage
	for _, top := range ownDirectories() {
		err := disk.Walk(disk.OS(dir), top, func(name string, size int64) error {
			file, setDir := Usage{Part: top}, path.Dir(path.Dir(name))
			day, byDay := journal.ParseDirectory(path.Base(path.Dir(name)))
			if byDay && top != parquetfile.RetiredDir && strings.Contains(setDir, "/") {
				file = Usage{Part: path.Dir(setDir), Set: path.Base(setDir), FirstDay: day.Start()}
			}
			at, found := slices.BinarySearchFunc(parts, file, func(a, b Usage) int { return cmp.Or(cmp.Compare(a.Part, b.Part), cmp.Compare(a.Set, b.Set)) })
			if !found {
				parts = slices.Insert(parts, at, file)
			}
			parts[at].Files++
			parts[at].Bytes += size
			parts[at].LastDay = file.FirstDay // Walk gives the days in order
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return parts, nil
}
