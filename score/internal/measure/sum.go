package measure

import (
	"slices"

	"strobe/metric"
)

// reading is the sum, at one tick, of the terms of all of a track's instances.
type reading struct {
	tick, at metric.Time
	// interval is the sampling interval, or 0 if unknown.
	interval metric.Time
	// value is a level for gauges. For counters it is their growth since the
	// scan began, which can be compared between readings with equal restarts.
	value    float64
	restarts int
	terms    int
	// peak and samples are those of a window, reduced or rolled up; peak is 0 if unknown.
	peak, samples float64
	rolledUp      bool
}

// sum adds up instances tick by tick. A tick that lacks one of their values
// counts as missing, where a partial sum would show as a dip and then a spike.
type sum struct {
	probe *Probe
	track *Track
	// run has the node's spans in the whole run, of which the track may be a part.
	run       []metric.Span
	instances []*instance
	byName    map[string]*instance
	// terms counts the columns, of all instances, that have ever had a value.
	terms    int
	readings []reading
}

type instance struct {
	terms []termState
	// next is where in the sum's readings the search for its next tick begins.
	next int

	capacityInJob, capacityNearJob float64

	lastTick metric.Time
	hasTick  bool
}

type termState struct {
	seen     bool
	tracker  metric.CounterTracker
	growth   float64
	restarts int
}

func (s *sum) instance(name string) *instance {
	in := s.byName[name]
	if in == nil {
		in = &instance{terms: make([]termState, len(s.probe.Terms))}
		s.instances, s.byName[name] = append(s.instances, in), in
	}
	return in
}

func (s *sum) add(in *instance, chunk *metric.Series, interval metric.Time) {
	for column := range in.terms {
		in.terms[column].tracker.Slack = chunk.Schema.Metrics[column].Slack
	}
	peaks, samples := chunk.Schema.Index(s.probe.peak), chunk.Schema.Index(samplesColumn)
	if chunk.RolledUp && s.probe.Terms[0].Mask != 0 {
		return
	}
	for row, tick := range chunk.Times {
		r := reading{tick: tick, at: chunk.At(row), interval: interval}
		if s.probe.windows {
			r.peak, r.samples = numberAt(chunk, row, peaks), max(1, numberAt(chunk, row, samples))
		}
		if chunk.RolledUp {
			s.noteRollUp(&r, chunk, row)
		}
		// A job's last window ends after it, and is clipped like any other.
		if s.hasRequiredTerms(chunk, row) && (!s.probe.Own || s.probe.windows || s.inRun(&r)) {
			s.readTerms(&r, in, chunk, row)
			s.merge(&r, in)
		}
	}
}

func (s *sum) inRun(r *reading) bool {
	for i := range s.run {
		if holds(&s.run[i], r) {
			return true
		}
	}
	return false
}

func (s *sum) noteRollUp(r *reading, chunk *metric.Series, row int) {
	r.rolledUp = true
	if len(s.probe.Terms) == 1 && len(chunk.Highs) > 0 {
		r.peak, _ = chunk.Highs[0].Get(row, metric.Float).Float()
	}
	if !s.probe.Own {
		return
	}
	// The job's last reading, in a window that outlasts it, was made as it ended.
	for _, span := range s.run {
		if r.tick > span.To && r.tick-r.interval < span.To {
			r.at = span.To
		}
	}
}

// numberAt returns 0 for a null, and for a column that is absent.
func numberAt(chunk *metric.Series, row, column int) float64 {
	if column < 0 {
		return 0
	}
	x, _ := chunk.Value(row, column).Float()
	return x
}

func (s *sum) hasRequiredTerms(chunk *metric.Series, row int) bool {
	for column, term := range s.probe.Terms {
		if !term.Optional && !chunk.Columns[column].Known[row] {
			return false
		}
	}
	return true
}

func (s *sum) readTerms(r *reading, in *instance, chunk *metric.Series, row int) {
	isCounter := s.probe.Kind == metric.Counter
	for column := range in.terms {
		value := chunk.Value(row, column)
		x, ok := value.Float()
		if !ok {
			continue
		}
		term := &in.terms[column]
		if !term.seen {
			term.seen = true
			s.terms++
		}
		if isCounter {
			if increase, ok := term.tracker.Observe(r.at, value); ok {
				term.growth += increase.Delta
			} else {
				term.restarts++
			}
			x = term.growth
		}
		if mask := s.probe.Terms[column].Mask; mask != 0 {
			x = float64(min(1, uint64(x)&mask))
		}
		if s.probe.Terms[column].Subtract {
			x = -x
		}
		r.value += x
		r.restarts += term.restarts
		r.terms++
	}
}

// merge adds r to the reading of the same tick. A tick that an earlier instance
// skipped can never be whole, so it is dropped and nothing need be inserted.
func (s *sum) merge(r *reading, in *instance) {
	if r.terms == 0 {
		return
	}
	for in.next < len(s.readings) && s.readings[in.next].tick < r.tick {
		in.next++
	}
	if in.next == len(s.readings) {
		s.readings = append(s.readings, *r)
		in.next++
	} else if total := &s.readings[in.next]; total.tick == r.tick {
		total.value += r.value
		total.restarts += r.restarts
		total.terms += r.terms
		// Instances need not have had their maxima at the same time.
		total.peak, total.samples = 0, min(total.samples, r.samples)
		in.next++
	}
}

// flush passes on the readings that have all their terms, and gives up its buffer.
func (s *sum) flush(whole int) []reading {
	for i := range s.readings {
		// A level below zero, as with more memory available than exists, is no reading.
		if r := &s.readings[i]; r.terms == whole && r.value >= 0 {
			if s.probe.Combine == Mean {
				r.value /= float64(whole)
			}
			s.track.add(r, s.probe)
		}
	}
	for _, in := range s.instances {
		in.next = 0
	}
	buffer := s.readings[:0]
	s.readings = nil
	return buffer
}

// noteCapacity keeps the margin's values apart, since a job's prolog may set a
// power cap or take CPUs offline.
func (in *instance) noteCapacity(chunk *metric.Series, column int, job *metric.Job) {
	for row, tick := range chunk.Times {
		capacity, _ := chunk.Value(row, column).Float()
		highest := &in.capacityNearJob
		if tick >= job.Start && tick <= job.End {
			highest = &in.capacityInJob
		}
		if capacity > *highest {
			*highest = capacity
		}
	}
}

func (s *sum) finish() *Track {
	var total float64
	allKnown := true
	for _, in := range s.instances {
		if !slices.ContainsFunc(in.terms, func(t termState) bool { return t.seen }) {
			continue
		}
		capacity := in.capacityInJob
		if capacity == 0 {
			capacity = in.capacityNearJob
		}
		total, allKnown = total+capacity, allKnown && capacity > 0
		s.track.Instances++
	}
	if allKnown {
		s.track.Capacity = total
	}
	s.track.finish()
	return s.track
}
