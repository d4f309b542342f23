package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"strobe/store/internal/damage"
	"strobe/store/internal/parquetfile"
)

const (
	// Segments are rolled up once there are fanIn, or after rollEvery flush intervals.
	fanIn, mostInputs = 16, 32
	rollEvery         = 6
	// A partition that gets no new file for settleAfter flush intervals is settled: its remaining files are
	// merged.
	settleAfter = 12

	// A file is left out of compaction once its faults weigh this much. Bad bytes
	// do so at once, and an I/O error, which may pass, weighs 1.
	damagedWeight = 5
)

var errLeftOut = errors.New("a damaged file is left out")

// compactOnce does the most urgent step that is due, if there is one.
func (c *compactor) compactOnce(ctx context.Context) (progressed bool, err error) {
	if c.compactorWanted.Load() {
		return false, nil
	}
	archived := c.progress.of(archiveOutput)
	c.mu.Lock()
	maps.Copy(c.active, c.changed)
	clear(c.changed)
	c.mu.Unlock()
	waiting := max(archived, c.watermarks.Rolled) - c.watermarks.Rolled
	overdue := c.thorough || time.Since(c.lastRolled) >= rollEvery*c.config.FlushInterval
	if c.watermarks.Target > c.watermarks.Rolled || waiting >= fanIn || waiting > 0 && overdue {
		return true, c.rollUp(ctx, c.watermarks.Rolled+min(waiting, mostInputs))
	}
	runs, err := c.dueMerges()
	if err != nil || len(runs) == 0 {
		return false, err
	}
	return true, c.rewrite(ctx, runs)
}

// dueMerges returns the files of a partition that are worth merging, or if it is thorough, those of each partition.
func (c *compactor) dueMerges() (runs [][]parquetfile.Info, _ error) {
	for partition, touched := range c.active {
		settled := c.thorough || time.Since(touched) >= settleAfter*c.config.FlushInterval
		if !settled && c.examined[partition].Equal(touched) {
			continue
		}
		files, err := c.chooseFiles(partition, settled)
		if err != nil {
			return nil, err
		}
		if files != nil {
			runs = append(runs, files)
			// A root keeps its steps short, since expiry and erasure wait for them.
			if !c.thorough {
				break
			}
			continue
		}
		c.examined[partition] = touched
		if settled && !c.awaitsRollUp(partition) {
			delete(c.active, partition)
			delete(c.examined, partition)
		}
	}
	return runs, nil
}

func (c *compactor) awaitsRollUp(partition parquetfile.Partition) bool {
	files, err := partition.List(c.dir)
	return err != nil || slices.ContainsFunc(files, func(f parquetfile.Info) bool { return f.Last > c.watermarks.Rolled })
}

// rollUp merges the archive's files up to a segment, and rolls their rows up on the way.
func (c *compactor) rollUp(ctx context.Context, target uint64) error {
	if c.watermarks.Target <= c.watermarks.Rolled {
		if err := c.updateWatermarks(func(m *watermarks) { m.Target, m.Busy = target, true }); err != nil {
			return err
		}
	}
	var runs [][]parquetfile.Info
	for partition := range c.active {
		if partition.Window > 0 {
			continue
		}
		files, err := c.list(partition)
		if err != nil {
			return err
		}
		files = slices.DeleteFunc(files, func(f parquetfile.Info) bool { return f.Last <= c.watermarks.Rolled || f.Last > c.watermarks.Target })
		for _, sequence := range sequences(files) {
			runs = append(runs, splitAt(sequence, func(f parquetfile.Info) bool { return f.Level > 0 || c.isDamaged(f) })...)
		}
	}
	if err := c.rewrite(ctx, runs); err != nil {
		return err
	}
	c.lastRolled = time.Now()
	clear(c.examined)
	return c.updateWatermarks(func(m *watermarks) { m.Rolled = m.Target })
}

func (c *compactor) isDamaged(file parquetfile.Info) bool {
	return c.faults[file.Name()] >= damagedWeight
}

