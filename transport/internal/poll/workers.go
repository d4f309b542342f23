package poll

import (
	"sync"
	"time"
)

const (
	// spareWorkers is how many goroutines may start beside those that are still busy when the queue runs empty.
	spareWorkers = 16
	// While the limit holds tasks back, it is reviewed this often.
	reviewEvery = 50 * time.Millisecond
	// It is doubled if the queue would take over so many such periods, at the pace of the last.
	mostPeriodsQueued = 10
)

// Workers runs short tasks one after another, on as few goroutines as keep the CPUs busy. A goroutine
// for each would have to grow its stack first, and thousands may be due at once. The zero value is ready.
//
// A task may block. So while any is queued, there is a goroutine that has yet to take its first, and the scheduler
// starts that once a CPU is free. But tasks also wait for each other's locks, and then more goroutines only lengthen
// the line, each with a stack and buffers. So their number has a limit, which rises only while the queue hardly moves.
type Workers struct {
	mu sync.Mutex
	// queue is taken from next on.
	queue []func()
	next  int
	// running counts the goroutines. starting means that one of them has yet to take a task.
	running, limit int
	starting       bool
	// taken counts the tasks since a review became due, if one is.
	taken     int
	reviewDue bool
	// worker is work, bound once, as starting a method would allocate each time.
	worker func()
}

// Go queues tasks, and never blocks.
func (w *Workers) Go(tasks ...func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.queued() == 0 {
		w.limit = w.running + spareWorkers
	}
	w.queue = append(w.queue, tasks...)
	w.keepSpare()
}

func (w *Workers) queued() int { return len(w.queue) - w.next }

func (w *Workers) keepSpare() {
	switch {
	case w.queued() == 0 || w.starting:
	case w.running < w.limit:
		if w.worker == nil {
			w.worker = w.work
		}
		w.starting = true
		w.running++
		go w.worker()
	case !w.reviewDue:
		w.reviewDue, w.taken = true, 0
		time.AfterFunc(reviewEvery, w.reviewLimit)
	}
}

func (w *Workers) reviewLimit() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reviewDue = false
	if w.queued() > mostPeriodsQueued*w.taken {
		w.limit = max(w.limit, 2*w.running)
	}
	w.keepSpare()
}

func (w *Workers) work() {
	w.mu.Lock()
	w.starting = false
	for w.queued() > 0 {
		task := w.take()
		w.keepSpare()
		w.mu.Unlock()
		task()
		w.mu.Lock()
	}
	w.running--
	w.mu.Unlock()
}

func (w *Workers) take() func() {
	task := w.queue[w.next]
	w.next++
	w.taken++
	// The queue may never run empty, so what is left moves to the front once it is the smaller part.
	if 2*w.next >= len(w.queue) {
		left := copy(w.queue, w.queue[w.next:])
		clear(w.queue[left:])
		w.queue, w.next = w.queue[:left], 0
	}
	return task
}
