package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"sync"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/parquetfile"
)

const (
	upkeepTask = "upkeep"
	// workDir holds files until they are whole.
	workDir = "state/compaction"
	// retiredFor is how long a replaced file stays for the queries that are running.
	retiredFor = 15 * time.Minute
)

// upkeep compacts, rolls up and expires, one step at a time. Each step leaves
// the same rows for readers, and can be repeated after a crash.
type upkeep struct {
	*Writer
	// working is held for a round, and guards what follows.
	working sync.Mutex
	marks   marks
	// thorough is set if no later round may come.
	thorough bool
	// surveyed is set once all shelves have been looked at.
	surveyed bool
	// unsettled has the shelves that may have files to merge, and when each last got one.
	unsettled map[parquetfile.Shelf]time.Time
	// examined has that time for those where nothing was found to do.
	examined map[parquetfile.Shelf]time.Time
	retired  []retiredFile
	// sets are the manifest's, as of a segment.
	sets     map[string]*metric.Schema
	setsAsOf uint64
	// faults weighs the failures to read each file.
	faults     map[string]int
	lastRolled time.Time
	expiry     expiry
}

type retiredFile struct {
	name string
	at   time.Time
	// rolled is a segment from which on no Reader needs the file.
	rolled uint64
}

// arrivals are the shelves on which the archive has put files.
type arrivals struct {
	mu      sync.Mutex
	shelves map[parquetfile.Shelf]time.Time
}

func (a *arrivals) add(files []parquetfile.Info) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.shelves == nil {
		a.shelves = map[parquetfile.Shelf]time.Time{}
	}
	for _, file := range files {
		a.shelves[file.Shelf()] = time.Now()
	}
}

func (a *arrivals) moveTo(shelves map[parquetfile.Shelf]time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.Copy(shelves, a.shelves)
	clear(a.shelves)
}

func newUpkeep(w *Writer) (*upkeep, error) {
	m, err := readMarks(w.dir)
	return &upkeep{Writer: w, marks: m, faults: map[string]int{}, lastRolled: time.Now()}, err
}

// run does a round from time to time, until the store closes.
func (u *upkeep) run(ctx context.Context) {
	const shortest, longest = 2 * time.Second, time.Minute
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-u.closing:
			cancel()
		case <-ctx.Done():
		}
	}()
	defer u.tidy()
	u.tidy()
	for pause := shortest; ; {
		select {
		case <-time.After(u.pace(pause)):
		case <-ctx.Done():
			return
		}
		err, before := u.round(ctx, false), u.health.all()[upkeepTask]
		if ctx.Err() != nil {
			return
		}
		u.health.report(upkeepTask, err)
		if err == nil {
			pause = shortest
			continue
		}
		pause = min(2*pause, longest)
		if before == nil {
			u.log.Error("cannot compact or expire the store's files; no row is lost, and this is tried again", "error", err)
		}
	}
}

// tidy finishes replacing files after a crash or a failure, so that other
// programs do not see rows twice.
func (u *upkeep) tidy() {
	u.working.Lock()
	defer u.working.Unlock()
	if u.marks.Busy {
		_ = errors.Join(u.survey(), u.markIdle()) // the next round reports it
	}
}

// round does what is due, or with everything, all that can be done.
func (u *upkeep) round(ctx context.Context, everything bool) error {
	u.working.Lock()
	defer u.working.Unlock()
	u.thorough = everything
	for {
		// Expiry comes first, and whatever else fails, since it makes room.
		if err := errors.Join(u.survey(), u.expire(), u.purge(time.Now().Add(-u.pace(retiredFor)))); err != nil {
			return err
		}
		progressed, err := u.compactOnce(ctx, everything)
		if errors.Is(err, errLeftOut) {
			continue
		} else if err != nil {
			u.surveyed = u.surveyed && ctx.Err() != nil
			return err
		}
		if !progressed {
			break
		}
	}
	if everything {
		return errors.Join(u.markIdle(), u.purge(time.Now()))
	}
	return u.markIdle()
}

// mark saves a change to the marks.
func (u *upkeep) mark(change func(*marks)) error {
	next := u.marks
	change(&next)
	if next == u.marks {
		return nil
	}
	if err := disk.ReplaceJSON(u.dir, marksName, next); err != nil {
		return err
	}
	u.marks = next
	return nil
}

