package daemon

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"strobe/daemon/internal/tick"
	"strobe/internal/wake"
	"strobe/metric"
	"strobe/samplers"
)

const (
	// stopTimeout is how long reads that are under way may take to finish.
	stopTimeout = 500 * time.Millisecond
	// stoodStill is how late a wake-up must be to be logged.
	stoodStill = 10 * time.Second
)

var errNoSamplers = errors.New("every sampler is disabled; see [sampling] only and [samplers.NAME] enabled")

// clock is what the scheduler needs of tick.Clock.
type clock interface {
	tick.Source
	// WaitUntil may return early. An error ends the scheduler.
	WaitUntil(metric.Time) error
}

// runner reads one sampler when it is told to, and never blocks in doing so.
type runner interface {
	run(tick metric.Time)
	// record reads it between ticks for the flight recorder, unless it is busy.
	record(at metric.Time, interval time.Duration)
	// markStep has the next reading marked as the first after a step of the clock.
	markStep()
	// followStep takes a step of the clock, which may have come in the middle of a read.
	followStep(step time.Duration)
	// inFlight reports whether rows of an earlier tick may still come.
	inFlight() bool
	// retime changes the intervals, unless the runner is busy.
	retime(samplers.Plan) bool
	stop()
}

type entry struct {
	// plan is as configured, and effective has the interval after boosts and throttling.
	plan, effective samplers.Plan
	schedule        *tick.Schedule
	runner          runner
	stats           *samplerStats
	// eager entries also run on the first tick of any other.
	eager bool
	// recorded entries are also read by the flight recorder. ranAt is the scheduler's time at the last ordinary read.
	recorded bool
	ranAt    metric.Time
	// blockedSince is when a read in flight first blocked a change, or 0.
	blockedSince metric.Time
}

// scheduler is the state of the goroutine that keeps the ticks.
type scheduler struct {
	*Daemon
	clock clock
	// source is the clock too. To convert it at each tick would take a search of the runtime's tables.
	source    tick.Source
	workers   sync.WaitGroup
	batches   batcher
	recording recording
	// booted is tick.Booted, as of the last step that was followed.
	booted      atomic.Int64
	savingClock sync.Mutex
	// entries has the quick samplers first, so that they are read closest to the tick.
	entries []*entry
	// wanted is what the entries are to become, and reconcileAt when to compare them again.
	wanted      settings
	reconcileAt metric.Time
	// windowBegan is when the CPU budget's current window did, and cpuBefore the daemon's CPU time then.
	windowBegan metric.Time
	cpuBefore   time.Duration
	// late is the longest delay of a wake-up since the last report.
	late time.Duration
}

// schedule runs each sampler on its ticks, until the clock fails.
func (d *Daemon) schedule(clock clock) error {
	s := d.start(clock)
	if len(s.entries) == 0 {
		return errNoSamplers
	}
	defer func() {
		for _, e := range s.entries {
			e.runner.stop()
		}
		waitAtMost(&s.workers, stopTimeout)
	}()

	for ; ; d.iterations.Add(1) {
		next, now := s.nextTick(), clock.Now()
		if step := s.unseenStep(); step != 0 {
			now = clock.Now()
			s.followStep(step, now)
			next = s.nextTick()
		} else {
			s.noteDelay(next, now)
		}

		if now >= next && s.runDue(now, next) {
			s.batches.plan(now)
		}
		s.recordDue(now)
		if s.batches.due(now) {
			s.batches.flush(now, slices.ContainsFunc(s.entries, func(e *entry) bool { return e.runner.inFlight() }))
		}
		// Changes come right after a tick, when there is most time before the next.
		if now >= s.reconcileAt || d.settings.changed.Load() {
			s.reconcile(now)
		}
		if err := clock.WaitUntil(min(s.nextTick(), s.recording.next(), s.batches.at, s.reconcileAt)); err != nil {
			return err
		}
	}
}

func (s *scheduler) noteDelay(due, now metric.Time) {
	s.late = max(s.late, now.Sub(due))
	if now.Sub(due) > stoodStill {
		s.log.Warn("the node stood still", "from", due, "to", now)
	}
}

func (s *scheduler) nextTick() metric.Time {
	next := metric.MaxTime
	for _, e := range s.entries {
		next = min(next, e.schedule.Next())
	}
	return next
}

// start opens the samplers.
func (d *Daemon) start(clock clock) *scheduler {
	s := &scheduler{
		Daemon: d, clock: clock, source: clock,
		batches: batcher{sink: d.sink, phase: sendPhase(d.node), inStep: d.inStep, at: metric.MaxTime},
	}
	d.scheduler = s
	restarted := s.restoreClock()
	s.reconcile(0)
	for _, e := range s.entries {
		// Nobody counted the wraps since the last daemon's reading, so no rate may be taken from that one.
		if restarted && e.plan.Unwraps || e.plan.StartsAfresh {
			e.runner.markStep()
		}
	}
	return s
}

func (s *scheduler) runDue(now, next metric.Time) (ran bool) {
	for _, e := range s.entries {
		expected := e.schedule.Next()
		at, due := e.schedule.Advance(now)
		if due && at > expected {
			e.stats.missed.Add(uint64(at.Sub(expected) / e.effective.Interval))
		}
		if due && e.schedule.Broken() {
			e.runner.markStep()
		}
		if following := at.Add(e.effective.ReadInterval); due && e.schedule.Next() > following && e == s.fastest() {
			// The node has come to ticks that it took while its clock was ahead.
			s.recordGap(metric.Period{From: following, To: e.schedule.Next()})
		}
		if !due && e.eager {
			at, due = next, true
		}
		if due {
			e.runner.run(at)
			e.eager, e.ranAt, ran = false, now, true
		}
	}
	return ran
}

func waitAtMost(group *sync.WaitGroup, limit time.Duration) {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	wake.ClosedWithin(done, limit)
}
