package quantity

import (
	"math"
	"slices"

	"strobe/metric"
)

// columns has the positions of a Source's columns in a schema. One that is absent has -1.
type columns struct {
	schema                             *metric.Schema
	terms                              []int
	capacity, low, high, samples, lost int
}

func findColumns(source *Source, schema *metric.Schema) columns {
	find := func(name string) int { return numericColumn(schema, name) }
	c := columns{schema: schema, capacity: find(source.Capacity), low: find(source.low), high: find(source.high), samples: find(metric.SamplesColumn)}
	c.lost = find(source.lost)
	for _, term := range source.Terms {
		c.terms = append(c.terms, find(term.Column))
	}
	return c
}

// number returns NaN for a null, and for a column that is absent.
func number(s *metric.Series, row, column int) float64 {
	if column < 0 || !s.Columns[column].Known[row] {
		return math.NaN()
	}
	return s.Schema.Metrics[column].Type.Float(s.Columns[column].Bits[row])
}

// instance is what must be remembered of a CPU, port or mount from one series of rows to the next.
type instance struct {
	terms []termState
	// parts counts the terms that have ever had a value.
	parts int
	// lastTick is that of the latest row, and lastAt the moment of the latest that was whole.
	lastTick, lastAt metric.Time
	// hasJoined means that a row of it has gone into its sum.
	hasRow, hasJoined bool
	// isRecent means that it has had a whole row since the last flush, and isRetired that it has left its sum.
	isRecent, isRetired bool
	// preferredRows is how many rows, from the latest on, still go by the Source's preferred column.
	preferredRows int
}

// forget drops the counters' readings, so that an increase over a long absence is not taken for one tick's.
func (in *instance) forget() {
	in.hasJoined = false
	for i := range in.terms {
		in.terms[i].tracker = metric.CounterTracker{}
	}
}

type termState struct {
	seen    bool
	tracker metric.CounterTracker
}

// evaluate makes a partial point of each row. If it reports that the rows are steady, none is dropped.
func (in *instance) evaluate(points []Point, s *metric.Series, source *Source, at *columns, interval metric.Time) (areSteady bool) {
	if in.evaluateSteady(points, s, source, at, interval) {
		return true
	}
	in.evaluateRows(points, s, source, at, interval)
	return false
}

// evaluateRows takes as many of the first rows as there are points. It works column by column.
func (in *instance) evaluateRows(points []Point, s *metric.Series, source *Source, at *columns, interval metric.Time) {
	clear(points)
	for row, tick := range s.Times[:len(points)] {
		p := &points[row]
		p.Tick, p.At, p.Interval, p.RolledUp, p.weight = tick, s.At(row), interval, s.RolledUp, 1
		p.missing = in.hasRow && tick <= in.lastTick
		if !p.missing {
			in.lastTick, in.hasRow = tick, true
		}
	}
	for i, term := range source.Terms {
		in.markMissing(points, s, at.terms[i], term.optional && !in.terms[i].seen)
	}
	for i := range source.Terms {
		if at.terms[i] >= 0 {
			in.addTerm(points, s, source, i, at.terms[i])
		}
	}
	for row := range points {
		p := &points[row]
		if at.capacity >= 0 {
			p.Capacity = number(s, row, at.capacity)
		}
		if source.reduced {
			p.addRange(p.Value, number(s, row, at.low), number(s, row, at.high), false)
			p.Samples = positiveOr(number(s, row, at.samples), 1)
		}
		if at.lost >= 0 && p.missing && number(s, row, at.lost) > 0 {
			// It keeps its place in the mean, with no weight, so that the others' tick is whole.
			p.missing, p.parts, p.weight = false, int32(in.parts), 0
		}
		in.finishRow(p, source)
	}
}

func positiveOr(x, otherwise float64) float64 {
	if x > 0 {
		return x
	}
	return otherwise
}

// markMissing marks the rows in which a column is null. An optional one may be until its first value.
func (in *instance) markMissing(points []Point, s *metric.Series, column int, mayLack bool) {
	if column < 0 {
		for row := range points {
			points[row].missing = points[row].missing || !mayLack
		}
		return
	}
	known := s.Columns[column].Known[:len(points)]
	if !slices.Contains(known, false) {
		return
	}
	for row := range known {
		mayLack = mayLack && !known[row]
		points[row].missing = points[row].missing || !known[row] && !mayLack
	}
}

