package plots

import (
	"math"
	"slices"

	"strobe/metric"
)

// point is a value that held over the time after from, up to and including to.
type point struct {
	from, to metric.Time
	mean     float64
	// below and above are how far it strayed from the mean within a roll-up.
	below, above float64
	// parts counts the instances that were added up.
	parts float64
}

// stream is what must be remembered of one instance from one series to the next.
type stream struct {
	trackers []metric.CounterTracker
	last     metric.Time
	// spacing is the shortest time between two rows, for imports that state no interval.
	spacing metric.Time
}

// interval returns the time that a row of s stands for, or 0 if nothing tells.
func (st *stream) interval(s *metric.Series) metric.Time {
	if s.Interval > 0 {
		return metric.Time(s.Interval.Microseconds())
	}
	// The median, as imported times may jitter or have gaps.
	if steps := make([]metric.Time, min(s.Len()-1, 64)); len(steps) > 0 {
		for i := range steps {
			steps[i] = s.Times[i+1] - s.Times[i]
		}
		slices.Sort(steps)
		st.spacing = steps[(len(steps)-1)/2]
	} else if st.spacing == 0 && st.last > 0 {
		st.spacing = s.Times[0] - st.last
	}
	return st.spacing
}

// evaluate gives a point for each row of s in which the sum of the terms is
// known. The terms follow the columns of s, from the given one on.
func (st *stream) evaluate(points []point, s *metric.Series, first int, terms []term, interval metric.Time) []point {
	if st.trackers == nil {
		st.trackers = make([]metric.CounterTracker, len(terms))
	}
	points = slices.Grow(points[:0], s.Len())[:s.Len()]
	for i, tick := range s.Times {
		points[i] = point{from: tick - interval, to: tick, parts: 1}
		if tick > st.last && tick-st.last <= interval*3/2 {
			points[i].from = st.last
		}
		st.last = tick
	}
	for i, t := range terms {
		addTerm(points, s, first+i, t, &st.trackers[i])
	}
	return slices.DeleteFunc(points, func(p point) bool { return math.IsNaN(p.mean) })
}

func addTerm(points []point, s *metric.Series, column int, t term, tracker *metric.CounterTracker) {
	m, values := &s.Schema.Metrics[column], &s.Columns[column]
	isCounter, hasExtremes := m.Kind == metric.Counter, len(s.Highs) > 0
	tracker.Slack = m.Slack
	for i := range points {
		p := &points[i]
		var value float64
		var known bool
		if isCounter {
			// After a gap this is the mean across it, but the point still covers only its own interval.
			if increase, ok := tracker.Observe(s.At(i), values.Get(i, m.Type)); ok {
				value, known = increase.Rate(), true
			}
		} else {
			value, known = values.Get(i, m.Type).Float()
		}
		var low, high float64
		if hasExtremes && s.Highs[column].Known[i] {
			high = math.Float64frombits(s.Highs[column].Bits[i])
			low = high
			if s.Lows[column].Known[i] {
				low = math.Float64frombits(s.Lows[column].Bits[i])
			}
			if !known {
				// The first window, and one with a reset, has rates but no increase.
				value, known = (low+high)/2, true
			}
			low, high = (value-low)*t.weight, (high-value)*t.weight
			if t.weight < 0 {
				low, high = -high, -low
			}
		}
		switch {
		case known:
			// The parts of a sum need not stray at the same moment, so only the largest counts.
			p.mean += value * t.weight
			if low > p.below {
				p.below = low
			}
			if high > p.above {
				p.above = high
			}
		case !t.optional:
			p.mean = math.NaN()
		}
	}
}

// merge adds the points of another instance to those of a member, tick by tick.
// It returns the result, and memory for the next call.
func merge(sum, more, spare []point) (merged, unused []point) {
	if len(sum) == 0 || len(more) == 0 || sum[len(sum)-1].to < more[0].to {
		return append(sum, more...), spare
	}
	merged, rest := spare[:0], sum
	for _, p := range more {
		for len(rest) > 0 && rest[0].to < p.to {
			merged, rest = append(merged, rest[0]), rest[1:]
		}
		if len(rest) > 0 && rest[0].to == p.to {
			other := rest[0]
			p.mean, p.parts, rest = p.mean+other.mean, p.parts+other.parts, rest[1:]
			p.below, p.above = max(p.below, other.below), max(p.above, other.above)
		}
		merged = append(merged, p)
	}
	return append(merged, rest...), sum
}
