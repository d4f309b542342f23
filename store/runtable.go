package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"strobe/internal/disk"
	"strobe/internal/parallel"
	"strobe/internal/wake"
	"strobe/store/internal/damage"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/runtable"
)

// untabledBytes is how much of the job log the run table may lack. Listings read that much in a few milliseconds.
const untabledBytes = 256 << 10

// tabulator keeps a Writer's run table up to date. The zero value is ready.
type tabulator struct {
	// working is held for an update, and while the table is removed.
	working sync.Mutex

	mu sync.Mutex
	// interrupt ends the latest update.
	interrupt context.CancelFunc
	// removals counts the calls of remove that have begun, and removing those that have yet to end.
	removals, removing int
}

// keepRunTable updates the table after the archive has moved on, until ctx ends.
func (w *Writer) keepRunTable(ctx context.Context) {
	// Updates are spaced by how long the last one took, so that they use little CPU however many jobs there are.
	const shortest, longest, restPerWork = 2 * time.Second, 5 * time.Minute, 20
	if w.config.Figurer.Of == nil {
		return
	}
	type progress struct {
		archived uint64
		removals int
	}
	var done *progress
	for pause, reported := shortest, ""; wake.Sleep(ctx, w.scaled(pause)); {
		now := progress{w.progress.of(archiveOutput), w.tabulator.countRemovals()}
		pause = shortest
		if done != nil && *done == now {
			continue
		}
		began := time.Now()
		err := w.tabulator.update(ctx, func(ctx context.Context) error {
			return updateRunTable(ctx, w.Reader, jobindex.TableUpdate{Figurer: w.config.Figurer, LeastBytes: untabledBytes, Verify: done == nil})
		})
		if errors.Is(err, context.Canceled) {
			continue
		}
		if err != nil && err.Error() != reported {
			reported = err.Error()
			w.log.Warn("cannot update the table of runs, so summaries and sorted lists of jobs may be slow; this is tried again", "error", err)
		}
		done, pause = &now, min(max(shortest, restPerWork*time.Since(began)), longest)
	}
}

func (t *tabulator) countRemovals() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.removals
}

func (t *tabulator) update(ctx context.Context, work func(context.Context) error) (err error) {
	defer parallel.Recover(&err)
	t.working.Lock()
	defer t.working.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	t.mu.Lock()
	t.interrupt = cancel
	isAwaited := t.removing > 0
	t.mu.Unlock()
	if isAwaited {
		return context.Canceled
	}
	return work(ctx)
}

// remove must follow the commit of a rewritten job log. Nothing of the old log is in a table from then on.
func (t *tabulator) remove(dir disk.Dir) error {
	t.mu.Lock()
	t.removals++
	t.removing++
	if t.interrupt != nil {
		t.interrupt()
	}
	t.mu.Unlock()

	t.working.Lock()
	defer t.working.Unlock()
	t.mu.Lock()
	t.removing--
	t.mu.Unlock()
	return runtable.Remove(dir)
}

func updateRunTable(ctx context.Context, open func() (*Reader, error), update jobindex.TableUpdate) error {
	r, err := open()
	// The first release would leave a forgotten user's names in a table.
	if err != nil || r.manifest.Format == firstFormat || len(r.manifest.JobFiles) == 0 {
		return err
	}
	index := jobindex.Open(r.dir, r.manifest.JobFiles, jobindex.Changes{}, new(jobindex.Memo), r.manifest.Cluster)
	defer index.Close()
	index.Names = r.names()
	return index.UpdateRunTable(ctx, update)
}

// UpdateRunTable does at once what a root would do in time, to a store that no root is running on.
func UpdateRunTable(ctx context.Context, path string, figurer Figurer) (err error) {
	if _, err := readManifest(disk.OS(path)); err != nil {
		return err
	}
	if err := checkOwner(path); err != nil {
		return err
	}
	dir, _ := writableDir(path)
	unlock, err := lockStore(dir)
	if err != nil {
		return err
	}
	open := func() (*Reader, error) { return OpenReaderOn(dir) }
	return errors.Join(updateRunTable(ctx, open, jobindex.TableUpdate{Figurer: figurer, Verify: true}), unlock())
}

func verifyRunTable(dir disk.Dir) (found []error) {
	faults := runtable.Verify(dir)
	for _, name := range slices.Sorted(maps.Keys(faults)) {
		found = append(found, damage.Errorf(dir, "%s is damaged: %v", dir.Path(name), faults[name]))
	}
	return found
}

func (r *repairer) repairRunTable() error {
	if len(runtable.Verify(r.dir)) == 0 {
		return nil
	}
	what := runtable.Directory + "/ is damaged; removing it, as a root or `strobe store compact` makes it again from the job log"
	return r.change(what, func() error { return runtable.Remove(r.dir) })
}
