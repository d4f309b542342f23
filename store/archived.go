package store

import (
	"errors"
	"slices"
	"sync"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/nodenames"
)

// archived is what the Readers of one manifest share. Each part grows with the cluster, so it is
// worked out when it is first needed, and from then on only brought up to date.
type archived struct {
	inventory func() nodenames.Inventory
	progress  func() map[string]NodeProgress
	openSpans func() (jobindex.Running, error)

	running latest[jobindex.Running]
}

// newArchived takes the function that gives the manifest's Running.
func newArchived(dir disk.Dir, m *manifest, openSpans func() ([]metric.Span, error)) *archived {
	return &archived{
		inventory: sync.OnceValue(func() nodenames.Inventory { return loadInventory(dir, m, false) }),
		progress:  sync.OnceValue(func() map[string]NodeProgress { return loadProgress(dir) }),
		openSpans: sync.OnceValues(func() (jobindex.Running, error) {
			open, err := openSpans()
			return jobindex.NewRunning(open), err
		}),
	}
}

// latest is a value that follows from the live segments, as the last Reader to need it saw them.
type latest[T any] struct {
	mu    sync.Mutex
	known bool
	value T
	live  []*journal.Segment
}

// get returns the value, and for each of live the snapshot that it is up to date with, which may be empty.
// It fails if there is no value, or it is of other files or of a later moment.
func (l *latest[T]) get(live []*journal.Segment) (value T, seen []*journal.Segment, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen = slices.Repeat([]*journal.Segment{{}}, len(live))
	if !l.known || len(l.live) > len(live) {
		return value, seen, false
	}
	for i, old := range l.live {
		hasEnded := i < len(l.live)-1
		if old.File() != live[i].File() || old.Size > live[i].Size || hasEnded && old.Size < live[i].Size {
			return value, seen, false
		}
	}
	copy(seen, l.live)
	return l.value, seen, true
}

func (l *latest[T]) set(value T, live []*journal.Segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.known, l.value, l.live = true, value, live
}

// liveJobs are the records that the job index lacks: those in the live segments, and the open spans.
type liveJobs struct {
	jobindex.Changes
	// damage has the Reader's, and that which hides some of these records.
	damage []error
}

func (r *Reader) readLiveJobs() *liveJobs {
	jobs := &liveJobs{damage: slices.Clone(r.damage)}
	note := func(err error) {
		if errors.Is(err, journal.ErrRemoved) {
			err = errStale
		}
		if err != nil {
			jobs.damage = append(jobs.damage, err)
		}
	}
	var parts []*journal.Segment
	for _, segment := range r.live {
		more, err := segment.WithSkippedJobs()
		note(err)
		parts = append(parts, more...)
	}
	open, err := r.archived.openSpans()
	note(err)
	running, seen, ok := r.archived.running.get(parts)
	if !ok {
		running = open
	}
	for i, part := range parts {
		running = running.With(part.Spans[len(seen[i].Spans):])
		jobs.Add(part, nil)
		for j := range part.Spans {
			if !part.Spans[j].Open {
				jobs.Spans = append(jobs.Spans, part.Spans[j])
			}
		}
	}
	r.archived.running.set(running, parts)
	jobs.SetRunning(running, func(node string) metric.Time {
		if p := r.livePosition(node); p != nil {
			return p.LastTime
		}
		return 0
	})
	return jobs
}

// livePosition returns a node's last in the live segments, or nil.
func (r *Reader) livePosition(node string) *journal.Position {
	for _, segment := range slices.Backward(r.live) {
		if p := segment.PositionOf(node); p != nil {
			return p
		}
	}
	return nil
}
