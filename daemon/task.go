package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"strobe/internal/tomlconf"
	"strobe/metric"
	"strobe/samplers"
	"strobe/transport"
)

// New hardware and mounts are looked for after so many reads, which keeps that a
// small part of the cost, but no more and no less often than these bounds.
const (
	readsPerRescan = 30
	soonestRescan  = 3 * time.Second
	latestRescan   = 10 * time.Second
)

// usualOffset is a delay beyond which a read checks that it was not the clock that moved.
const usualOffset = 20 * time.Millisecond

// task is one sampler and what is known of it. As a runner, it reads in the
// caller's goroutine.
//
// Its two halves may be used from different goroutines: maintain and read touch
// the source, while publish and publishNulls touch the sink.
type task struct {
	plan  samplers.Plan
	clock clock
	sink  Sink
	job   func() string
	log   *slog.Logger
	stats *samplerStats
	// metered says whether the CPU time of reads is wanted.
	metered *atomic.Bool
	// unseenStep is the scheduler's. stepped is set by that, and handed on to marking by the next read.
	unseenStep func() time.Duration
	stepped    atomic.Bool
	// marking says that the next rows to be sent are the first after a step of the clock.
	marking bool

	sampler samplers.Sampler
	// rescanner and reporter are the sampler, or nil. With cold caches, a type assertion costs 1% of a tick.
	rescanner  samplers.Rescanner
	reporter   excessReporter
	maintained metric.Time
	scanErr    error
	table      metric.Table

	// schema and instances are those of the last rows that were published.
	schema    *metric.Schema
	instances []string
	nulls     metric.Table
	sent      metric.Table
	health    health
	failures  int
	// fault is the last one that was logged.
	fault *samplers.FaultError

	// turnedAway is what the sampler had refused by its last read, trimmed what the last table lost, and
	// overLimit says that either was reported.
	turnedAway, trimmed string
	overLimit           bool
	excessLog           *excessLog

	// unrecorded says that the recorder's refusal of a reading has been logged.
	recorder   *flightRecorder
	unrecorded bool
}

type health int32

const (
	unknown health = iota
	absent
	working
	failing
	hung
)

func (t *task) run(tick metric.Time) {
	if t.metered.Load() {
		defer t.stats.stopMeter(startMeter())
	}
	if t.sampler != nil {
		t.publish(t.read(tick))
	} else {
		t.report(t.scanErr)
	}
	if t.needsMaintenance(tick) {
		t.maintain()
	}
}

func (t *task) markStep() { t.stepped.Store(true) }

func (t *task) followStep(time.Duration) { t.markStep() }

func (*task) inFlight() bool { return false }

func (t *task) retime(plan samplers.Plan) bool {
	t.plan = plan
	return true
}

func (t *task) stop() {
	t.excessLog.setOwn(t.plan.Name, "")
	if t.sampler != nil {
		defer func() { _ = recover() }() // a fault in one sampler must not stop the rest
		t.sampler.Close()
	}
}

func (t *task) needsMaintenance(tick metric.Time) bool {
	every := min(max(readsPerRescan*t.plan.ReadInterval, soonestRescan), latestRescan)
	return tick.Sub(t.maintained).Abs() >= every-t.plan.ReadInterval/2
}

// maintain opens the sampler, or has it look for instances that came or went.
func (t *task) maintain() {
	t.maintained = t.clock.Now()
	if t.rescanner != nil {
		t.scanErr = catchPanic(t.rescanner.Rescan)
	} else if t.sampler == nil {
		t.scanErr = catchPanic(func() error {
			sampler, err := t.plan.Open()
			if err == nil {
				t.sampler = sampler
				t.rescanner, _ = sampler.(samplers.Rescanner)
				t.reporter, _ = sampler.(excessReporter)
			}
			return err
		})
	}
}

