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
	// ignored marks a row that lacks a term which is required, or is of another run.
	ignored bool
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

func (s *sum) instance(name string) *instance {
	in := s.byName[name]
	if in == nil {
		in = &instance{terms: make([]termState, len(s.probe.Terms))}
		s.instances, s.byName[name] = append(s.instances, in), in
	}
	return in
}

// add works column by column, on readings that it makes in the spare end of the buffer.
func (s *sum) add(in *instance, chunk *metric.Series, interval metric.Time) {
	if chunk.RolledUp && s.probe.Terms[0].Mask != 0 {
		return
	}
	held := len(s.readings)
	s.readings = slices.Grow(s.readings, chunk.Len())
	fresh := s.readings[held : held+chunk.Len()]
	clear(fresh)
	peaks, samples := chunk.Schema.Index(s.probe.peak), chunk.Schema.Index(samplesColumn)
	for row, tick := range chunk.Times {
		r := &fresh[row]
		r.tick, r.at, r.interval = tick, chunk.At(row), interval
		if s.probe.windows {
			r.peak, r.samples = numberAt(chunk, row, peaks), max(1, numberAt(chunk, row, samples))
		}
		if chunk.RolledUp {
			s.noteRollUp(r, chunk, row)
		}
		// A job's last window ends after it, and is clipped like any other.
		r.ignored = s.probe.Own && !s.probe.windows && !s.inRun(r)
	}
	for column, term := range s.probe.Terms {
		if !term.Optional {
			for row, known := range chunk.Columns[column].Known {
				fresh[row].ignored = fresh[row].ignored || !known
			}
		}
	}
	for column := range in.terms {
		term := &in.terms[column]
		seen := term.seen
		term.addTo(fresh, chunk, column, s.probe)
		if term.seen && !seen {
			s.terms++
		}
	}
	for row := range fresh {
		s.merge(&fresh[row], in)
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
	// A counter's highs are of its rate, and say nothing of it as a level.
	asLevel := s.probe.Kind == metric.Gauge && chunk.Schema.Metrics[0].Kind == metric.Counter
	if len(s.probe.Terms) == 1 && len(chunk.Highs) > 0 && !asLevel {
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
