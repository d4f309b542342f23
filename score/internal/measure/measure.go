// Package measure streams a set's rows into tallies of one quantity, for each
// span of a job. It knows about intervals, and nothing of limits or scores.
package measure

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"strobe/metric"
	"strobe/store"
)

// margin reaches the readings that enclose a span, also if the nearest are lost.
const margin = 3

// Source returns rows ordered by day, node, instance and time. It is safe for concurrent use.
type Source interface {
	Sets() []string
	Schema(set string) *metric.Schema
	Scan(ctx context.Context, q store.Query) iter.Seq2[*metric.Series, error]
}

// Probe says how to get a quantity from a set.
type Probe struct {
	Set string
	// Instances and Match narrow the instances, when they are set.
	Instances []string
	Match     func(node, instance string) bool
	// Kind is Counter if the quantity is the rate of the terms, per second.
	Kind  metric.Kind
	Terms []Term
	// Divisor, if set, converts the terms to the quantity's unit.
	Divisor float64
	// Capacity, if set, names the gauge that says how much an instance can take.
	Capacity string
	Combine  Combination
	// Own marks rows that are the job's alone. Outside its spans they belong to
	// another run of the same ID.
	Own bool
	// Traced asks for the tracks' Trace.
	Traced bool
	// Part is nil for a whole run.
	Part *Part

	// windows marks a probe of a reduced set, and peak names its column of maxima.
	windows bool
	peak    string
}

// Term is a column that goes into a quantity.
type Term struct {
	Metric   string
	Subtract bool
	// Optional lets an instance that never has the column do without it.
	Optional bool
	// Mask, if set, makes the term 1 while the column has one of these bits, and otherwise 0.
	Mask uint64
}

// Combination says what becomes of a node's instances.
type Combination int

// The ways to combine instances.
const (
	Sum Combination = iota
	// Mean is for a probe with one term.
	Mean
	Apart
)

// Read measures a probe on some of a job's nodes. It returns a Track for each
// of them that has a reading, or for each instance if they are kept Apart. A node
// whose raw rows measure nothing is read from the set's reductions by node.
func Read(ctx context.Context, src Source, job *metric.Job, nodes []string, probe Probe) ([]*Track, error) {
	each, err := ReadEach(ctx, src, job, nodes, probe)
	if err != nil {
		return nil, err
	}
	return each[0], nil
}

// ReadEach is Read for several probes that share one scan. They must have the
// same Set and Instances.
func ReadEach(ctx context.Context, src Source, job *metric.Job, nodes []string, probes ...Probe) ([][]*Track, error) {
	each, err := readSet(ctx, src, job, nodes, probes...)
	for i := 0; err == nil && i < len(probes); i++ {
		each[i], err = addReduced(ctx, src, job, nodes, &probes[i], each[i])
	}
	return each, err
}

func addReduced(ctx context.Context, src Source, job *metric.Job, nodes []string, probe *Probe, raw []*Track) ([]*Track, error) {
	measured := map[string]bool{}
	for _, t := range raw {
		measured[t.Node] = measured[t.Node] || t.Measured()
	}
	waiting := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return measured[node] })
	tracks, err := readReduced(ctx, src, job, waiting, probe)
	if err != nil {
		return nil, err
	}
	for _, t := range raw {
		if tracks[t.key()] == nil {
			tracks[t.key()] = t
		}
	}
	return slices.SortedFunc(maps.Values(tracks), func(a, b *Track) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Instance, b.Instance))
	}), nil
}

func (p *Probe) fits(schema *metric.Schema) bool {
	if schema == nil {
		return false
	}
	has := func(t Term) bool { return schema.Index(t.Metric) >= 0 }
	return slices.ContainsFunc(p.Terms, has) && !slices.ContainsFunc(p.Terms, func(t Term) bool { return !t.Optional && !has(t) })
}

// columns lists the terms, and then the other columns that are not among them.
func (p *Probe) columns() []string {
	var names []string
	for _, term := range p.Terms {
		names = append(names, term.Metric)
	}
	others := []string{p.Capacity}
	if p.windows {
		others = append(others, p.peak, samplesColumn)
	}
	for _, name := range others {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (p *Probe) convert(value float64) float64 {
	if p.Divisor == 0 {
		return value
	}
	return value / p.Divisor
}
