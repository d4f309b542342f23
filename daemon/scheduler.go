package daemon

import (
	"errors"
	"slices"
	"sync"
	"time"

	"strobe/daemon/internal/tick"
	"strobe/metric"
)

// stopTimeout is how long reads that are under way may take to finish.
const stopTimeout = 500 * time.Millisecond

// clock is what the scheduler needs of tick.Clock.
type clock interface {
	Now() metric.Time
	// WaitUntil may return early. An error ends the scheduler.
	WaitUntil(metric.Time) error
}

// runner reads one sampler when it is told to, and never blocks in doing so.
type runner interface {
	run(tick metric.Time)
	// reading reports whether rows of an earlier tick may still come.
	reading() bool
	stop()
}

type entry struct {
	schedule *tick.Schedule
	runner   runner
	// eager entries also run on the first tick of any other.
	eager bool
}

// schedule runs each sampler on its ticks, until the clock fails.
func (d *Daemon) schedule(clock clock) error {
	var workers sync.WaitGroup
	entries := d.start(clock, &workers)
	if len(entries) == 0 {
		return errors.New("every sampler is disabled; see [sampling] only and [samplers.NAME] enabled")
	}
	defer func() {
		for _, e := range entries {
			e.runner.stop()
		}
		waitAtMost(&workers, stopTimeout)
	}()

	batches := batcher{sink: d.sink, phase: sendPhase(d.node), at: metric.MaxTime}
	for previous := clock.Now(); ; {
		next := metric.MaxTime
		for i := range entries {
			next = min(next, entries[i].schedule.Next())
		}
		if err := clock.WaitUntil(min(next, batches.at)); err != nil {
			return err
		}
		now := clock.Now()
		if now < previous {
			d.log.Warn("the clock stepped back; ticks that have been taken are skipped", "from", previous, "to", now)
			batches.at = now
		} else if now.Sub(next) > 10*time.Second {
			d.log.Warn("the clock stepped forward, or the node stood still", "from", next, "to", now)
		}
		previous = now

		for i := range entries {
			e := &entries[i]
			at, due := e.schedule.Advance(now)
			if !due && e.eager && now >= next {
				at, due = next, true
			}
			if due {
				e.runner.run(at)
				e.eager = false
				batches.plan(now)
			}
		}
		if batches.due(now) {
			batches.flush(now, slices.ContainsFunc(entries, func(e entry) bool { return e.runner.reading() }))
		}
	}
}

// start opens the samplers. The quick ones come first in the result, so that
// they are read closest to the tick.
func (d *Daemon) start(clock clock, workers *sync.WaitGroup) []entry {
	var quick, slow []entry
	for _, plan := range d.plans {
		if !plan.Enabled {
			continue
		}
		t := &task{plan: plan, clock: clock, sink: d.sink, job: d.jobs.Only, log: d.log.With("sampler", plan.Name)}
		e := entry{runner: t, eager: plan.OnChange}
		if plan.Quick {
			t.maintain()
		} else {
			e.runner = startWorker(t, workers)
		}
		if e.schedule = tick.NewSchedule(plan.ReadInterval, clock.Now()); plan.Quick {
			quick = append(quick, e)
		} else {
			slow = append(slow, e)
		}
	}
	return append(quick, slow...)
}

func waitAtMost(group *sync.WaitGroup, limit time.Duration) {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(limit):
	}
}
