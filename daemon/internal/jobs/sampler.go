package jobs

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"strobe/daemon/internal/tick"
	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/samplers/cgroups"
)

const (
	// keepCounters is how long a job's counters are kept for its next step to add to.
	keepCounters = 10 * time.Minute
	// Version 1 gets a job's cgroups one controller at a time. Its first row waits this long for that of CPU time.
	controllersWithin = time.Second
)

// UsageSampler is the sampler of the set job or job_step. Ticks alone would miss a job's
// first and last moments, and all of a short one. So it also files a row of
// zeros under the tick before a cgroup's creation, and the last reading under the
// tick after its end, each with an offset that gives the true time.
//
// With ticks a second apart, a job from 10.2 s to 10.7 s thus has two rows: zeros
// at tick 10 with offset +0.2 s, and its totals at tick 11 with offset -0.3 s.
type UsageSampler struct {
	schema *metric.Schema
	send   func(*metric.Table) error
	clock  tick.Source

	mu     sync.Mutex
	reader *cgroups.Reader
	series []*series
	// interval is 0 while the set is not being sampled.
	interval time.Duration
	scratch  metric.Table
	// booted is tick.Booted of the clock by which the series are dated.
	booted metric.Time
}

type series struct {
	instance, job string
	meter         *cgroups.Meter
	// first and last wait for the next tick. latest is the newest reading,
	// whose memory is the most that was seen from the last tick on.
	first, latest, last timedUsage
	// filed is the tick of the last row, as a tick can have only one.
	filed metric.Time
	// early is the last tick at which the cgroup was not complete yet.
	early metric.Time
	// unfiled says that latest was taken between ticks.
	unfiled bool
	// gone is when the cgroup went, and 0 while it is there.
	gone metric.Time
	keep bool
	// cut says that the clock has been stepped since the last row, so that no rate may lead from there to the next.
	cut bool
}

// timedUsage is a reading of a cgroup. There is none if at is 0.
type timedUsage struct {
	cgroups.Usage
	at metric.Time
}

func newUsageSampler(schema *metric.Schema, options FinderOptions) *UsageSampler {
	clock := options.Tracker.Clock
	return &UsageSampler{schema: schema, send: options.Send, clock: clock, booted: tick.Booted(clock), reader: options.Tree.NewReader()}
}

// followClock dates anew the readings that wait for a tick, if the clock has been stepped.
func (u *UsageSampler) followClock() {
	step := tick.StepSince(u.clock, u.booted)
	if step == 0 {
		return
	}
	u.booted = tick.Booted(u.clock)
	for _, s := range u.series {
		for _, at := range [...]*metric.Time{&s.first.at, &s.latest.at, &s.last.at, &s.gone} {
			if *at != 0 {
				*at = max(1, at.Add(step))
			}
		}
		s.cut, s.filed, s.early = s.cut || s.filed != 0, 0, 0
	}
}

// Open starts the sampling, which is expected at the given interval.
func (u *UsageSampler) Open(interval time.Duration) *UsageSampler {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.interval = interval
	return u
}

// add starts the rows of a cgroup. created is 0 if it was not seen to appear.
func (u *UsageSampler) add(instance, job string, meter *cgroups.Meter, created metric.Time, resumed bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.followClock()
	s := u.find(instance)
	if s == nil {
		s, resumed = &series{instance: instance, job: job}, false
		u.series = append(u.series, s)
	}
	s.gone = 0
	switch {
	case !resumed:
		s.meter, s.latest, s.unfiled = meter, timedUsage{}, false
		if s.last.at == 0 { // or else an earlier run has both ticks
			s.first = timedUsage{at: created}
		}
	case s.last.at != 0: // the next tick's row includes it
		s.last, s.unfiled = timedUsage{}, true
	default:
		s.first = timedUsage{s.latest.Usage, created}
	}
}

// readNow reads the cgroups of a job between ticks, in case they are gone by the next.
func (u *UsageSampler) readNow(job string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.followClock()
	u.reader.Begin()
	for _, s := range u.series {
		if s.job != job || s.gone != 0 || u.interval == 0 {
			continue
		}
		if usage, found := s.meter.Read(u.reader); found {
			if s.latest.Known[jobset.Memory] && (!usage.Known[jobset.Memory] || s.latest.Values[jobset.Memory] > usage.Values[jobset.Memory]) {
				for _, column := range [...]int{jobset.Memory, jobset.Cache, jobset.Swap} {
					usage.Values[column], usage.Known[column] = s.latest.Values[column], s.latest.Known[column]
				}
			}
			s.latest, s.unfiled = timedUsage{usage, u.clock.Now()}, true
		}
	}
}

// readIfSlower is readNow for a caller that comes at this pause, which adds nothing to ticks that are closer together.
func (u *UsageSampler) readIfSlower(job string, pause time.Duration) {
	u.mu.Lock()
	slower := u.interval > pause
	u.mu.Unlock()
	if slower {
		u.readNow(job)
	}
}

