package store

import (
	"errors"
	"time"

	"strobe/internal/disk"
	"strobe/internal/units"
	"strobe/store/internal/parquetfile"
)

// shortfall returns how far the free space is below its floor.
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

// isDesperate reports whether deleting old rows has failed to hold the floor. A
// full store is a little below that all the time, which must cost no query or output anything.
func (w *Writer) isDesperate() bool { return w.shortfall() > int64(w.config.Retention.MinFree)/2 }

// excess returns how many bytes of rows must go, once the spare files have.
func (u *upkeep) excess() (int64, error) {
	limit, floor := int64(u.config.Retention.MaxSize), int64(u.config.Retention.MinFree)
	if limit == 0 && u.shortfall() == 0 {
		return 0, nil
	}
	size, retired, err := u.measure()
	if err != nil || (limit == 0 || size+retired <= limit) && u.shortfall() == 0 {
		return 0, err
	}
	spareErr := u.freeSpareFiles()
	if size, retired, err = u.measure(); err != nil {
		return 0, err
	}
	// The retired files that are left go soon, and no rows go in their place.
	excess := u.shortfall() - retired
	// Deleting frees nothing that a backup links to or a snapshot holds, and another
	// program may take all that is freed. Neither may cost the store its history.
	if e := &u.expiry; excess > 0 {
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
func (u *upkeep) measure() (size, retired int64, err error) {
	for _, name := range ownDirectories() {
		sum := &size
		if name == parquetfile.RetiredDir {
			sum = &retired
		}
		err = errors.Join(err, disk.Walk(u.dir, name, func(_ string, bytes int64) error { *sum += bytes; return nil }))
	}
	return size, retired, err
}

// freeSpareFiles removes those whose rows are in others too.
func (u *upkeep) freeSpareFiles() error {
	grace := u.pace(2 * time.Minute) // for the queries that are running
	if u.isDesperate() || u.health.all()[upkeepTask] != nil {
		grace = 0
	}
	return errors.Join(u.purge(time.Now().Add(-grace)), u.removeSegments(u.progress.slowest()))
}

func (u *upkeep) warnOfExcess(excess int64) {
	if u.isDesperate() {
		excess = max(excess, u.shortfall())
	}
	if excess > 0 && !u.expiry.warned {
		u.log.Warn("the store is over its size, or its disk under the free-space floor, and nothing more may be deleted for now", "by", units.Size(excess))
	}
	u.expiry.warned = excess > 0
}