func (u *upkeep) markIdle() error {
	if !u.surveyed {
		return nil
	}
	return u.mark(func(m *marks) { m.Busy = false })
}

// survey finds what an earlier Writer, or a step that failed, has left.
func (u *upkeep) survey() error {
	if u.surveyed {
		return nil
	}
	// A save that failed may yet have taken effect.
	saved, err := readMarks(u.dir)
	if err != nil {
		return err
	}
	u.marks, u.unsettled, u.examined = saved, map[parquetfile.Shelf]time.Time{}, map[parquetfile.Shelf]time.Time{}
	// Those that are known keep their times, or steps that go on failing would keep them for ever.
	known := map[string]bool{}
	for _, file := range u.retired {
		known[file.name] = true
	}
	err = disk.Walk(u.dir, parquetfile.RetiredDir, func(name string, _ int64) error {
		if !known[name] {
			u.retired = append(u.retired, retiredFile{name, time.Now(), u.marks.Target})
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = eachShelf(u.dir, func(shelf parquetfile.Shelf, files []parquetfile.Info) error {
		if len(files) > 1 || len(files) == 1 && files[0].Level == 0 {
			u.unsettled[shelf] = time.Now()
		}
		return u.retireReplaced(files)
	})
	if err == nil {
		err = u.dir.Remove(workDir)
	}
	u.surveyed = err == nil
	return err
}

func eachShelf(dir disk.Dir, visit func(parquetfile.Shelf, []parquetfile.Info) error) error {
	for _, window := range tiers() {
		shelves, err := parquetfile.Shelves(dir, window)
		if err != nil {
			return err
		}
		for _, shelf := range shelves {
			files, err := shelf.List(dir)
			if err == nil {
				err = visit(shelf, files)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// retireReplaced takes those of a shelf's files that others replace out of sight of other programs.
func (u *upkeep) retireReplaced(files []parquetfile.Info) error {
	current := parquetfile.Current(files)
	for _, file := range files {
		if len(current) > 0 && current[0] == file {
			current = current[1:]
			continue
		}
		if err := u.dir.Rename(file.Name(), file.RetiredName()); err != nil {
			return err
		}
		u.retired = append(u.retired, retiredFile{file.RetiredName(), time.Now(), u.marks.Target})
	}
	return nil
}

// purge removes the files that were retired up to a time.
func (u *upkeep) purge(until time.Time) error {
	due := 0
	for due < len(u.retired) && !u.retired[due].at.After(until) {
		due++
	}
	if due == 0 {
		return nil
	}
	return u.announced(func(m *marks) { m.Purged = max(m.Purged, u.retired[due-1].rolled) }, func() error {
		for ; due > 0; due, u.retired = due-1, u.retired[1:] {
			if err := removeFile(u.dir, u.retired[0].name); err != nil {
				return err
			}
		}
		return nil
	})
}

// removeFile also removes its directory, if that leaves it empty.
func removeFile(dir disk.Dir, name string) error {
	if err := dir.Remove(name); err != nil {
		return err
	}
	return dir.RemoveEmpty(path.Dir(name))
}

// Compact does at once all the compaction that a root would do in time, to a
// store that no root is running on. It expires nothing.
func Compact(ctx context.Context, dir string, log *slog.Logger) error {
	if _, err := readManifest(disk.OS(dir)); err != nil {
		return err
	}
	if err := checkOwner(dir); err != nil {
		return err
	}
	config, err := lastConfig(dir)
	if err != nil {
		return err
	}
	w, err := Open(config, log)
	if err != nil {
		return err
	}
	return errors.Join(w.compact(ctx), w.Close(ctx))
}

// compact takes in all segments that have ended.
func (w *Writer) compact(ctx context.Context) error {
	for w.Stats().Outputs[archiveOutput].Behind > 0 {
		if err := w.health.all()[archiveOutput]; err != nil {
			return err
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := w.upkeep.round(ctx, true); err != nil {
		return err
	}
	w.upkeep.working.Lock()
	defer w.upkeep.working.Unlock()
	for name, weight := range w.upkeep.faults {
		if weight >= damagedWeight {
			return fmt.Errorf("%s is damaged, and was left as it is; the rest is compacted", w.dir.Path(name))
		}
	}
	return nil
}
