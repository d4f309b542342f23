package quantity

import (
	"cmp"
	"slices"
	"strings"

	"strobe/metric"
)

// Source is one way to measure a quantity: a sum over some of a set's columns and instances.
type Source struct {
	Set   string
	Terms []Term
	// Rate means that the terms are counters, and the quantity their increase per second.
	Rate bool
	// Divisor, if set, converts the terms to the quantity's unit.
	Divisor float64
	// Mean averages a node's instances, where they would otherwise be added.
	Mean bool
	// Capacity, if set, names the gauge that says how much an instance can take.
	Capacity string
	Scope    Scope

	// Instances, if set, are the names that the one instance which counts may go by.
	Instances []string
	// Match, if set, says which instances count.
	Match func(node, instance string) bool

	// preferred, if set, replaces the one term wherever a row has it.
	preferred preferred
	// lost, if set, names a gauge that is above 0 while an instance is broken. A Mean is then that of the others.
	lost string
	// transient means that instances come and go, as mounts do, so that a tick's sum is
	// of those that have a row. Otherwise a tick that lacks one of them is unknown.
	transient bool
	// signed lets a level be negative. Otherwise that is no reading, as with more memory available than exists.
	signed bool
	// step is how much the counters move at a time, where that is enough to matter.
	step float64
	// stored says which of its sums the roll-ups keep, and among names what Match selects, in their keys.
	stored storedSums
	among  string
	// reduced marks a source in a reduced set, where low and high may name columns of extremes.
	reduced   bool
	low, high string
	// meter is the raw set of a source of Power that covers only a part of the node, and added has what Batches has read for it from others.
	meter string
	added []levels
}

// Term is a column that goes into a Source.
type Term struct {
	Column   string
	subtract bool
	// optional lets an instance that never has the column do without it.
	optional bool
	// mask, if set, makes the term 1 while the column has one of these bits, and otherwise 0.
	mask uint64
}

// Scope says whose use a Source measures.
type Scope int

// The scopes.
const (
	// OfNode is everything on a node.
	OfNode Scope = iota
	// OfJob and OfStep have a job or a step as their instance.
	OfJob
	OfStep
	// OfServer is what a file server counts for each job. See metric.SplitLustreJob.
	OfServer
)

type storedSums uint8

const (
	sumOfNode storedSums = 1 << iota
	sumOfEachInstance
)

// Level returns the sum of some gauges.
func Level(set string, columns ...string) Source {
	s := Source{Set: set}
	for _, column := range columns {
		s.Terms = append(s.Terms, Term{Column: column})
	}
	return s
}

// rate returns the sum of some counters' rates, over a divisor.
func rate(set string, divisor float64, columns ...string) Source {
	s := Level(set, columns...)
	s.Rate, s.Divisor = true, divisor
	return s
}

// plusAny adds columns that an instance need not have.
func (s Source) plusAny(columns ...string) Source {
	s.Terms = slices.Grow(slices.Clip(s.Terms), len(columns))
	for _, column := range columns {
		s.Terms = append(s.Terms, Term{Column: column, optional: true})
	}
	return s
}

func (s Source) minus(columns ...string) Source {
	s.Terms = slices.Clone(s.Terms)
	for _, column := range columns {
		s.Terms = append(s.Terms, Term{Column: column, subtract: true})
	}
	return s
}

// named narrows s to the instance that goes by one of the names.
func (s Source) named(names ...string) Source {
	s.Instances, s.Match, s.stored = names, nil, s.stored&sumOfEachInstance
	return s
}

// capacityOnly returns the source that reads nothing but s's Capacity, in the same unit.
func (s Source) capacityOnly() Source {
	s.Terms, s.Rate, s.stored = []Term{{Column: s.Capacity}}, false, 0
	return s
}

// IsOwn reports whether the rows are of one job alone.
func (s *Source) IsOwn() bool { return s.Scope == OfJob || s.Scope == OfStep }

// IsReduced reports whether the rows are a reduction's windows.
func (s *Source) IsReduced() bool { return s.reduced }

func (s *Source) selects(node, instance string) bool {
	return (s.Instances == nil || slices.Contains(s.Instances, instance)) && (s.Match == nil || s.Match(node, instance))
}

// Fits reports whether a set has the columns that s needs. The schema may be nil.
func (s *Source) Fits(schema *metric.Schema) bool {
	has := func(t Term) bool { return schema != nil && numericColumn(schema, t.Column) >= 0 }
	if s.preferred.column != "" && has(Term{Column: s.preferred.column}) {
		return true
	}
	return slices.ContainsFunc(s.Terms, has) && !slices.ContainsFunc(s.Terms, func(t Term) bool { return !t.optional && !has(t) })
}

func numericColumn(schema *metric.Schema, name string) int {
	if i := schema.Index(name); i >= 0 && schema.Metrics[i].Type != metric.Text {
		return i
	}
	return -1
}

// Over returns the source that gives the same quantity from a reduction of s's
// set, if that can. A window's mean, of a level or of a rate, is a level.
func (s Source) Over(reduced *metric.Schema) (Source, bool) {
	capacity := cmp.Or(reduced.ReducedColumn(s.Capacity, metric.OpMax),
		reduced.ReducedColumn(s.Capacity, metric.OpMean), reduced.ReducedColumn(s.Capacity, metric.OpLast))
	ok := reduced.Reduces == metric.Reduction{Set: s.Set, By: metric.ByNode}
	if len(s.Terms) == 1 {
		s.low, s.high = reduced.ReducedColumn(s.Terms[0].Column, metric.OpMin), reduced.ReducedColumn(s.Terms[0].Column, metric.OpMax)
	}
	s.Terms, s.preferred, s.lost = slices.Clone(s.Terms), s.preferred.over(reduced), ""
	for i, term := range s.Terms {
		mean := reduced.ReducedColumn(term.Column, metric.OpMean)
		if term.Column == s.Capacity {
			mean = cmp.Or(mean, capacity)
		}
		// An optional term must be there too: the node had it, and the rule left it out. A mean of bits says nothing.
		ok = ok && (mean != "" || s.preferred.column != "") && term.mask == 0
		s.Terms[i].Column = mean
	}
	s.Set, s.Capacity, s.reduced, s.Rate, s.stored, s.step = reduced.Set, capacity, true, false, 0, 0
	return s, ok
}

// key names a stored sum, such as "read_bytes+write_bytes@scratch". It is on disk, so its form must stay.
func (s *Source) key(instance string) string {
	var key strings.Builder
	for _, term := range s.Terms {
		if term.subtract {
			key.WriteByte('-')
		} else if key.Len() > 0 {
			key.WriteByte('+')
		}
		key.WriteString(term.Column)
	}
	return key.String() + "@" + instance
}

func (s *Source) keyOfNode() string { return s.key("*" + s.among) }
