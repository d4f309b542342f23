// Package blackboard keeps a node's latest values in a file that any process can map.
package blackboard

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"strobe/client/shm"
	"strobe/internal/parallel"
	"strobe/internal/wake"
	"strobe/metric"
)

// Board is the blackboard's one writer. When the instances or metrics of a set
// change, a goroutine replaces the file, so that a tick never waits for one.
type Board struct {
	path  string
	log   *slog.Logger
	clock shm.Clock
	// names is the sets that the site has chosen.
	names      []string
	changed    chan struct{}
	maintainer parallel.Background

	mu sync.Mutex
	// sets follows names, with nil for those that have had no rows.
	sets []*set
}

// Open starts a blackboard of the named sets.
func Open(path string, sets []string, log *slog.Logger) (*Board, error) {
	b := &Board{path: path, log: log, clock: shm.NewClock(), names: sets, sets: make([]*set, len(sets)), changed: make(chan struct{}, 1)}
	if err := retire(path); err != nil {
		return nil, err
	}
	memory, err := b.replace(nil)
	if err != nil {
		return nil, err
	}
	b.maintainer.Go(func(ctx context.Context) { b.maintain(ctx, memory) })
	return b, nil
}

// Observe takes a set's latest rows. In the steady state it allocates nothing.
func (b *Board) Observe(t *metric.Table) {
	at := slices.Index(b.names, t.Schema.Set)
	if at < 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.sets[at].fits(t) {
		b.sets[at] = newSet(t, b.sets[at])
		wake.Signal(b.changed)
	}
	b.sets[at].write(t, b.clock.Now()+int64(max(3*t.Interval, time.Second)))
}

// Close marks the file as no longer written, and removes it.
func (b *Board) Close() { b.maintainer.Stop() }

func (b *Board) maintain(ctx context.Context, memory []byte) {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			b.remove(memory)
			return
		case <-b.changed:
		case <-retry:
		}
		next, err := b.replace(memory)
		if err != nil && retry == nil {
			b.log.Warn("cannot replace the blackboard; the sets that have changed go stale until it can", "error", err)
		}
		memory, retry = next, nil
		if err != nil {
			retry = time.After(10 * time.Second)
		}
	}
}