func (in *instance) addTerm(points []Point, s *metric.Series, source *Source, i, column int) {
	term, state, declared := &source.Terms[i], &in.terms[i], &s.Schema.Metrics[column]
	values := &s.Columns[column]
	// A counter's extremes are of its rate, and a gauge's of its level.
	hasExtremes := len(s.Highs) > 0 && source.Rate == (declared.Kind == metric.Counter)
	recorded := source.Rate && len(s.Increases) > 0 && declared.Kind == metric.Counter
	last := -1
	for row := range points {
		p := &points[row]
		if p.missing || !values.Known[row] {
			if s.Offsets[row] == metric.StepOffset {
				state.tracker.Forget()
			}
			continue
		}
		var x float64
		switch {
		case recorded:
			x = p.rateOf(s.RecordedIncrease(row, column, p.At))
		case source.Rate:
			x = p.rateOf(state.tracker.ObserveRow(s, row, column))
		case term.mask != 0:
			x = float64(min(1, uint64(declared.Type.Float(values.Bits[row]))&term.mask))
		default:
			x = declared.Type.Float(values.Bits[row])
		}
		if hasExtremes {
			p.addRange(x, extreme(&s.Lows[column], row), extreme(&s.Highs[column], row), term.subtract)
		} else if s.RolledUp && (source.Rate || len(s.Highs) == 0) {
			p.varying += unknownVariation
		}
		if !source.Rate && len(s.Covered) > 0 && declared.Kind == metric.Gauge && s.Covered[column].Known[row] {
			p.covered = metric.Time(math.Float64frombits(s.Covered[column].Bits[row]))
		}
		if term.subtract {
			x = -x
		}
		p.Value += x
		p.parts++
		last = row
	}
	if recorded && last >= 0 {
		state.tracker.ObserveRow(s, last, column) // raw rows may follow
	}
	if last >= 0 && !state.seen {
		state.seen = true
		in.parts++
	}
}

func extreme(v *metric.Vector, row int) float64 {
	if !v.Known[row] {
		return math.NaN()
	}
	return math.Float64frombits(v.Bits[row])
}

// rateOf returns a counter's rate in a rolled-up row. For a raw one it returns the increase, which is divided later.
func (p *Point) rateOf(increase metric.Increase, ok bool) float64 {
	switch {
	case !ok:
		p.reset = true
		return 0
	case p.RolledUp:
		p.From = max(p.From, increase.From)
		return increase.Rate()
	}
	return increase.Delta
}

// finishRow makes a row's point ready to be added to other instances'. If those come and go, an
// increase becomes a rate here, and a window is weighted by the time that the instance was there.
func (in *instance) finishRow(p *Point, source *Source) {
	since, isFirst := in.lastAt, !in.hasJoined
	p.missing = p.missing || p.parts == 0
	// A null must make a transient sum unknown, unless the instance has no values at
	// all. Any other sum sees for itself that a part is lacking.
	p.dropped = p.missing && (in.parts == 0 || !source.transient)
	in.hasJoined = in.hasJoined || !p.dropped
	if !p.missing {
		in.lastAt, in.isRecent = p.At, true
	}
	switch {
	case p.missing, !source.transient:
	case isFirst && p.reset:
		// A new instance has no rate yet, which does not spoil that of the others.
		p.Value, p.Low, p.High, p.partial = 0, 0, 0, partial{}
	case p.RolledUp:
		// The instance may have been there for only some of the window.
		switch isNew := isFirst || since <= p.Tick-2*p.Interval; {
		case isFirst && source.Rate:
			since = p.From
		case isNew && !source.Rate && p.covered > 0:
			since = p.At - p.covered
		case isNew && !source.Rate:
			p.undated = true
		}
		p.weigh(float64(max(1, p.At-max(since, p.Tick-p.Interval))))
	case source.Rate && !p.reset:
		p.From = since
		p.Value = metric.Increase{From: since, To: p.At, Delta: p.Value}.Rate()
	}
}
