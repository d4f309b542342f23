package store

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"strobe/internal/disk"
	"strobe/internal/units"
	"strobe/metric"
	"strobe/store/internal/journal"
	"strobe/store/internal/parquetfile"
)

// shortfall returns how far the free space is below min_free.
func (w *Writer) shortfall() int64 {
	if w.config.Retention.MinFree == 0 {
		return 0
	}
	free, err := w.dir.Free()
	if err != nil {
		return 0 // nothing is deleted on a guess
	}
	return max(0, int64(w.config.Retention.MinFree)-free)
}

// isCriticallyFull reports whether less than half of min_free is left. Only then are files deleted that queries
// or Outputs still need, since a full store is a little below min_free all the time.
func (w *Writer) isCriticallyFull() bool { return w.shortfall() > int64(w.config.Retention.MinFree)/2 }

// excess deletes the spare files if room is short, and returns how many bytes of rows must go besides.
func (c *compactor) excess() (int64, error) {
	limit, floor := int64(c.config.Retention.MaxSize), int64(c.config.Retention.MinFree)
	if limit == 0 && c.shortfall() == 0 {
		return 0, nil
	}
	size, retired, err := c.measure()
	if err != nil || (limit == 0 || size+retired <= limit) && c.shortfall() == 0 {
		return 0, err
	}
	spareErr := c.freeSpareFiles()
	size, retired, err = c.measure()
	if err != nil {
		return 0, err
	}
	// The remaining retired files will be deleted soon, so they count as free space.
	excess := c.shortfall() - retired
	// Deleting frees nothing that a backup links to or a snapshot holds, and another
	// program may take all that is freed. Neither may cost the store its history.
	if e := &c.expiry; excess > 0 {
		if time.Since(e.leastAt) > 24*time.Hour {
			e.least, e.leastAt = size-min(floor, size/2), time.Now()
		}
		excess = min(excess, size-e.least)
	}
	if limit > 0 {
		excess = max(excess, size-limit)
	}
	return excess, spareErr
}

// measure returns the size of the store's directories, that of the retired files apart.
func (c *compactor) measure() (size, retired int64, err error) {
	for _, name := range ownDirectories() {
		sum := &size
		if name == parquetfile.RetiredDir {
			sum = &retired
		}
		err = errors.Join(err, disk.Walk(c.dir, name, func(_ string, bytes int64) error { *sum += bytes; return nil }))
	}
	return size, retired, err
}

// freeSpareFiles removes the retired files and journal segments whose rows are in other files too.
func (c *compactor) freeSpareFiles() error {
	grace := c.scaled(2 * time.Minute) // for the queries that are running
	if c.isCriticallyFull() || c.health.all()[compactorTask] != nil {
		grace = 0
	}
	return errors.Join(c.purge(time.Now().Add(-grace)), c.removeSegments())
}

func (c *compactor) warnOfExcess(excess int64) {
	if c.isCriticallyFull() {
		excess = max(excess, c.shortfall())
	}
	if excess > 0 && !c.expiry.warned {
		c.log.Warn("the store is over its size, or its disk under the free-space floor, and nothing more may be deleted for now", "by", units.Size(excess))
	}
	c.expiry.warned = excess > 0
}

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
