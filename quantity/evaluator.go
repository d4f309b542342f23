package quantity

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"strobe/metric"
	"strobe/store"
)

// Point is a quantity at one tick, or in one window.
type Point struct {
	// At is the moment of reading. A rate is the mean over the time from From to At.
	Tick, At, From metric.Time
	// Interval is the sampling interval or the window, or 0 if unknown.
	Interval metric.Time
	// Low and High are the extremes within a window. Where they are unknown, and
	// for a raw row, they are the Value.
	Value, Low, High float64
	// Capacity is the sum of the instances', or 0 if one is unknown.
	Capacity float64
	// Samples is the number of rows behind a reduction's window.
	Samples float64
	// Known is false for a counter's first reading, and for one after a reset.
	Known    bool
	RolledUp bool
	// Averaged means that it is a roll-up's window whose extremes are unknown.
	Averaged bool
	// Absent is the share of a window in which no instance had a row, for rates whose
	// instances come and go. The Value is the mean over the rest.
	Absent float32

	partial
}

// Stretch is a quantity on one node, for a day at most.
type Stretch struct {
	// Group is what Evaluator.Group made of the series.
	Node, Group string
	// Instances is how many have gone into it so far.
	Instances int
	// Points are in order. A tick that lacks a part of the sum has none.
	Points []Point

	parts    int
	smoothed bool
}

// Evaluator works out a Source from rows, which must come in the order of a
// scan. It holds those of one node and day.
type Evaluator struct {
	Source Source
	// Group, if set, names the sum that a series goes into. Otherwise each node has one.
	Group func(*metric.Series) string
	// Emit takes the results, which are good until it returns.
	Emit func(*Stretch)
	// Hints, if set, has what an earlier scan of the same rows has learnt.
	Hints *Hints

	columns columns
	// preferred is nil unless the rows have such a column, and run is some of them.
	preferred *columns
	run       metric.Series
	sums      map[sumKey]*sum
	spacings  map[string]*spacings
	// provisional means that something was emitted before all that it depends on was known.
	provisional bool
	// extremes has the stored ones of each node's sum, until they are used.
	extremes      map[string][]store.SumWindow
	spareExtremes []store.SumWindow

	node string
	day  metric.Time
	// acrossDays is for rows that are sorted by node alone.
	acrossDays bool
	pending    []*sum
	spare      [][]Point
}

type sumKey struct{ node, group string }

// ByInstance is the Group that keeps instances apart.
func ByInstance(s *metric.Series) string { return s.Instance }

// Ask adds what e needs to a query, which other evaluators of the same set and
// instances may share. With extremes, the Points of roll-ups get their Low and High.
func (e *Evaluator) Ask(q *store.Query, extremes bool) {
	s := &e.Source
	q.Set, q.Instances, q.Increases = s.Set, s.Instances, q.Increases || s.Rate
	// A level that is summed over instances which come and go needs the time for which each was there.
	q.Increases = q.Increases || s.transient && s.Instances == nil && e.Group == nil
	names := []string{s.Capacity, s.low, s.high, s.lost, s.preferred.column, s.preferred.low, s.preferred.high}
	if s.reduced {
		names = append(names, metric.SamplesColumn)
	}
	for _, term := range s.Terms {
		names = append(names, term.Column)
		// The highest value of a difference comes from the lowest of what is subtracted.
		q.NoLows = q.NoLows && !term.subtract
	}
	for _, name := range names {
		if name != "" && !slices.Contains(q.Metrics, name) {
			q.Metrics = append(q.Metrics, name)
		}
	}
	// Of several counters, more than one nearly always varies, and then their own extremes say nothing.
	q.Extremes = q.Extremes || extremes && (len(s.Terms) == 1 || !s.Rate)
	if keys := s.storedKeys(); extremes && e.Group == nil && len(keys) > 0 {
		q.Sums = append(q.Sums, store.SumQuery{Keys: keys, Found: e.noteExtremes, NewSummer: func() store.Summer { return summerOf(*s) }})
	}
}

func (e *Evaluator) noteExtremes(node string, windows []store.SumWindow) {
	if e.extremes == nil {
		e.extremes = map[string][]store.SumWindow{}
	}
	held := e.extremes[node]
	if held == nil {
		held, e.spareExtremes = e.spareExtremes, nil
	}
	e.extremes[node] = append(held, windows...)
	if len(held) > 0 { // they come from several tiers of roll-ups
		slices.SortStableFunc(e.extremes[node], func(a, b store.SumWindow) int { return cmp.Compare(a.End, b.End) })
	}
}

