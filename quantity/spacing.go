package quantity

import (
	"maps"
	"slices"

	"strobe/metric"
)

// fewestSpacings is the least from which a median can outvote a gap.
const fewestSpacings = 3

// spacings is a histogram of the time between rows. Its bins are three
// significant digits wide, which bounds its size whatever the jitter.
type spacings struct {
	bins  map[metric.Time]spacingBin
	count int64
}

type spacingBin struct {
	count int64
	total metric.Time
}

func (s *spacings) add(spacing metric.Time) {
	width := metric.Time(1)
	for spacing >= 1000*width {
		width *= 10
	}
	s.addBin(spacing-spacing%width, spacingBin{count: 1, total: spacing})
}

func (s *spacings) addBin(floor metric.Time, more spacingBin) {
	if s.bins == nil {
		s.bins = map[metric.Time]spacingBin{}
	}
	bin := s.bins[floor]
	s.bins[floor] = spacingBin{count: bin.count + more.count, total: bin.total + more.total}
	s.count += more.count
}

// median returns the lower median, since gaps only ever lengthen a spacing, or
// 0 if there is none.
func (s *spacings) median() metric.Time {
	var seen int64
	for _, floor := range slices.Sorted(maps.Keys(s.bins)) {
		bin := s.bins[floor]
		seen += bin.count
		if 2*seen >= s.count {
			return bin.total / metric.Time(bin.count)
		}
	}
	return 0
}

// intervalOf returns the sampling interval. Imported rows state none, and go by their median spacing.
func (e *Evaluator) intervalOf(s *metric.Series, in *instance) metric.Time {
	switch {
	case s.Interval > 0:
		return metric.Time(s.Interval.Microseconds())
	case e.Hints != nil:
		return e.Hints.spacing[s.Node]
	case e.spacings == nil:
		e.spacings = map[string]*spacings{}
	}
	e.provisional = true
	seen := e.spacings[s.Node]
	if seen == nil {
		seen = &spacings{}
		e.spacings[s.Node] = seen
	}
	last, hasLast := in.lastTick, in.hasRow
	for _, tick := range s.Times {
		if hasLast && tick > last {
			seen.add(tick - last)
		}
		last, hasLast = tick, true
	}
	return seen.median()
}

// Hints is what is certain only once all rows have been seen.
type Hints struct {
	// parts is how many make up a whole tick of each sum.
	parts map[sumKey]int
	// spacing stands in for the sampling interval of a node's imported rows.
	spacing map[string]metric.Time
}

// Learn returns the Hints of evaluators that shared a Source's nodes, or nil if
// a second scan with them would give the same results.
func Learn(evaluators ...*Evaluator) *Hints {
	if !slices.ContainsFunc(evaluators, func(e *Evaluator) bool { return e.provisional }) {
		return nil
	}
	hints := &Hints{parts: map[sumKey]int{}, spacing: map[string]metric.Time{}}
	var all spacings
	nodes := map[string]*spacings{}
	for _, e := range evaluators {
		maps.Copy(nodes, e.spacings)
		for key, total := range e.sums {
			hints.parts[key] = total.allParts
		}
	}
	for _, s := range nodes {
		for floor, bin := range s.bins {
			all.addBin(floor, bin)
		}
	}
	// A node with too few rows gets the median of all nodes.
	common := all.median()
	for node, s := range nodes {
		hints.spacing[node] = common
		if s.count >= fewestSpacings {
			hints.spacing[node] = s.median()
		}
	}
	return hints
}
