package quantity

import (
	"slices"

	"strobe/metric"
)

// evaluateSteady is the quick way through the usual series: raw, with times that rise, no nulls, and
// unsigned counters that never fall. For any other it reports false, and has changed nothing but the points.
func (in *instance) evaluateSteady(points []Point, s *metric.Series, source *Source, at *columns, interval metric.Time) bool {
	isRaw := !s.RolledUp && !source.reduced && len(s.Highs)+len(s.Increases)+len(s.Covered) == 0
	if len(points) < 2 || !isRaw || in.hasRow && s.Times[0] <= in.lastTick {
		return false
	}
	parts := in.steadyParts(s, source, at)
	if parts == 0 || !startPoints(points, s, interval, parts) {
		return false
	}
	for i, column := range at.terms {
		if !hasFirstValue(s, column) {
			continue
		}
		if !source.Rate {
			addLevels(points, s, column, source.Terms[i].subtract)
		} else if !addIncreases(points, s.Columns[column].Bits) {
			return false
		}
	}
	// The first row goes by what came before it.
	in.evaluateRows(points[:1], s, source, at, interval)
	for row := 1; at.capacity >= 0 && row < len(points); row++ {
		points[row].Capacity = number(s, row, at.capacity)
	}
	for row := 1; source.Rate && source.transient && row < len(points); row++ {
		p := &points[row]
		p.From = points[row-1].At
		p.Value = metric.Increase{From: p.From, To: p.At, Delta: p.Value}.Rate()
	}
	last := len(points) - 1
	in.lastTick, in.lastAt = points[last].Tick, points[last].At
	for i, column := range at.terms {
		if source.Rate && hasFirstValue(s, column) {
			in.terms[i].tracker.ObserveRow(s, last, column)
		}
	}
	return true
}

func hasFirstValue(s *metric.Series, column int) bool {
	return column >= 0 && s.Columns[column].Known[0]
}

// steadyParts returns how many terms have a value in every row. It is 0 unless the instance can do without the others.
func (in *instance) steadyParts(s *metric.Series, source *Source, at *columns) (parts int32) {
	for i, column := range at.terms {
		term, isPresent := &source.Terms[i], hasFirstValue(s, column)
		switch {
		case column >= 0 && slices.Contains(s.Columns[column].Known, !isPresent):
			return 0
		case !isPresent && term.optional && !in.terms[i].seen:
			continue
		case !isPresent, term.mask != 0:
			return 0
		case source.Rate:
			// A counter that has slipped back a little is measured from its highest reading.
			tracker := in.terms[i].tracker
			tracker.ObserveRow(s, 0, column)
			if term.subtract || tracker.Highest() != metric.UintValue(s.Columns[column].Bits[0]) {
				return 0
			}
		}
		parts++
	}
	return parts
}

// startPoints gives all points but the first their times, and reports whether those rise.
func startPoints(points []Point, s *metric.Series, interval metric.Time, parts int32) bool {
	ticks, offsets := s.Times[:len(points)], s.Offsets[:len(points)]
	lastAt := s.At(0)
	for row := 1; row < len(points); row++ {
		at := ticks[row].At(offsets[row])
		if ticks[row] <= ticks[row-1] || at <= lastAt {
			return false
		}
		p := &points[row]
		*p = Point{}
		p.Tick, p.At, p.Interval, p.weight, p.parts = ticks[row], at, interval, 1, parts
		lastAt = at
	}
	return true
}

func addLevels(points []Point, s *metric.Series, column int, subtract bool) {
	typ, readings := s.Schema.Metrics[column].Type, s.Columns[column].Bits[:len(points)]
	for row := 1; row < len(points); row++ {
		x := typ.Float(readings[row])
		if subtract {
			x = -x
		}
		points[row].Value += x
	}
}

// addIncreases reports whether the counter never fell.
func addIncreases(points []Point, readings []uint64) bool {
	readings = readings[:len(points)]
	for row := 1; row < len(points); row++ {
		delta := int64(readings[row] - readings[row-1])
		if readings[row] < readings[row-1] || delta < 0 {
			return false
		}
		points[row].Value += float64(delta)
	}
	return true
}
