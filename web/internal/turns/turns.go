// Package turns shares the processors among callers, so that queries leave some
// for ingest, and no caller takes them all.
package turns

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// maxOpen is how many requests one caller may have under way, working or not.
const maxOpen = 32

// Queue hands out turns, in the order in which they were asked for.
type Queue struct {
	working *semaphore.Weighted
	share   int64

	mu      sync.Mutex
	callers map[string]*caller
}

type caller struct {
	working *semaphore.Weighted
	open    int
}

// New returns a Queue that lets some requests work at once, and one caller have half of those.
func New(atOnce int) *Queue {
	return &Queue{working: semaphore.NewWeighted(int64(atOnce)), share: int64(max(1, atOnce/2)), callers: map[string]*caller{}}
}

// Ticket is one request's place. It is for one goroutine.
type Ticket struct {
	queue   *Queue
	name    string
	caller  *caller
	working bool
	since   time.Time
	worked  time.Duration
}

// Open returns a Ticket, or nil if the caller has too many.
func (q *Queue) Open(name string) *Ticket {
	q.mu.Lock()
	defer q.mu.Unlock()
	c := q.callers[name]
	if c == nil {
		c = &caller{working: semaphore.NewWeighted(q.share)}
		q.callers[name] = c
	}
	if c.open == maxOpen {
		return nil
	}
	c.open++
	return &Ticket{queue: q, name: name, caller: c}
}

// Work waits for a turn.
func (t *Ticket) Work(ctx context.Context) error {
	if err := t.caller.working.Acquire(ctx, 1); err != nil {
		return err
	}
	if err := t.queue.working.Acquire(ctx, 1); err != nil {
		t.caller.working.Release(1)
		return err
	}
	t.working, t.since = true, time.Now()
	return nil
}

// Pause ends the turn, and reports whether there was one.
func (t *Ticket) Pause() bool {
	if !t.working {
		return false
	}
	t.working, t.worked = false, t.worked+time.Since(t.since)
	t.queue.working.Release(1)
	t.caller.working.Release(1)
	return true
}

// Worked returns the length of the turns that have ended.
func (t *Ticket) Worked() time.Duration { return t.worked }

// Close gives the place up.
func (t *Ticket) Close() {
	t.Pause()
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	t.caller.open--
	if t.caller.open == 0 {
		delete(t.queue.callers, t.name)
	}
}