// read fills t.table, and returns what went wrong.
func (t *task) read(tick metric.Time) error {
	offset, job := metric.Offset(t.clock.Now()-tick), t.job()
	// A step between the scheduler's wake-up and now shows in the offset.
	isOdd := offset < 0 || offset > metric.Offset(usualOffset.Microseconds())
	t.marking = isOdd && t.unseenStep() != 0 || t.stepped.Swap(false) || t.marking
	t.table.Rows, t.table.Time, t.table.Offset, t.table.Interval = t.table.Rows[:0], tick, offset, t.plan.Interval
	if t.marking {
		t.table.Offset = metric.StepOffset // for a sampler that files rows of its own
	}
	began := tick.At(offset)
	err := catchPanic(func() error { return t.sampler.Sample(&t.table) })
	if t.reporter != nil {
		t.turnedAway = t.reporter.Excess()
	}
	t.stats.reads.Add(1)
	if took := t.clock.Now().Sub(began); took >= 0 && (took < usualOffset || !t.stepped.Load() && t.unseenStep() == 0) {
		t.stats.readMicros.Add(took.Microseconds())
	}
	t.table.Time, t.table.Offset, t.table.Interval = tick, offset, t.plan.Interval
	tagRows(&t.table, job)
	return cmp.Or(err, t.scanErr)
}

// tagRows gives a job to the rows that have none.
func tagRows(table *metric.Table, job string) {
	for i := range table.Rows {
		if row := &table.Rows[i]; row.Job == "" {
			row.Job = job
		}
	}
}

// catchPanic keeps a fault in one sampler from stopping the rest.
func catchPanic(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("bug in the sampler: %v\n%s", cause, debug.Stack())
		}
	}()
	return f()
}

// publish sends what read left in t.table.
func (t *task) publish(readErr error) {
	table := &t.table
	var sendErr error
	if len(table.Rows) == 0 || len(table.Schema.Metrics) == 0 {
		if readErr == nil || errors.Is(readErr, samplers.ErrAbsent) {
			t.instances, t.marking, t.trimmed = t.instances[:0], false, ""
		}
		t.publishNulls(table.Time)
	} else {
		t.noteInstances()
		if t.marking && t.isSent(table.Time) {
			table.MarkStep()
			t.marking, t.sent.Schema = false, nil // what is sent only when it changes is dated anew
		}
		sendErr = t.send(table)
	}
	t.reportExcess(readErr)
	t.report(cmp.Or(readErr, sendErr))
}

// publishNulls says that the last instances are unknown at a tick.
func (t *task) publishNulls(tick metric.Time) {
	if len(t.instances) == 0 {
		return
	}
	t.nulls.Reset(t.schema)
	t.nulls.Time, t.nulls.Offset, t.nulls.Interval = tick, metric.NoOffset, t.plan.Interval
	for _, instance := range t.instances {
		t.nulls.Add(instance).Job = t.job()
	}
	_ = t.send(&t.nulls) // the failure that led here is the one to report
}

// isSent reports whether a tick is one of the set's, and not an extra read between them.
func (t *task) isSent(tick metric.Time) bool {
	return t.plan.ReadInterval == t.plan.Interval || tick.Truncate(t.plan.Interval) == tick
}

func (t *task) send(table *metric.Table) error {
	if !t.isSent(table.Time) {
		return nil
	}
	if t.plan.OnChange {
		if sameValues(table, &t.sent) {
			return nil
		}
		t.sent.CopyFrom(table)
	}
	return t.sendWithinLimits(table)
}

// noteInstances remembers the table's instances, and drops a row that repeats
// one, as when devices change between two pages of a file.
func (t *task) noteInstances() {
	t.schema = t.table.Schema
	if slices.EqualFunc(t.table.Rows, t.instances, func(row metric.Row, name string) bool { return row.Instance == name }) {
		return
	}
	seen := make(map[string]bool, len(t.table.Rows))
	t.instances = t.instances[:0]
	t.table.Rows = slices.DeleteFunc(t.table.Rows, func(row metric.Row) bool {
		if seen[row.Instance] {
			return true
		}
		seen[row.Instance], t.instances = true, append(t.instances, row.Instance)
		return false
	})
}

func sameValues(a, b *metric.Table) bool {
	return a.Schema == b.Schema && slices.EqualFunc(a.Rows, b.Rows, func(x, y metric.Row) bool {
		for i, m := range a.Schema.Metrics {
			if x.Get(i, m.Type) != y.Get(i, m.Type) {
				return false
			}
		}
		return x.Instance == y.Instance
	})
}

