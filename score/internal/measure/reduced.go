package measure

import (
	"cmp"
	"context"
	"slices"

	"strobe/metric"
)

const (
	byNode        = "node"
	samplesColumn = "samples"
)

// reductionsOf returns the schemas of the sets that are reduced from one.
func reductionsOf(src Source, set string) []*metric.Schema {
	var schemas []*metric.Schema
	for _, name := range src.Sets() {
		if schema := src.Schema(name); schema != nil && schema.Reduces.Set == set {
			schemas = append(schemas, schema)
		}
	}
	return schemas
}

// over returns the probe that gets p's quantity from a reduction of its set, if
// that can give it. A window's mean, of a level or of a rate, is a level that
// held throughout the window.
func (p *Probe) over(reduced *metric.Schema) (Probe, bool) {
	firstOf := func(name string, ops ...string) string {
		for _, op := range ops {
			if column := name + "_" + op; name != "" && reduced.Index(column) >= 0 {
				return column
			}
		}
		return ""
	}
	q := *p
	q.Set, q.Kind, q.windows, q.Terms = reduced.Set, metric.Gauge, true, slices.Clone(p.Terms)
	q.Capacity = firstOf(p.Capacity, "max", "mean", "last")
	for i, term := range p.Terms {
		q.Terms[i].Metric = firstOf(term.Metric, "mean")
		if term.Metric == p.Capacity {
			q.Terms[i].Metric = cmp.Or(q.Terms[i].Metric, q.Capacity)
		}
	}
	// The maxima of several terms need not have come at the same time.
	if len(p.Terms) == 1 {
		q.peak = firstOf(p.Terms[0].Metric, "max")
	}
	// An optional term too must be there: the node had it, and the rule left it out.
	// A mean of bits says nothing.
	whole := len(q.Terms) > 0 && !slices.ContainsFunc(q.Terms, func(t Term) bool { return t.Metric == "" || t.Mask != 0 })
	return q, whole && reduced.Reduces.By == byNode
}

// readReduced gives each node, or instance, the best of the reductions that measure it.
func readReduced(ctx context.Context, src Source, job *metric.Job, nodes []string, probe *Probe) (map[trackKey]*Track, error) {
	best := map[trackKey]*Track{}
	for _, schema := range reductionsOf(src, probe.Set) {
		reduced, ok := probe.over(schema)
		if !ok {
			continue
		}
		each, err := readSet(ctx, src, job, nodes, reduced)
		if err != nil {
			return nil, err
		}
		for _, t := range each[0] {
			if other := best[t.key()]; t.Measured() && (other == nil || t.betterThan(other)) {
				best[t.key()] = t
			}
		}
	}
	return best, nil
}

// betterThan puts a whole sum before a fine one, since a rule may select instances.
func (t *Track) betterThan(other *Track) bool {
	return cmp.Or(
		cmp.Compare(other.Instances, t.Instances),
		cmp.Compare(t.Resolution(), other.Resolution()),
		cmp.Compare(other.peak(), t.peak()),
		cmp.Compare(other.Capacity, t.Capacity),
	) < 0
}