// Add takes the next rows, unless the Source does not select them. It returns
// their interval, or 0 if nothing tells it.
func (e *Evaluator) Add(s *metric.Series) (interval metric.Time, selected bool) {
	// A roll-up's mean of bits says nothing.
	if s.Len() == 0 || !e.Source.selects(s.Node, s.Instance) || s.RolledUp && e.Source.Terms[0].mask != 0 {
		return 0, false
	}
	if today := s.Times[0].Truncate(24 * time.Hour); s.Node != e.node || today != e.day && !e.acrossDays {
		e.Flush()
		e.node, e.day = s.Node, today
	}
	if e.columns.schema != s.Schema {
		e.columns = findColumns(&e.Source, s.Schema)
		e.preferred = e.Source.preferred.findColumns(e.columns)
	}
	total := e.sumFor(s)
	in := total.instances[s.Instance]
	if in == nil {
		in = &instance{terms: make([]termState, len(e.Source.Terms))}
		total.instances[s.Instance] = in
	}
	interval = e.intervalOf(s, in)
	total.isSubsecond = total.isSubsecond || interval < second
	held := len(total.points)
	total.points = slices.Grow(total.points, s.Len())
	fresh := total.points[held : held+s.Len()]
	areSteady := false
	if e.preferred == nil {
		areSteady = in.evaluate(fresh, s, &e.Source, &e.columns, interval)
	} else {
		e.evaluateEither(in, fresh, s, interval)
	}
	if areSteady && (held == 0 || total.points[held-1].Tick < fresh[0].Tick) {
		total.points = total.points[:held+len(fresh)]
	} else {
		total.merge(fresh, &e.Source)
	}
	return interval, true
}

func (e *Evaluator) sumFor(s *metric.Series) *sum {
	key := sumKey{node: s.Node}
	if e.Group != nil {
		key.group = e.Group(s)
	}
	total := e.sums[key]
	if total == nil {
		if e.sums == nil {
			e.sums = map[sumKey]*sum{}
		}
		total = &sum{Stretch: Stretch{Node: key.node, Group: key.group}, instances: map[string]*instance{}}
		if e.Hints != nil {
			total.allParts = e.Hints.parts[key]
		}
		e.sums[key] = total
	}
	if !total.isPending {
		total.isPending = true
		e.pending = append(e.pending, total)
		if last := len(e.spare) - 1; last >= 0 {
			total.points, e.spare = e.spare[last], e.spare[:last]
		} else if pooled, found := pointPool.Get().(*[]Point); found {
			total.points = *pooled
		}
	}
	return total
}

// Flush emits what is held. It must be called after the last rows.
func (e *Evaluator) Flush() {
	for _, total := range e.pending {
		partsBefore := total.parts
		total.countParts(&e.Source, e.Hints == nil && !e.Source.transient)
		e.provisional = e.provisional || total.emitted && total.parts != partsBefore && !e.Source.transient
		total.finish(&e.Source, e.takeExtremes(total))
		for _, added := range e.Source.added {
			added.addTo(&total.Stretch, e.Source.Rate)
		}
		if len(total.Points) > 0 {
			total.emitted = true
			e.Emit(&total.Stretch)
		}
		e.spare = append(e.spare, total.points[:0])
		total.points, total.Points, total.isPending = nil, nil, false
	}
	e.pending = e.pending[:0]
}

// pointPool has the memory of evaluators that are closed.
var pointPool sync.Pool

// Close is a last Flush, after which other evaluators get e's memory. Scoring a short job takes dozens.
func (e *Evaluator) Close() {
	const mostPooled = 4096
	e.Flush()
	for i := range e.spare {
		if cap(e.spare[i]) <= mostPooled {
			pointPool.Put(new(e.spare[i]))
		}
	}
	e.spare = nil
}

// takeExtremes returns the stored ones up to a sum's last tick, in order.
func (e *Evaluator) takeExtremes(total *sum) []store.SumWindow {
	windows := e.extremes[total.Node]
	if len(windows) == 0 || len(total.points) == 0 {
		return nil
	}
	e.spareExtremes = windows[:0]
	last := total.points[len(total.points)-1].Tick
	delete(e.extremes, total.Node)
	if later := slices.IndexFunc(windows, func(w store.SumWindow) bool { return w.End > last }); later >= 0 {
		e.extremes[total.Node] = slices.Clone(windows[later:])
	}
	return windows
}
