package measure

import (
	"time"

	"strobe/metric"
	"strobe/quantity"
)

const microsecond = 1e-6

// Tally sums up a quantity over one span. All of it scales with the quantity
// or not at all, so limits can be applied afterwards.
type Tally struct {
	Span metric.Span
	// Total is the sum of each value times its seconds.
	Total  float64
	Peak   float64
	PeakAt metric.Time
	// Active runs from the start of the first nonzero value to the end of the last.
	Active metric.Period
	// RolledUp means that some of the rows were roll-ups.
	RolledUp bool
	// PeakAveraged means that some of those lacked their extremes, so that the true peak may be above Peak.
	PeakAveraged bool
	// ActiveSeconds and ActiveSamples leave out the zeros.
	Seconds, ActiveSeconds float64
	Samples, ActiveSamples int
	// Received and Missed count ticks.
	Received, Missed int64
	Timeline         *Timeline
	// Cores is Job.Cores, in a tally of busy CPUs. BeyondCores is the part of Total that lay above that.
	Cores, BeyondCores float64

	clock *runClock
	// own means that the rows are of the job alone.
	own bool
	// blurred is the part of Seconds whose values also hold what a node did while the job was suspended.
	blurred float64
	// phase, if set, is the time that counts.
	phase metric.Periods
	trace *Timeline
	// resolution is the longest interval of the readings that were used.
	resolution metric.Time
	// windows counts those of a reduction, by how full they are.
	windows map[window]int

	// instant is a level that was read within the span but stands for none of its
	// time. It serves if there is no other.
	instant                    float64
	instantAt, instantInterval metric.Time
	hasInstant                 bool
}

// position returns the time by which a reading is placed in the span. The edges
// of an inferred span are ticks: by its moment of reading, the first row would
// bring in a sliver of whatever ran before.
func position(span *metric.Span, r *reading) metric.Time {
	if span.Inferred {
		return r.tick
	}
	return r.at
}

func (t *Tally) holds(r *reading) bool {
	at := position(&t.Span, r)
	if t.Span.Unused && at == t.Span.From {
		return false // it is the last reading of the span before
	}
	return t.phase == nil && at >= t.Span.From && at <= t.Span.To && (t.own || t.clock.runsUpTo(at))
}

// emptied returns a tally of zeros, over the time that t measured.
func (t *Tally) emptied() Tally {
	timeline := *t.Timeline
	timeline.total = make([]float64, Slices)
	return Tally{
		Span: t.Span, Seconds: t.Seconds, Samples: t.Samples, Received: t.Received, Missed: t.Missed,
		Timeline: &timeline, RolledUp: t.RolledUp, resolution: t.resolution, Cores: t.Cores, clock: t.clock,
	}
}

// valueKind says what a value tells of the time between two readings.
type valueKind int

const (
	// counter is the rate of a counter.
	counter valueKind = iota
	// gauge is the level at the second reading.
	gauge
	// windowMean is the mean of the samples in a window.
	windowMean
)

// add takes the value that held between two readings, and reports whether the
// job was running in the span for any of that time.
func (t *Tally) add(value float64, since, until *reading, kind valueKind) bool {
	begin, end := position(&t.Span, since), position(&t.Span, until)
	from, to := max(begin, t.Span.From), min(end, t.Span.To)
	if to <= from || t.phase != nil && !t.phase.HoldMost(begin, end) {
		return false
	}
	runFrom, runTo := t.clock.at(from), t.clock.at(to)
	if runTo == runFrom || kind == gauge && !t.own && !t.clock.runsUpTo(end) {
		return false
	}
	seconds := float64(until.at-since.at) * microsecond
	if runTo-runFrom < end-begin {
		seconds *= float64(runTo-runFrom) / float64(end-begin)
	}
	peak := value
	if running := t.clock.between(begin, end); running < end-begin {
		value, peak = t.whileRunning(value, kind, running, end-begin)
		if !t.own && kind != gauge {
			t.blurred += seconds
		}
	}
	t.noteActive(value, from, to)
	t.weigh(value, seconds)
	t.notePeak(peak, to)
	if t.trace != nil {
		t.trace.addRunning(value, runFrom, runTo)
	}
	t.resolution = max(t.resolution, until.interval)
	t.Timeline.addRunning(value, runFrom, runTo)
	return true
}

// whileRunning returns the value, and what it shows of the peak, for an interval of which the job was suspended in a part.
func (t *Tally) whileRunning(value float64, kind valueKind, running, length metric.Time) (mean, peak float64) {
	switch {
	case kind != gauge && !t.own:
		return value, 0 // it may be that of the job which ran meanwhile
	case kind != counter:
		return value, value
	}
	mean = value * float64(length) / float64(running)
	// A suspension is dated less exactly than a sliver of an interval would need.
	if 2*running < length && running.Sub(0) < 5*time.Second {
		return mean, value
	}
	return mean, mean
}

// noteActive must come before weigh.
func (t *Tally) noteActive(value float64, from, to metric.Time) {
	if value > 0 {
		if t.ActiveSamples == 0 {
			t.Active.From = from
		}
		t.Active.To = to
	}
}

