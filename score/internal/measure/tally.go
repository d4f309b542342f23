package measure

import (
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
	Active Period
	// RolledUp means that some of the rows were roll-ups.
	RolledUp bool
	// ActiveSeconds and ActiveSamples leave out the zeros.
	Seconds, ActiveSeconds float64
	Samples, ActiveSamples int
	// Received and Missed count ticks.
	Received, Missed int64
	Timeline         *Timeline

	// phase, if set, is the time that counts.
	phase Periods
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
	return t.phase == nil && at >= t.Span.From && at <= t.Span.To
}

// Emptied returns a tally of zeros, over the time that t measured.
func (t *Tally) Emptied() Tally {
	timeline := *t.Timeline
	timeline.total = make([]float64, Slices)
	return Tally{
		Span: t.Span, Seconds: t.Seconds, Samples: t.Samples, Received: t.Received, Missed: t.Missed,
		Timeline: &timeline, RolledUp: t.RolledUp, resolution: t.resolution,
	}
}

// add takes the value that held between two readings, and reports whether any
// of that time lies in the span.
func (t *Tally) add(value float64, since, until *reading) bool {
	begin, end := position(&t.Span, since), position(&t.Span, until)
	from, to := max(begin, t.Span.From), min(end, t.Span.To)
	if to <= from || t.phase != nil && !t.phase.HoldMost(begin, end) {
		return false
	}
	seconds := float64(until.at-since.at) * microsecond
	if to-from < end-begin {
		seconds *= float64(to-from) / float64(end-begin)
	}
	if value > 0 {
		if t.ActiveSamples == 0 {
			t.Active.From = from
		}
		t.Active.To = to
	}
	t.weigh(value, seconds, to)
	if t.trace != nil {
		t.trace.Add(value, from, to)
	}
	t.resolution = max(t.resolution, until.interval)
	t.Timeline.Add(value, from, to)
	return true
}

func (t *Tally) weigh(value, seconds float64, at metric.Time) {
	t.Samples++
	t.Seconds += seconds
	if value > 0 {
		t.ActiveSamples++
		t.ActiveSeconds += seconds
		t.Total += value * seconds
		t.notePeak(value, at)
	}
}

func (t *Tally) notePeak(value float64, at metric.Time) {
	if value > t.Peak {
		t.Peak, t.PeakAt = value, min(at, t.Span.To)
	}
}

func (t *Tally) addRollUp(p *quantity.Point) {
	t.RolledUp = true
	t.notePeak(p.High, p.Tick)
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
	if tick >= from && tick <= t.Span.To {
		t.Received++
	}
	t.Missed += missing.within(from, t.Span.To)
}

func (t *Tally) countAfter(last *reading) {
	due := t.Span.To
	if t.Span.Open {
		// The latest tick's row may still be on its way.
		due -= last.interval
	}
	t.Missed += ticksAfter(last).within(firstDue(&t.Span), due)
}

func (t *Tally) finish() {
	if t.Samples == 0 && t.hasInstant {
		t.resolution = t.instantInterval
		t.weigh(t.instant, microsecond, t.instantAt)
		at := min(t.instantAt, t.Timeline.edges[Slices]-1)
		t.Timeline.Add(t.instant, at, at+1)
	}
	// A span that falls between two ticks is due one sample.
	if t.Received+t.Missed == 0 {
		if t.Samples > 0 {
			t.Received = 1
		} else {
			t.Missed = 1
		}
	}
}
