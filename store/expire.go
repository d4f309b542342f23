package store

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"strobe/internal/disk"
	"strobe/internal/units"
	"strobe/metric"
	"strobe/store/internal/csvlog"
	"strobe/store/internal/journal"
	"strobe/store/internal/parquetfile"
	"strobe/store/internal/rollup"
)

// expiry paces the looks at the whole store, so that they take little of a core however large it is.
type expiry struct {
	last time.Time
	took time.Duration
	// warned is set while nothing more may be deleted, and that is not enough.
	warned bool
}

// perishable is a file that retention may delete.
type perishable struct {
	name  string
	bytes int64
	// end is the whole hour by which its rows have ended.
	end metric.Time
	// tier is the one whose retention applies. If horizon is set, queries turn to
	// the next tier for the time up to end.
	tier    int
	horizon bool
	age     Age
}

// expire applies the retention.
func (u *upkeep) expire() error {
	limits, pause := &u.config.Retention, max(u.pace(30*time.Second), 200*u.expiry.took)
	if u.shortfall() > 0 {
		pause /= 20
	}
	if *limits == (Retention{}) || time.Since(u.expiry.last) < pause {
		return nil
	}
	started := time.Now()
	files, err := u.perishables()
	if err != nil {
		return err
	}
	excess, err := u.excess()
	if u.expiry.last, u.expiry.took = time.Now(), time.Since(started); err != nil {
		return err
	}
	if excess > 0 {
		if excess, err = u.freeSpareFiles(); err != nil {
			return err
		}
	}
	doomed, excess := condemn(files, u.present(), metric.TimeOf(time.Now()), excess)
	if excess > 0 && !u.expiry.warned {
		u.log.Warn("the store is over its size, or its disk under the free-space floor, and nothing more may be deleted", "by", units.Size(excess))
	}
	u.expiry.warned = excess > 0
	return u.delete(doomed)
}

// present is the time that ages count from. No one clock that runs ahead moves it.
func (u *upkeep) present() metric.Time {
	now, nodes := metric.TimeOf(time.Now()), u.Nodes()
	if len(nodes) == 0 {
		return now
	}
	return min(now, slices.MaxFunc(nodes, func(a, b Node) int { return cmp.Compare(a.LastTime, b.LastTime) }).LastTime)
}

// excess returns how many bytes must go.
func (u *upkeep) excess() (int64, error) {
	limit, total := int64(u.config.Retention.MaxSize), int64(0)
	for _, name := range ownDirectories() {
		if limit == 0 {
			break
		}
		if err := disk.Walk(u.dir, name, func(_ string, size int64) error { total += size; return nil }); err != nil {
			return 0, err
		}
	}
	return max(total-limit, u.shortfall()), nil
}

// freeSpareFiles removes those whose rows are in others too, and returns the excess that is left.
func (u *upkeep) freeSpareFiles() (int64, error) {
	if err := errors.Join(u.purge(time.Now()), u.removeSegments(u.progress.slowest())); err != nil {
		return 0, err
	}
	return u.excess()
}

func (u *upkeep) perishables() (all []perishable, err error) {
	m, err := readManifest(u.dir)
	if err != nil {
		return nil, err
	}
	limits := &u.config.Retention
	add := func(p perishable, last metric.Time) (err error) {
		if p.bytes, err = disk.Size(u.dir, p.name); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		p.end, p.age = rollup.End(last, time.Hour), cmp.Or(p.age, limits.ages()[p.tier])
		all = append(all, p)
		return err
	}
	err = eachShelf(u.dir, func(shelf parquetfile.Shelf, files []parquetfile.Info) (err error) {
		p := perishable{tier: slices.Index(tiers(), shelf.Window), horizon: true}
		if !hasRollUps(m.Sets[shelf.Set]) {
			p.tier, p.horizon = 1, false // nothing outlives these, and they are roll-ups of a kind
		}
		for _, file := range files {
			last := file.To
			if shelf.Window > 0 {
				last = last.Truncate(time.Second)
			}
			if p.name = file.Name(); file.Last <= u.marks.Rolled {
				err = errors.Join(err, add(p, last))
			}
		}
		return err
	})
	for _, kept := range m.Kept {
		if kept.Number <= u.progress.slowest() {
			err = errors.Join(err, add(perishable{name: journal.Name(kept.Number)}, min(kept.To, kept.Archived)))
		}
	}
	return all, errors.Join(err, csvlog.EachFile(u.dir, func(name string, end metric.Time) error {
		return add(perishable{name: name, age: limits.CSV}, end)
	}))
}

// condemn returns the files that are too old, and enough others to free excess
// bytes, and what is still to be freed after that.
func condemn(files []perishable, present, now metric.Time, excess int64) (doomed []perishable, left int64) {
	// To make room, a roll-up must be this many times older than raw rows to go
	// first. The hourly one never does, so that another program which fills the
	// disk cannot cost the store all of its history.
	worth := [...]metric.Time{1, 8, 40}
	var spare, future []perishable
	for _, p := range files {
		switch {
		case p.age > 0 && p.end <= present.Add(-time.Duration(p.age)):
			doomed, excess = append(doomed, p), excess-p.bytes
		case p.tier >= len(worth):
		case p.end <= now:
			spare = append(spare, p)
		case p.end > now.Add(48*time.Hour):
			p.horizon = false
			future = append(future, p)
		}
	}
	slices.SortFunc(spare, func(a, b perishable) int { return cmp.Compare((now-b.end)/worth[b.tier], (now-a.end)/worth[a.tier]) })
	for _, p := range append(spare, future...) {
		if excess > 0 {
			doomed, excess = append(doomed, p), excess-p.bytes
		}
	}
	return doomed, max(excess, 0)
}

func (u *upkeep) delete(doomed []perishable) error {
	if len(doomed) == 0 {
		return nil
	}
	return u.announced(func(m *marks) {
		for _, p := range doomed {
			if p.horizon {
				m.Expired[p.tier] = max(m.Expired[p.tier], p.end)
			}
		}
	}, func() error {
		var bytes int64
		for _, p := range doomed {
			if err := removeFile(u.dir, p.name); err != nil {
				return err
			}
			bytes += p.bytes
		}
		u.log.Info("deleted files under the store's retention", "files", len(doomed), "size", units.Size(bytes))
		return nil
	})
}

// announced tells readers, through the marks, that files are about to go. On a
// disk that is too full even for that, they go first.
func (u *upkeep) announced(change func(*marks), remove func() error) error {
	next := u.marks
	change(&next)
	save := func() error { return u.mark(func(m *marks) { *m = next }) }
	if err := save(); err != nil && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
		return err
	}
	return errors.Join(remove(), save())
}
