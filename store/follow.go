package store

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"strobe/internal/disk"
	"strobe/store/internal/csvlog"
	"strobe/store/internal/journal"
)

// output is something built from the journal, at its own pace. After an error
// it is dropped, and opened again from its checkpoint.
type output interface {
	// Through returns the last segment that the output has durably finished.
	Through() uint64
	// Follow offers the durable start of a segment that is still growing.
	Follow(segment uint64, size int64) error
	// Complete takes in all of a segment that has ended, and saves a checkpoint.
	Complete(ctx context.Context, segment uint64) error
}

type openOutput func() (output, error)

// progress tells the followers how far the journal is durable, and knows how
// far each of them is.
type progress struct {
	mu      sync.Mutex
	now     journalEnd
	through map[string]uint64
}

type journalEnd struct {
	// segment is the one being written, of which size bytes are durable.
	segment uint64
	size    int64
	final   bool
	// moved is closed when there is a later journalEnd.
	moved chan struct{}
}

func newProgress(segment uint64) *progress {
	return &progress{now: journalEnd{segment: segment, moved: make(chan struct{})}, through: map[string]uint64{}}
}

func (p *progress) current() journalEnd {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.now
}

func (p *progress) set(end journalEnd) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.now.moved)
	p.now, p.now.moved = end, make(chan struct{})
}

func (p *progress) publish(segment uint64, size int64) {
	p.set(journalEnd{segment: segment, size: size})
}

func (p *progress) end() {
	end := p.current()
	end.final = true
	p.set(end)
}

// advance records an output's progress, and returns that of the slowest.
func (p *progress) advance(name string, through uint64) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.through[name] = through
	return slices.Min(slices.Collect(maps.Values(p.through)))
}

// follow keeps one output up with the journal until that ends.
func (w *Writer) follow(ctx context.Context, name string, open openOutput) error {
	return w.retry(name, func() error {
		out, err := open()
		if err != nil {
			return err
		}
		for caughtUpTo := uint64(0); ; {
			end := w.progress.current()
			if end.segment > caughtUpTo {
				if err := w.completeSegments(ctx, name, out, end.segment); err != nil {
					return err
				}
				caughtUpTo = end.segment
			}
			if end.size > 0 {
				err = out.Follow(end.segment, end.size)
			}
			if err != nil || end.final {
				return err
			}
			// A pause makes for fewer and larger writes.
			select {
			case <-time.After(200 * time.Millisecond):
			case <-w.closing:
			}
			<-end.moved
		}
	})
}

func (w *Writer) completeSegments(ctx context.Context, name string, out output, before uint64) error {
	segments, err := journal.List(w.dir)
	if err != nil {
		return err
	}
	for _, number := range segments {
		if number <= out.Through() || number >= before {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := out.Complete(ctx, number); err != nil {
			return err
		}
	}
	return w.removeSegments(segments, w.progress.advance(name, out.Through()))
}

// removeSegments removes those that every output has finished with.
func (w *Writer) removeSegments(segments []uint64, through uint64) error {
	if len(segments) == 0 || segments[0] > through {
		return nil
	}
	m, err := readManifest(w.dir)
	if err != nil {
		return err
	}
	for _, number := range segments {
		_, kept := slices.BinarySearchFunc(m.Kept, number, func(k keptSegment, n uint64) int { return int(k.Number - n) })
		if number <= through && !kept {
			if err := w.dir.Remove(journal.Name(number)); err != nil {
				return err
			}
		}
	}
	return nil
}

type csvOutput struct {
	*csvlog.Log
	dir disk.Dir
}

func openCSV(dir disk.Dir, roll time.Duration) (output, error) {
	log, err := csvlog.Open(dir, roll)
	return csvOutput{log, dir}, err
}

func (o csvOutput) Complete(_ context.Context, segment uint64) error {
	file, err := o.dir.Open(journal.Name(segment))
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Size()
	if err == nil {
		err = o.Follow(segment, size)
	}
	if err != nil {
		return err
	}
	return o.Finish()
}
