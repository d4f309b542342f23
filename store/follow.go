package store

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"strobe/store/internal/csvlog"
	"strobe/store/internal/journal"
)

// consumer is something built from the journal, at its own pace. After an error
// it is dropped, and opened again from its checkpoint.
type consumer interface {
	// Through returns the last segment that it has durably finished.
	Through() uint64
	// Follow offers the durable start of a segment that is still growing.
	Follow(ctx context.Context, segment uint64, size int64) error
	// Complete takes in all of a segment that has ended, and saves a checkpoint.
	Complete(ctx context.Context, segment uint64) error
}

type openConsumer func() (consumer, error)

const archiveOutput, csvOutput = "archive", "csv"

// consumers returns those that write the store's own files, by name.
func (w *Writer) consumers(m *manifest) map[string]openConsumer {
	consumers := map[string]openConsumer{archiveOutput: w.openArchive}
	if m.writes(CSV) {
		wanted := func(set string) bool { return m.setWrites(set, CSV) }
		consumers[csvOutput] = func() (consumer, error) { return csvlog.Open(w.dir, &w.files, w.config.CSVRoll, wanted) }
	}
	return consumers
}

// follower keeps one consumer up with the journal.
type follower struct {
	*Writer
	name string
	open openConsumer
	// finished is told of the last segment that the consumer no longer needs.
	finished func(through uint64) error

	out             consumer
	completedBefore uint64
}

func (f *follower) catchUp(ctx context.Context, end journalEnd) (err error) {
	gate, err := f.gates.enter(ctx, f.name)
	if err != nil {
		return err
	}
	defer gate.leave()
	if gate.paused {
		f.out, gate.paused = nil, false
	}
	defer func() {
		if err != nil {
			f.out = nil
		}
	}()
	if f.out == nil {
		out, err := f.open()
		if err != nil {
			return err
		}
		f.out, f.completedBefore = out, 0
	}
	if f.completedBefore < end.segment {
		if err := f.completeSegments(ctx, f.out, end.segment, f.finished); err != nil {
			return err
		}
		if err := f.finished(f.out.Through()); err != nil {
			return err
		}
		f.completedBefore = end.segment
	}
	return f.out.Follow(ctx, end.segment, end.size)
}

// follow keeps one of the store's own consumers up with the journal until that ends.
func (w *Writer) follow(ctx context.Context, name string, open openConsumer) error {
	f := follower{Writer: w, name: name, open: open, finished: func(through uint64) error {
		w.progress.advance(name, through)
		return errors.Join(w.dropArchived(), w.removeSegments())
	}}
	for {
		var end journalEnd
		err := w.retry(name, func() error {
			end = w.progress.current()
			return f.catchUp(ctx, end)
		})
		if err != nil || end.final {
			return err
		}
		w.sleep(200 * time.Millisecond) // for fewer and larger writes
		<-end.moved
	}
}

func (w *Writer) completeSegments(ctx context.Context, out consumer, before uint64, finished func(through uint64) error) error {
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
		if err := finished(number); err != nil {
			return err
		}
	}
	return nil
}

// removeSegments removes those that the store's own consumers have finished, unless queries or an Output
// still need them.
func (w *Writer) removeSegments() error {
	through := w.progress.slowest()
	segments, err := journal.List(w.dir)
	if err != nil || len(segments) == 0 || segments[0] > through {
		return err
	}
	m, err := readManifest(w.dir)
	if err != nil {
		return err
	}
	segments = slices.DeleteFunc(segments, func(number uint64) bool {
		_, kept := slices.BinarySearchFunc(m.Kept, number, func(k keptSegment, n uint64) int { return cmp.Compare(k.Number, n) })
		return number > through || kept
	})
	return w.backlog.release(segments)
}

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

func newProgress(segment uint64, through map[string]uint64) *progress {
	return &progress{now: journalEnd{segment: segment, moved: make(chan struct{})}, through: through}
}

func (p *progress) current() journalEnd {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.now
}

func (p *progress) publish(end journalEnd) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.now.moved)
	p.now, p.now.moved = end, make(chan struct{})
}

func (p *progress) end() {
	end := p.current()
	end.final = true
	p.publish(end)
}

// advance records the last segment that a consumer has finished.
func (p *progress) advance(name string, through uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.through[name] = through
}

// all returns the last segment that each consumer has finished.
func (p *progress) all() map[string]uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.through)
}

func (p *progress) of(name string) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.through[name]
}

func (p *progress) slowest() uint64 { return slices.Min(slices.Collect(maps.Values(p.all()))) }