func (t *Tally) weigh(value, seconds float64) {
	t.Samples++
	t.Seconds += seconds
	if value > 0 {
		t.ActiveSamples++
		t.ActiveSeconds += seconds
		t.Total += value * seconds
	}
	if t.Cores > 0 && value > t.Cores {
		t.BeyondCores += (value - t.Cores) * seconds
	}
}

func (t *Tally) notePeak(value float64, at metric.Time) {
	if value > t.Peak {
		t.Peak, t.PeakAt = value, min(at, t.Span.To)
	}
}

func (t *Tally) addRollUp(p *quantity.Point) {
	t.RolledUp = true
	t.noteHigh(p)
}

// noteHigh takes a window's highest value, unless that may be of a job which ran while this one was suspended.
func (t *Tally) noteHigh(p *quantity.Point) {
	if t.own || t.clock.between(p.Tick-p.Interval, p.Tick) == p.Interval {
		t.notePeak(p.High, p.Tick)
		t.PeakAveraged = t.PeakAveraged || p.Averaged
	}
}

func (t *Tally) addInstant(level float64, r *reading) {
	if t.Span.Inferred {
		// The row is tagged as the job's, so its level is one that the job reached.
		t.notePeak(level, r.tick)
	}
	t.instant, t.instantAt, t.instantInterval, t.hasInstant = level, position(&t.Span, r), r.interval, true
}

func (t *Tally) count(tick metric.Time, missing ticks) {
	from := firstDue(&t.Span)
	if tick >= from && tick <= t.Span.To && t.clock.runsUpTo(tick) {
		t.Received++
	}
	t.miss(missing, t.Span.To)
}

// miss counts the ticks that were due up to a time.
func (t *Tally) miss(missing ticks, until metric.Time) {
	from := firstDue(&t.Span)
	if n := missing.within(from, until); n > 0 {
		last := missing.first + metric.Time(missing.upTo(until)-1)*missing.step
		t.Missed += t.clock.ticksDue(n, last-metric.Time(n)*missing.step, last)
	}
}

func (t *Tally) countAfter(last *reading) {
	due := t.Span.To
	if t.Span.Open {
		// The latest tick's row may still be on its way.
		due -= last.interval
	}
	t.miss(ticksAfter(last), due)
}

func (t *Tally) finish() {
	if t.Samples == 0 && t.hasInstant {
		t.resolution = t.instantInterval
		t.weigh(t.instant, microsecond)
		t.notePeak(t.instant, t.instantAt)
		at := min(t.clock.at(t.instantAt), t.Timeline.edges[Slices]-1)
		t.Timeline.addRunning(t.instant, at, at+1)
	}
	if t.blurred > 0 {
		t.Peak = max(t.Peak, t.Total/t.Seconds)
		// Readings that are too far apart for the job's turns cannot tell it from the jobs that it takes turns with.
		t.Span.Shared = t.Span.Shared || 3*t.blurred > t.Seconds
	}
	// A span that falls between two ticks is due one sample.
	if t.Received+t.Missed == 0 {
		if t.Samples > 0 {
			t.Received = 1
		} else {
			t.Missed = t.clock.ticksDue(1, t.Span.From, t.Span.To)
		}
	}
}

// ticks is an evenly spaced run of ticks that have no reading. Counting them
// gap by gap keeps coverage exact when the interval changes or imported times drift.
type ticks struct {
	first, step metric.Time
	count       int64
}

func ticksBefore(r *reading) ticks {
	if r.interval == 0 {
		return ticks{}
	}
	return ticks{first: r.tick % r.interval, step: r.interval, count: int64(r.tick / r.interval)}
}

func ticksAfter(r *reading) ticks {
	if r.interval == 0 {
		return ticks{}
	}
	return ticks{first: r.tick + r.interval, step: r.interval, count: int64(metric.MaxTime / r.interval)}
}

// ticksBetween takes a spacing of up to one and a half intervals as jitter.
func ticksBetween(a, b *reading) ticks {
	gap, interval := b.tick-a.tick, max(a.interval, b.interval)
	if interval == 0 || 2*gap <= 3*interval {
		return ticks{}
	}
	steps := (gap + interval/2) / interval
	return ticks{first: a.tick + gap/steps, step: gap / steps, count: int64(steps - 1)}
}

// within counts the ticks between from and to, inclusive.
func (t ticks) within(from, to metric.Time) int64 {
	if t.count == 0 {
		return 0
	}
	return max(0, t.upTo(to)-t.upTo(from-1))
}

func (t ticks) upTo(limit metric.Time) int64 {
	if limit < t.first {
		return 0
	}
	return min(t.count, int64((limit-t.first)/t.step)+1)
}

// firstDue returns the earliest tick at which a span is due a sample. One at
// its very start tells of the time before, unless the span is made of such ticks.
func firstDue(span *metric.Span) metric.Time {
	if span.Inferred {
		return span.From
	}
	return span.From + 1
}

// Due returns how many samples a node that sent none should have sent in a span.
func (j *Job) Due(span metric.Span, interval metric.Time) int64 {
	return j.clock.ticksDue(ticksIn(&span, interval), span.From, span.To)
}

func ticksIn(span *metric.Span, interval metric.Time) int64 {
	switch {
	case interval == 0:
		return 1
	case span.Inferred:
		return int64((span.To-span.From+interval/2)/interval) + 1
	default:
		return max(1, int64(span.To/interval-span.From/interval))
	}
}
