package measure

import (
	"math"
	"slices"
	"time"

	"strobe/metric"
)

// Track is a quantity on one node, over the job.
type Track struct {
	Node string
	// Instance is empty unless instances are kept Apart.
	Instance string
	// Instances is how many went into the quantity, and Capacity the sum of
	// theirs, or 0 if one is unknown.
	Instances int
	Capacity  float64
	// Interval is the latest sampling interval, or 0 if unknown.
	Interval metric.Time
	// Reduced means that it was read from a reduction's windows.
	Reduced bool
	// Tallies has an entry for each of the job's spans on the node.
	Tallies []Tally
	// Trace, if it was asked for, is shared by the tracks of one instance and scan.
	Trace *Trace

	started  bool
	previous reading
	// step is the sampling interval behind the fullest window, in microseconds.
	step float64
}

func newTrack(key trackKey, job *metric.Job, spans []metric.Span, probe *Probe) *Track {
	t := &Track{Node: key.node, Instance: key.instance, Tallies: make([]Tally, len(spans))}
	for i, span := range spans {
		t.Tallies[i] = Tally{Span: span, Timeline: Timeline{from: job.Start, to: job.End}}
		if probe.Part != nil {
			t.Tallies[i].phase = probe.Part.Phase[key.node]
		}
	}
	return t
}

func (t *Track) traceInto(trace *Trace, own bool) {
	t.Trace = trace
	for i := range t.Tallies {
		if span := &t.Tallies[i].Span; own || !span.Shared && !span.Unused {
			t.Tallies[i].trace = trace
		}
	}
}

func (t *Track) key() trackKey { return trackKey{t.Node, t.Instance} }

// Resolution returns the longest sampling interval or window that was measured,
// or 0 if unknown.
func (t *Track) Resolution() time.Duration {
	var longest metric.Time
	for i := range t.Tallies {
		longest = max(longest, t.Tallies[i].resolution)
	}
	return longest.Sub(0)
}

func (t *Track) peak() float64 {
	var highest float64
	for i := range t.Tallies {
		highest = max(highest, t.Tallies[i].Peak)
	}
	return highest
}

// Measured reports whether the quantity is known for any part of the job.
func (t *Track) Measured() bool {
	return slices.ContainsFunc(t.Tallies, func(tally Tally) bool { return tally.Samples > 0 })
}

// Total returns the quantity times the seconds that it held: bytes, or joules.
func (t *Track) Total() float64 {
	var total float64
	for i := range t.Tallies {
		total += t.Tallies[i].Total
	}
	return total
}

// Mean returns the time-weighted mean of a Measured track.
func (t *Track) Mean() float64 {
	var seconds float64
	for i := range t.Tallies {
		seconds += t.Tallies[i].Seconds
	}
	return t.Total() / seconds
}

func (t *Track) add(r *reading, probe *Probe) {
	if t.started && r.at <= t.previous.at {
		return
	}
	if t.Reduced {
		t.addWindow(r, probe)
	} else {
		t.addSample(r, probe)
	}
	t.previous, t.started = *r, true
}

func (t *Track) addSample(r *reading, probe *Probe) {
	var missing ticks
	if t.started {
		missing = ticksBetween(&t.previous, r)
	} else {
		missing = ticksBefore(r)
	}
	if probe.Own && r.at < r.tick && missing.count > 0 {
		// A job may end between a tick and its read. The closing read, which is
		// filed under the tick after, then stands in for it.
		missing.count--
	}
	for i := range t.Tallies {
		t.Tallies[i].count(r.tick, missing)
	}
	if probe.Kind == metric.Counter {
		t.addRate(r, probe)
	} else {
		t.addLevel(r, probe, t.started && missing.count == 0)
	}
}

func (t *Track) addRate(r *reading, probe *Probe) {
	if !t.started || r.restarts != t.previous.restarts {
		return
	}
	increase := metric.Increase{From: t.previous.at, To: r.at, Delta: r.value - t.previous.value}
	rate := probe.convert(increase.Rate())
	for i := range t.Tallies {
		if t.Tallies[i].add(rate, &t.previous, r) && r.rolledUp {
			t.Tallies[i].addRollUp(probe.convert(r.peak), r)
		}
	}
}

func (t *Track) addLevel(r *reading, probe *Probe, followsPrevious bool) {
	level, since := probe.convert(r.value), &t.previous
	if !followsPrevious {
		since = &reading{tick: r.tick - r.interval, at: r.at - r.interval}
	}
	for i := range t.Tallies {
		switch tally := &t.Tallies[i]; {
		case !tally.add(level, since, r):
			if tally.holds(r) {
				tally.addInstant(level, r)
			}
		case r.rolledUp:
			tally.addRollUp(probe.convert(r.peak), r)
		}
	}
}

func (t *Track) finish() {
	t.Interval = t.previous.interval
	if t.Reduced {
		t.Interval = metric.Time(math.Round(t.step))
	}
	for i := range t.Tallies {
		tally := &t.Tallies[i]
		if t.Reduced {
			tally.countWindows(t.step, &t.previous)
		} else {
			tally.countAfter(&t.previous)
		}
		tally.finish()
	}
}