// rewrite merges each run of consecutive files of a partition into one file, and retires them.
func (c *compactor) rewrite(ctx context.Context, runs [][]parquetfile.Info) error {
	if len(runs) == 0 {
		return nil
	}
	if err := c.updateWatermarks(func(m *watermarks) { m.Busy = true }); err != nil {
		return err
	}
	workers := newWorkers(c.hasBacklog())
	// The workers take turns to use the compactor's state.
	turn := make(chan struct{}, 1)
	inTurn := func(step func() error) error {
		turn <- struct{}{}
		defer func() { <-turn }()
		return step()
	}
	var placingFailed atomic.Bool
	var sizes []int64
	for _, files := range runs {
		total, _ := c.sizeOf(files)
		sizes = append(sizes, total)
	}
	err := workers.share(ctx, sizes, func(ctx context.Context, i int) error {
		var job *mergeJob
		err := inTurn(func() (err error) {
			job, err = c.planMerge(runs[i], workers)
			return err
		})
		if err != nil {
			return err
		}
		out := parquetfile.NewMultiWriter(c.dir, fmt.Sprint(workDir, "/", i, "-"))
		defer out.Abort()
		if err := workers.fill(ctx, out, len(job.ranges), job.memory, job.copyRows); err != nil {
			return err
		}
		written, err := out.Commit()
		if err == nil {
			err = inTurn(func() error { return c.replace(runs[i], written) })
		}
		if err != nil {
			placingFailed.Store(true)
		}
		return err
	})
	// Only the first error is known. If that is a damaged file's, the round goes on, and must find what another has left.
	c.scanned = c.scanned && !placingFailed.Load()
	return c.recordFault(err)
}

// replace lists the files that a merge has written, and retires those that it has read.
func (c *compactor) replace(files, written []parquetfile.Info) error {
	if err := c.files.Update(c.dir, entriesOf(written), namesOf(files)); err != nil {
		return err
	}
	for _, file := range written {
		if file.Window > 0 && files[0].Window == 0 {
			c.active[file.Partition()] = time.Now()
		}
	}
	now, err := files[0].Partition().List(c.dir)
	if err != nil {
		return err
	}
	return c.retireReplaced(now)
}

// recordFault counts an error against the file that caused it, if any. It returns errLeftOut once that file
// counts as damaged.
func (c *compactor) recordFault(err error) error {
	failure, ofFile := errors.AsType[*parquetfile.Error](err)
	if !ofFile {
		return err
	}
	weight := damagedWeight
	if _, ofSystem := errors.AsType[*fs.PathError](err); ofSystem {
		weight = 1
		if !errors.Is(err, syscall.EIO) {
			return err // such as too many open files, which says nothing of this one
		}
	}
	c.faults[failure.Info.Name()] += weight
	if !c.isDamaged(failure.Info) {
		return err
	}
	c.leaveOut(failure.Info, err)
	return errLeftOut
}

func (c *compactor) leaveOut(file parquetfile.Info, cause error) {
	c.faults[file.Name()] = damagedWeight
	c.log.Error("a file is damaged or missing, and is left out of compaction and roll-ups", "error", damage.Errorf(c.dir, "%w", cause))
}

// hasBacklog reports whether compaction is needed soon: on request, or because segments queue for it.
func (c *compactor) hasBacklog() bool {
	m := &c.watermarks
	return c.thorough || c.progress.of(archiveOutput) >= min(max(m.Rolled, m.Target), m.Rolled+fanIn)+fanIn/2
}

// workSlice is how long compaction works before it rests as long.
const workSlice = 20 * time.Millisecond

// throttle limits a merge to half of a core, so that it does not delay the rows that arrive meanwhile. It stops
// limiting when there is a backlog.
type throttle struct {
	*compactor
	since time.Time
}

func (b *throttle) wait() {
	if b.thorough || time.Since(b.since) < workSlice {
		return
	}
	if !b.hasBacklog() {
		b.sleep(workSlice)
	}
	b.since = time.Now()
}
