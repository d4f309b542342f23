package store

import (
	"cmp"
	"maps"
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
	parts := map[[2]string]*Usage{}
	for _, top := range ownDirectories() {
		err := disk.Walk(disk.OS(dir), top, func(name string, size int64) error {
			setDir, key := path.Dir(path.Dir(name)), [2]string{top}
			day, byDay := journal.ParseDirectory(path.Base(path.Dir(name)))
			byDay = byDay && top != parquetfile.RetiredDir && strings.Contains(setDir, "/")
			if byDay {
				key = [2]string{path.Dir(setDir), path.Base(setDir)}
			}
			if parts[key] == nil {
				parts[key] = &Usage{Part: key[0], Set: key[1]}
			}
			usage := parts[key]
			if byDay && usage.Files == 0 {
				usage.FirstDay = day.Start()
			}
			usage.Files, usage.Bytes = usage.Files+1, usage.Bytes+size
			if byDay {
				usage.LastDay = day.Start()
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	var all []Usage
	for usage := range maps.Values(parts) {
		all = append(all, *usage)
	}
	slices.SortFunc(all, func(a, b Usage) int { return cmp.Or(cmp.Compare(a.Part, b.Part), cmp.Compare(a.Set, b.Set)) })
	return all, nil
}
