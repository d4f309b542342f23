package daemon

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"strobe/daemon/internal/tick"
	"strobe/metric"
	"strobe/samplers"
)

// busyRetry is how soon a change is first tried again that a read was in the way of.
const busyRetry = 20 * time.Millisecond

// orders is what the scheduler is to do.
type orders struct {
	plans []samplers.Plan
	// budget is a share of one CPU, or 0.
	budget float64
	bounds Boost
	boosts []boost
}

// orderDesk takes orders from any goroutine.
type orderDesk struct {
	mu      sync.Mutex
	orders  orders
	changed atomic.Bool
	// wake ends the scheduler's wait, once there is a scheduler.
	wake func()
}

func (o *orderDesk) change(edit func(*orders)) {
	o.mu.Lock()
	edit(&o.orders)
	o.changed.Store(true)
	o.mu.Unlock()
	o.knock()
}

func (o *orderDesk) setWake(wake func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.wake = wake
}

func (o *orderDesk) knock() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.wake != nil {
		o.wake()
	}
}

func (o *orderDesk) take() orders {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.changed.Store(false)
	return o.orders
}

// review brings the entries in line with the orders. A sampler whose settings
// stay the same is left alone, with its files and counters. Ticks after now are
// kept; at the start, now is 0, and they are those after each has been opened.
func (s *scheduler) review(now metric.Time) {
	s.wanted, s.reviewAt = s.orders.take(), metric.MaxTime
	s.metered.Store(s.wanted.budget > 0)
	s.replaceEntries(now)
	if now == 0 {
		now = s.clock.Now()
	}
	s.reviewAt = min(s.reviewAt, s.governor.review(s, now))
	for _, e := range s.entries {
		paced := e.plan.Every(s.boosted(e, now) * time.Duration(e.account.slowdown))
		if paced.Interval == e.paced.Interval {
			continue
		}
		if !e.runner.retime(paced) {
			s.retryLater(e, now)
			continue
		}
		e.paced, e.heldSince = paced, 0
		e.schedule.Retime(paced.ReadInterval, now)
	}
}

// retryLater waits the longer the longer a read has been in the way, as it may hang.
func (s *scheduler) retryLater(e *entry, now metric.Time) {
	e.heldSince = cmp.Or(e.heldSince, now)
	pause := min(now.Sub(e.heldSince), e.paced.ReadInterval) / 4
	s.reviewAt = min(s.reviewAt, now.Add(max(busyRetry, pause)))
}

func (s *scheduler) replaceEntries(now metric.Time) {
	schedules := map[string]*tick.Schedule{}
	s.entries = slices.DeleteFunc(s.entries, func(e *entry) bool {
		if slices.ContainsFunc(s.wanted.plans, e.plan.Equal) {
			return false
		}
		if e.runner.reading() {
			s.retryLater(e, now)
			return false
		}
		e.runner.stop()
		schedules[e.plan.Name] = e.schedule
		return true
	})
	for _, plan := range s.wanted.plans {
		if !plan.Enabled || slices.ContainsFunc(s.entries, func(e *entry) bool { return e.plan.Name == plan.Name }) {
			continue
		}
		e := s.open(plan)
		e.schedule = schedules[plan.Name]
		if e.schedule != nil {
			e.schedule.Retime(plan.ReadInterval, now)
		} else {
			e.schedule = tick.NewSchedule(plan.ReadInterval, s.clock.Now())
		}
		at := len(s.entries)
		for plan.Quick && at > 0 && !s.entries[at-1].plan.Quick {
			at--
		}
		s.entries = slices.Insert(s.entries, at, e)
	}
}

func (s *scheduler) open(plan samplers.Plan) *entry {
	if s.accounts[plan.Name] == nil {
		s.accounts[plan.Name] = &account{slowdown: 1}
	}
	t := &task{
		plan: plan, clock: s.clock, sink: s.sink, job: s.jobs.Only, log: s.log.With("sampler", plan.Name),
		account: s.accounts[plan.Name], metered: &s.metered,
	}
	if plan.OwnJobs {
		t.job = func() string { return "" }
	}
	e := &entry{plan: plan, paced: plan, runner: t, account: t.account, eager: plan.OnChange || plan.Eager}
	if plan.Quick {
		t.maintain()
	} else {
		e.runner = startWorker(t, &s.workers)
	}
	return e
}
