package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"strobe/internal/disk"
	"strobe/internal/parallel"
	"strobe/internal/wake"
	"strobe/store/internal/damage"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/runtable"
)

// tabulator is what the keeping of a Writer's run table shares with the eraser.
type tabulator struct {
	// mu is held for an update, and for a rewrite of the job log. So nothing of a replaced log gets into a table.
	mu sync.Mutex
	// removed means that the table has been removed since the last update.
	removed atomic.Bool
}

// bytesWorthAnUpdate returns how much of the job log must be new, some time after an update that wrote so many rows.
// An update writes whole days again, so a site whose days are large waits for more. Listings read what is new from the log.
func bytesWorthAnUpdate(lastRows int, since time.Duration) int64 {
	const least, most, bytesPerRow, longestWait = 256 << 10, 4 << 20, 128, time.Hour
	if since >= longestWait {
		return least
	}
	return min(max(least, bytesPerRow*int64(lastRows)), most)
}

// keepRunTable updates the table after the archive has moved on, until ctx ends.
func (w *Writer) keepRunTable(ctx context.Context) {
	// Updates are spaced by how long the last one took, so that they use little CPU however many jobs there are.
	const shortest, longest, restPerWork = 2 * time.Second, 5 * time.Minute, 20
	if w.config.Figurer.Of == nil {
		return
	}
	update := jobindex.TableUpdate{Figurer: w.config.Figurer, Verify: true}
	var (
		archived  uint64
		lastRows  int
		writtenAt time.Time
	)
	for pause, reported := shortest, ""; wake.Sleep(ctx, w.scaled(pause)); {
		pause = shortest
		if w.tabulator.removed.Swap(false) {
			lastRows = 0
		} else if !update.Verify && archived == w.progress.of(archiveOutput) {
			continue
		}
		archived, update.LeastBytes = w.progress.of(archiveOutput), bytesWorthAnUpdate(lastRows, time.Since(writtenAt))
		w.tabulator.mu.Lock()
		began := time.Now()
		rows, err := updateRunTable(ctx, w.Reader, update)
		w.tabulator.mu.Unlock()
		if err != nil && ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			w.log.Warn("cannot update the table of runs, so summaries and sorted lists of jobs may be slow; this is tried again", "error", err)
		}
		if rows > 0 {
			lastRows, writtenAt = rows, time.Now()
		}
		update.Verify, pause = false, min(max(shortest, restPerWork*time.Since(began)), longest)
	}
}

// renewRunTable follows the commit of a rewritten job log, with the tabulator's lock held.
// After an expiry it keeps the days that have not changed. Otherwise it removes the table.
func (w *Writer) renewRunTable(ctx context.Context, expiry *jobindex.Expiry) error {
	if expiry != nil && w.config.Figurer.Of != nil {
		// After a failure, keepRunTable begins anew, and reports it if it lasts.
		if _, err := updateRunTable(ctx, w.Reader, jobindex.TableUpdate{Figurer: w.config.Figurer, Expiry: expiry}); err == nil {
			return nil
		}
	}
	w.tabulator.removed.Store(true)
	return runtable.Remove(w.dir)
}

func updateRunTable(ctx context.Context, open func() (*Reader, error), update jobindex.TableUpdate) (rows int, err error) {
	defer parallel.Recover(&err)
	r, err := open()
	// The first release would leave a forgotten user's names in a table.
	if err != nil || r.manifest.Format == firstFormat || len(r.manifest.JobFiles) == 0 {
		return 0, err
	}
	index := jobindex.Open(r.dir, r.manifest.JobFiles, jobindex.Changes{}, new(jobindex.Memo), r.manifest.Cluster)
	defer index.Close()
	index.Names = r.names()
	return index.UpdateRunTable(ctx, update)
}

// UpdateRunTable does at once what a root would do in time, to a store that no root is running on.
func UpdateRunTable(ctx context.Context, path string, figurer Figurer) error {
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
	_, err = updateRunTable(ctx, open, jobindex.TableUpdate{Figurer: figurer, Verify: true})
	return errors.Join(err, unlock())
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