// report logs once for each change of health, not once for each tick.
func (t *task) report(err error) {
	if err == nil && t.health == working {
		return
	}
	now := working
	if errors.Is(err, samplers.ErrAbsent) {
		now = absent
	} else if err != nil {
		now = failing
	}
	if now == failing {
		t.failures++
		t.stats.errors.Add(1)
	}
	t.stats.health.Store(int32(now))
	before := t.health
	t.health = now
	logged := t.fault
	t.fault = nil
	if now == failing {
		t.fault, _ = errors.AsType[*samplers.FaultError](err)
	}
	switch {
	case t.fault != nil && t.fault != logged:
		t.log.Warn("a device is at fault; what cannot be read is null", "error", err)
	case now == before, before == unknown && now != failing:
	case now == failing:
		t.log.Warn("sampler failed; what it cannot read is null", "error", err)
	case now == absent:
		t.log.Info("source has gone", "cause", err)
	case before == absent:
		t.log.Info("source has appeared")
	case t.failures > 1:
		// A single failed read has had its one line.
		t.log.Info("sampler works again", "failed_reads", t.failures)
	}
	if now != failing {
		t.failures = 0
	}
}

// reportHang is report for a read that has not returned.
func (t *task) reportHang(since time.Duration) {
	t.stats.errors.Add(1)
	t.failures++
	if t.health != hung {
		t.health = hung
		t.stats.health.Store(int32(hung))
		t.log.Warn("source does not answer; its values are null until it does", "waited", since)
	}
}

const maxBoosts = 16

// boostConfig is the [boost] section: how far an aggregator's policy may raise this node's sampling rate.
type boostConfig struct {
	// ShortestInterval is the shortest sampling interval that a policy can get.
	ShortestInterval time.Duration `toml:"shortest_interval"`
	// LongestDuration is the longest that one request lasts, up to `24h`. With `"0s"`, every request is refused.
	LongestDuration time.Duration `toml:"longest_duration"`
}

// Validate reports an impossible value.
func (b *boostConfig) Validate() error {
	if b.LongestDuration < 0 || b.LongestDuration > 24*time.Hour {
		return tomlconf.Invalid("longest_duration", "must be from 0s, which refuses every request, to 24h, not %s", b.LongestDuration)
	}
	return tomlconf.Blame("shortest_interval", metric.CheckInterval(b.ShortestInterval))
}

// boost is a request to sample some sets faster.
type boost struct {
	transport.Boost
	// from is the node's uptime when it came.
	from time.Duration
}

// boost samples the given sets at an interval for a while, as far as the node's
// bounds allow. It never enables a sampler, nor hastens one that is costly by nature,
// as those that run commands are.
func (d *Daemon) boost(b boost) {
	d.log.Info("a policy asks for faster sampling", "sets", fmt.Sprintf("%.200q", b.Sets), "interval", b.Interval, "for", b.Duration)
	d.settings.change(func(s *settings) {
		others := slices.DeleteFunc(slices.Clone(s.boosts), func(old boost) bool {
			return old.Interval == b.Interval && slices.Equal(old.Sets, b.Sets)
		})
		s.boosts = slices.Concat(others[max(0, len(others)-maxBoosts+1):], []boost{b})
	})
}

// boosted returns an entry's interval under the boosts in force, and schedules a reconcile for when they end.
func (s *scheduler) boosted(e *entry, now metric.Time) time.Duration {
	interval, bounds := e.plan.Interval, s.wanted.bounds
	for _, b := range s.wanted.boosts {
		left := b.from + min(b.Duration, bounds.LongestDuration) - s.clock.Uptime()
		if left > 0 && slices.Contains(b.Sets, e.plan.Name) && e.plan.MinInterval == 0 {
			interval = min(interval, max(b.Interval.Truncate(time.Millisecond), bounds.ShortestInterval))
			s.reconcileAt = min(s.reconcileAt, now.Add(left+time.Microsecond))
		}
	}
	return interval
}
