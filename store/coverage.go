package store

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/parquetfile"
	"strobe/store/internal/rollup"
)

// coverage finds Parquet files that have been lost. The store keeps no list of its files, but a set's raw rows
// and each of its roll-ups must cover the same hours, until they expire.
type coverage struct {
	set string
	// rolled is the Rolled watermark from before the first file was read.
	rolled uint64
	// hours is keyed by the end of each hour.
	hours map[metric.Time]hourCoverage
}

type hourCoverage struct {
	// due is set if every tier should have rows in the hour. has says which tiers do.
	due bool
	has [len(watermarks{}.Expired)]bool
}

func (c *coverage) add(file parquetfile.Info, ticks []metric.Time) {
	end := metric.Time(-1)
	for _, tick := range ticks {
		if tick > end {
			end = rollup.End(tick, time.Hour)
			c.record(file, end, file.Last <= c.rolled)
		}
	}
}

// addUnreadable counts a file that could not be read as having all hours that it may have.
func (c *coverage) addUnreadable(file parquetfile.Info) {
	for end := rollup.End(file.From, time.Hour); end < file.To.Add(time.Hour); end = end.Add(time.Hour) {
		c.record(file, end, false)
	}
}

func (c *coverage) record(file parquetfile.Info, end metric.Time, due bool) {
	hour := c.hours[end]
	hour.due, hour.has[slices.Index(tiers(), file.Window)] = hour.due || due, true
	c.hours[end] = hour
}

// missing returns an error for each run of hours that a tier lacks.
func (c *coverage) missing(dir disk.Dir, expired [len(watermarks{}.Expired)]metric.Time) (errs []error) {
	ends, now := slices.Sorted(maps.Keys(c.hours)), metric.TimeOf(time.Now())
	for tier, window := range tiers() {
		// Files dated in the future may be deleted for space without moving the Expired watermark.
		isSound := func(end metric.Time) bool {
			return !c.hours[end].due || c.hours[end].has[tier] || end <= expired[tier] || end > now.Add(48*time.Hour)
		}
		for _, run := range splitAt(ends, isSound) {
			text := fmt.Sprintf("%s: rows from %s to %s are missing, though they have not expired",
				dir.Path(path.Join(parquetfile.Root(window), c.set)), run[0].Add(-time.Hour), run[len(run)-1])
			errs = append(errs, kindError{text, fs.ErrNotExist})
		}
	}
	return errs
}
