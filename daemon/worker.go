package daemon

import (
	"sync"
	"time"

	"strobe/metric"
	"strobe/samplers"
)

// readDeadline is how long a read may take, if its interval is shorter, before
// the source counts as hung.
const readDeadline = 2 * time.Second

// worker is a runner for a source that may block. It has a goroutine of its
// own and at most one read in flight, so a late source misses only its own ticks.
// While the source cannot be opened, the goroutine lasts only for each attempt.
type worker struct {
	task  *task
	group *sync.WaitGroup
	ticks chan metric.Time

	// mu guards the rest, and the task's publish and publishNulls.
	mu sync.Mutex
	// busy says that the goroutine has been opening, reading or rescanning the source since began.
	busy  bool
	began metric.Time
	// stepped is how far the clock has been stepped since began.
	stepped time.Duration
	// rowsDue says that the tick in began has no rows yet.
	rowsDue bool
	// recordEvery is the recorder's interval while the read in flight is for that, and otherwise 0.
	recordEvery time.Duration
	// waiting is a tick that came while the source was being opened, rescanned or recorded.
	waiting metric.Time
	stopped bool
	// asleep says that there is no goroutine, and reported that the task has taken note of why.
	asleep, reported bool
}

func startWorker(t *task, group *sync.WaitGroup) *worker {
	w := &worker{task: t, group: group, ticks: make(chan metric.Time, 1), busy: true, began: t.clock.Now()}
	group.Go(func() {
		t.maintain()
		if w.finish() {
			w.serveTicks()
		}
	})
	return w
}

func (w *worker) serveTicks() {
	for tick := range w.ticks {
		w.serve(tick)
		if !w.finish() {
			return
		}
	}
	w.task.stop()
}

func (w *worker) run(tick metric.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	waited := tick.Sub(w.began.Add(w.stepped))
	switch {
	case !w.busy:
		w.dispatch(tick)
	case waited >= max(readDeadline, w.task.plan.ReadInterval):
		w.task.reportHang(waited)
		if w.rowsDue {
			w.task.publishNulls(w.began)
			w.task.stats.missed.Add(1)
		}
		w.task.stats.missed.Add(1)
		w.task.publishNulls(tick)
		w.rowsDue, w.waiting = false, 0
	case w.rowsDue:
		w.task.stats.missed.Add(1)
	default:
		if w.waiting != 0 {
			w.task.stats.missed.Add(1)
		}
		w.waiting = tick
	}
}

// dispatch hands a tick to the goroutine, unless there is nothing to do, so
// that a source which the host lacks costs no wake-up.
func (w *worker) dispatch(tick metric.Time) {
	if w.task.sampler == nil && !w.shouldOpen(tick) {
		return
	}
	if w.asleep {
		w.asleep = false
		w.group.Go(w.serveTicks)
	}
	w.busy, w.began, w.stepped, w.rowsDue = true, tick, 0, w.task.sampler != nil
	w.ticks <- tick
}

// shouldOpen reports whether it is time for another attempt at the source, and one could succeed.
func (w *worker) shouldOpen(tick metric.Time) bool {
	t := w.task
	if !w.reported || t.health != absent {
		t.report(t.scanErr)
		w.reported = true
	}
	if !t.needsMaintenance(tick) {
		return false
	}
	if t.health == absent && t.plan.Lacking != nil && t.plan.Lacking() {
		t.maintained = tick
		return false
	}
	return true
}

func (w *worker) record(at metric.Time, interval time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.busy && w.task.isWorking() {
		w.busy, w.began, w.stepped, w.recordEvery = true, at, 0, interval
		w.ticks <- at
	}
}

func (w *worker) serve(tick metric.Time) {
	if w.recordEvery != 0 { // nothing writes it while the goroutine is busy
		w.task.record(tick, w.recordEvery)
		return
	}
	if w.task.metered.Load() {
		defer w.task.stats.stopMeter(startMeter())
	}
	if w.task.sampler != nil {
		err := w.task.read(tick)
		w.mu.Lock()
		if w.rowsDue { // or else it came too late, and nulls have taken its place
			w.task.publish(err)
		}
		w.rowsDue = false
		w.mu.Unlock()
	}
	if w.task.needsMaintenance(tick) {
		w.task.maintain()
	}
}

// finish ends a piece of work, and reports whether the goroutine is still needed.
func (w *worker) finish() (needed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy, w.recordEvery, w.reported = false, 0, false
	if w.waiting != 0 && !w.stopped {
		w.dispatch(w.waiting)
	}
	w.waiting = 0
	w.asleep = w.task.sampler == nil && !w.busy
	return !w.asleep
}

func (w *worker) markStep() { w.task.markStep() }

func (w *worker) followStep(step time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.task.followStep(step)
	w.stepped, w.waiting = w.stepped+step, 0
}

func (w *worker) inFlight() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.rowsDue || w.waiting != 0
}

func (w *worker) retime(plan samplers.Plan) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.busy && w.task.retime(plan)
}

func (w *worker) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	close(w.ticks)
}