// remove ends the rows of a cgroup. With keep, another may continue them.
func (u *UsageSampler) remove(instance string, at metric.Time, keep bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.followClock()
	s := u.find(instance)
	if s == nil || s.gone != 0 {
		return
	}
	s.meter.Close()
	s.gone, s.keep = at, keep
	if s.unfiled && s.last.at == 0 {
		s.last = s.latest
		// The reading is taken just after the removal is noticed. Dated past the end of the span, it would not be the job's.
		if at > s.filed {
			s.last.at = min(s.last.at, at)
		}
	}
	if u.interval == 0 {
		u.series = slices.DeleteFunc(u.series, func(s *series) bool { return s.gone != 0 })
	}
}

func (u *UsageSampler) find(instance string) *series {
	if i := slices.IndexFunc(u.series, func(s *series) bool { return s.instance == instance }); i >= 0 {
		return u.series[i]
	}
	return nil
}

// Sample adds a row for each cgroup, and sends the first and last rows that are
// due. The table must come with its Time, Offset and Interval.
func (u *UsageSampler) Sample(t *metric.Table) (err error) {
	t.Reset(u.schema)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.interval = cmp.Or(t.Interval, u.interval)
	if len(u.series) == 0 {
		return nil
	}
	u.followClock()
	for _, s := range u.series {
		// Ticks that were taken before a step may also have been skipped, long after it.
		s.cut = s.cut || t.Offset == metric.StepOffset && s.filed != 0
	}
	u.reader.BeginTick(t.Time)
	for _, s := range u.series {
		if s.gone == 0 && s.last.at == 0 && s.first.at < t.Time {
			if usage, found := s.meter.Read(u.reader); found {
				if s.first.at != 0 && !usage.Known[jobset.CPU] && t.Time.Sub(s.first.at) < controllersWithin {
					s.early = t.Time
					continue
				}
				s.latest, s.unfiled = timedUsage{usage, t.Time}, false
				if s.cut && t.Offset != metric.StepOffset { // it had no cgroup when the set was marked
					err = errors.Join(err, u.sendRow(s, &s.latest, t.Time))
					continue
				}
				row := t.Add(s.instance)
				row.Job = s.job
				usage.Fill(row)
			}
		}
	}
	err = errors.Join(err, u.sendFirstAndLast(t.Time))
	u.series = slices.DeleteFunc(u.series, func(s *series) bool {
		if s.latest.at == t.Time && !s.unfiled {
			s.filed, s.cut = t.Time, s.cut && t.Offset != metric.StepOffset
		}
		return s.gone != 0 && s.last.at == 0 && s.first.at < t.Time && s.filed < t.Time && (!s.keep || t.Time.Sub(s.gone) > keepCounters)
	})
	return err
}

// Peek is Sample for the flight recorder. It has only the cgroups that have an ordinary row to go on from.
func (u *UsageSampler) Peek(t *metric.Table) error {
	t.Reset(u.schema)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.reader.Begin()
	for _, s := range u.series {
		if s.filed == 0 || s.gone != 0 || s.first.at != 0 || s.last.at != 0 || s.cut {
			continue
		}
		if usage, found := s.meter.Peek(u.reader); found {
			usage.Known[jobset.OOMKills] = false // Read corrects it
			row := t.Add(s.instance)
			row.Job = s.job
			usage.Fill(row)
		}
	}
	return nil
}

// sendFirstAndLast sends the first rows from before a tick, and then the last rows that belong under it.
func (u *UsageSampler) sendFirstAndLast(tick metric.Time) (err error) {
	for _, s := range u.series {
		if s.first.at == 0 || s.first.at >= tick || s.early == tick {
			continue
		}
		if before := s.first.at.Truncate(u.interval); before > s.filed && !s.cut {
			for column, known := range s.latest.Known {
				s.first.Known[column] = (known || s.last.Known[column]) && cgroups.IsCounter(column)
			}
			err = errors.Join(err, u.sendRow(s, &s.first, before))
		}
		s.first = timedUsage{}
	}
	for _, s := range u.series {
		if s.last.at != 0 && s.first.at == 0 && s.filed < tick {
			err = errors.Join(err, u.sendRow(s, &s.last, tick))
			s.last = timedUsage{}
		}
	}
	return err
}

func (u *UsageSampler) sendRow(s *series, r *timedUsage, tick metric.Time) error {
	if !slices.Contains(r.Known[:len(u.schema.Metrics)], true) {
		return nil
	}
	u.scratch.Reset(u.schema)
	u.scratch.Time, u.scratch.Offset, u.scratch.Interval = tick, metric.Offset(r.at-tick), u.interval
	row := u.scratch.Add(s.instance)
	row.Job, s.filed = s.job, tick
	r.Fill(row)
	if s.cut {
		u.scratch.MarkStep()
		s.cut = false
	} else if u.scratch.Offset == metric.StepOffset {
		u.scratch.Offset = 0
	}
	return u.send(&u.scratch)
}

// Close ends the sampling, and sends the rows that were waiting for a tick.
func (u *UsageSampler) Close() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.interval != 0 {
		u.followClock()
		// After a step back, the next tick may be one that has a row already.
		u.series = slices.DeleteFunc(u.series, func(s *series) bool { return s.cut })
		next := u.clock.Now().Truncate(u.interval).Add(u.interval)
		_ = u.sendFirstAndLast(next) // there is no later tick to try again at
		u.interval = 0
	}
}
