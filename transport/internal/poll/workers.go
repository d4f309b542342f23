package poll

import "sync"

// Workers runs short tasks one after another, on as few goroutines as keep the CPUs busy. A goroutine
// for each would have to grow its stack first, and thousands may be due at once. The zero value is ready.
//
// A task may block, and holds up no other: while any task is queued, there is a goroutine that has yet to take
// its first. The scheduler starts that one once a CPU is free.
type Workers struct {
	mu sync.Mutex
	// queue is taken from next on.
	queue    []func()
	next     int
	starting bool
	// worker is work, bound once, as starting a method would allocate each time.
	worker func()
}

// Go queues tasks, and never blocks.
func (w *Workers) Go(tasks ...func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = append(w.queue, tasks...)
	w.keepSpare()
}

func (w *Workers) keepSpare() {
	if w.next == len(w.queue) || w.starting {
		return
	}
	if w.worker == nil {
		w.worker = w.work
	}
	w.starting = true
	go w.worker()
}

func (w *Workers) work() {
	w.mu.Lock()
	w.starting = false
	for w.next < len(w.queue) {
		task := w.take()
		w.keepSpare()
		w.mu.Unlock()
		task()
		w.mu.Lock()
	}
	w.mu.Unlock()
}

func (w *Workers) take() func() {
	task := w.queue[w.next]
	w.next++
	// The queue may never run empty, so what is left moves to the front once it is the smaller part.
	if 2*w.next >= len(w.queue) {
		left := copy(w.queue, w.queue[w.next:])
		clear(w.queue[left:])
		w.queue, w.next = w.queue[:left], 0
	}
	return task
}
