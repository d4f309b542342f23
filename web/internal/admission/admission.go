// Package admission shares the processors among callers, so that queries leave some
// for ingest, and no caller takes them all.
package admission

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// maxOpen is how many requests one caller may have under way, working or not.
const maxOpen = 32

// Queue hands out slots, in the order in which they were asked for. A request needs one to read
// data, and releases it while it waits for its client.
type Queue struct {
	slots *semaphore.Weighted
	share int64

	mu      sync.Mutex
	callers map[string]*caller
}

type caller struct {
	slots *semaphore.Weighted
	open  int
}

// New returns a Queue that lets some requests work at once, and one caller have half of those.
func New(atOnce int) *Queue {
	return &Queue{slots: semaphore.NewWeighted(int64(atOnce)), share: int64(max(1, atOnce/2)), callers: map[string]*caller{}}
}

// Ticket stands for one request that is under way. It is for one goroutine.
type Ticket struct {
	queue   *Queue
	name    string
	caller  *caller
	hasSlot bool
	since   time.Time
	held    time.Duration
}

// Open returns a Ticket, or nil if the caller has too many.
func (q *Queue) Open(name string) *Ticket {
	q.mu.Lock()
	defer q.mu.Unlock()
	c := q.callers[name]
	if c == nil {
		c = &caller{slots: semaphore.NewWeighted(q.share)}
		q.callers[name] = c
	}
	if c.open == maxOpen {
		return nil
	}
	c.open++
	return &Ticket{queue: q, name: name, caller: c}
}

// Acquire waits for a slot.
func (t *Ticket) Acquire(ctx context.Context) error {
	if err := t.caller.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	if err := t.queue.slots.Acquire(ctx, 1); err != nil {
		t.caller.slots.Release(1)
		return err
	}
	t.hasSlot, t.since = true, time.Now()
	return nil
}

// Release frees the slot, and reports whether the request had one.
func (t *Ticket) Release() bool {
	if !t.hasSlot {
		return false
	}
	t.hasSlot = false
	t.held += time.Since(t.since)
	t.queue.slots.Release(1)
	t.caller.slots.Release(1)
	return true
}

// Held returns how long the request has had slots, but for the one that it has now.
func (t *Ticket) Held() time.Duration { return t.held }

// Close ends the request.
func (t *Ticket) Close() {
	t.Release()
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	t.caller.open--
	if t.caller.open == 0 {
		delete(t.queue.callers, t.name)
	}
}
