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

const retentionTask = "retention"

// expiry paces the looks at the whole store, so that they take little of a core however large it is.
type expiry struct {
	last time.Time
	took time.Duration
	// least is the size below which the free-space floor does not press the store, as fixed at leastAt.
	least   int64
	leastAt time.Time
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

// expire applies the retention. A file that it cannot look at or delete holds up
// neither the others nor compaction, so it reports its failures itself.
func (u *upkeep) expire() error {
	pause := max(u.pace(30*time.Second), 200*u.expiry.took)
	if u.shortfall() > 0 {
		pause /= 20
	}
	if u.config.Retention == (Retention{}) || time.Since(u.expiry.last) < pause {
		return nil
	}
	// Marks that could not be read must not be saved over.
	saved, err := readMarks(u.dir)
	if err != nil {
		return err
	}
	u.marks = saved
	started := time.Now()
	files, listErr := u.perishables()
	excess, sizeErr := u.excess()
	u.expiry.last, u.expiry.took = time.Now(), time.Since(started)

	present, now := u.clocks()
	doomed, excess := condemn(files, present, now, excess)
	err = errors.Join(listErr, sizeErr, u.delete(doomed))
	if err != nil && u.health.all()[retentionTask] == nil {
		u.log.Error("cannot apply the retention to all of the store's files; this is tried again", "error", err)
	}
	u.health.report(retentionTask, err)
	u.warnOfExcess(excess)
	return nil
}

// clocks returns the time that ages count from, which is never ahead of the root
// or of all nodes, and the time after which rows are in the future, which is never
// behind the root or most nodes.
func (u *upkeep) clocks() (present, now metric.Time) {
	now = metric.TimeOf(time.Now())
	var ticks []metric.Time
	for _, node := range u.Nodes() {
		ticks = append(ticks, node.LastTime)
	}
	if len(ticks) == 0 {
		return now, now
	}
	slices.Sort(ticks)
	return min(now, ticks[len(ticks)-1]), max(now, ticks[(len(ticks)-1)/2])
}

func (u *upkeep) perishables() (all []perishable, err error) {
	m, err := readManifest(u.dir)
	if err != nil {
		return nil, err
	}
	limits := &u.config.Retention
	add := func(p perishable, last metric.Time) {
		var err error
		// One that cannot be opened may yet be deleted for its age.
		p.bytes, err = disk.Size(u.dir, p.name)
		if !errors.Is(err, fs.ErrNotExist) {
			p.end, p.age = rollup.End(last, time.Hour), cmp.Or(p.age, limits.ages()[p.tier])
			all = append(all, p)
		}
	}
	err = eachShelf(u.dir, func(shelf parquetfile.Shelf, files []parquetfile.Info) error {
		p := perishable{tier: slices.Index(tiers(), shelf.Window), horizon: true}
		if !hasRollUps(m.Sets[shelf.Set]) {
			p.tier, p.horizon = 1, false // nothing outlives these, and they are roll-ups of a kind
		}
		for _, file := range files {
			last := file.To
			if shelf.Window > 0 {
				last = last.Truncate(time.Second)
			}
			p.name = file.Name()
			if file.Last <= u.marks.Rolled {
				add(p, last)
			}
		}
		return nil
	})
	for _, kept := range m.Kept {
		if kept.Number <= u.progress.slowest() {
			add(perishable{name: journal.Name(kept.Number)}, min(kept.To, kept.Archived))
		}
	}
	return all, errors.Join(err, csvlog.EachFile(u.dir, func(name string, end metric.Time) error {
		add(perishable{name: name, age: limits.CSV}, end)
		return nil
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
	}, func() (first error) {
		var files, bytes int64
		for _, p := range doomed {
			err := removeFile(u.dir, p.name)
			first = cmp.Or(first, err)
			if err == nil {
				files, bytes = files+1, bytes+p.bytes
			}
		}
		if files > 0 {
			u.log.Info("deleted files under the store's retention", "files", files, "size", units.Size(bytes))
		}
		return first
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
