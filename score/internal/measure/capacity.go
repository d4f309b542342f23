package measure

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"strobe/quantity"
	"strobe/score/internal/calc"
)

// Lookup is a way to learn a node's capacity.
type Lookup struct {
	source   quantity.Source
	capacity func(*Track) float64
}

// Reported takes the capacity from a source's Capacity column, in the source's unit.
func Reported(source quantity.Source) Lookup {
	return Lookup{source, func(t *Track) float64 { return t.Capacity / cmp.Or(source.Divisor, 1) }}
}

// CPUCounts are the ways to count a node's CPUs, best first. The list must not be changed.
func CPUCounts() []Lookup { return cpuCounts() }

var cpuCounts = sync.OnceValue(newCPUCounts)

func newCPUCounts() []Lookup {
	each := quantity.EachCPU()
	each.Terms = each.Terms[:1]
	return []Lookup{
		Reported(quantity.OnlineCPUs()),
		{each, func(t *Track) float64 { return float64(t.Instances) }},
		{quantity.AllCPUTime(), func(t *Track) float64 {
			if !t.Measured() {
				return 0
			}
			return math.Round(t.Mean())
		}},
	}
}

// Capacities asks the lookups in turn, and leaves out the nodes that none knows.
func (j *Job) Capacities(ctx context.Context, nodes []string, lookups ...Lookup) (map[string]float64, error) {
	found := map[string]float64{}
	for _, l := range lookups {
		tracks, err := j.Read(ctx, calc.Filter(nodes, func(node string) bool { return found[node] == 0 }), Probe{Source: l.source})
		if err != nil {
			return nil, err
		}
		for _, t := range tracks {
			if capacity := l.capacity(t); capacity > 0 {
				found[t.Node] = capacity
			}
		}
	}
	return found, nil
}

// FillCapacities looks up the capacity of the tracks that lack one, and whose limit is unknown without it.
func (j *Job) FillCapacities(ctx context.Context, tracks []*Track, limit Limit, lookups ...Lookup) error {
	var nodes []string
	for _, t := range tracks {
		if t.Capacity == 0 && slices.ContainsFunc(t.Tallies, func(tally Tally) bool { return limit(t, &tally.Span) == 0 }) {
			nodes = append(nodes, t.Node)
		}
	}
	found, err := j.Capacities(ctx, nodes, lookups...)
	for _, t := range tracks {
		t.Capacity = cmp.Or(t.Capacity, found[t.Node])
	}
	return err
}

// NodeCPUs returns how many CPUs the nodes have, where that is known.
func (j *Job) NodeCPUs(ctx context.Context, nodes []string) (map[string]float64, error) {
	unasked := calc.Filter(nodes, func(node string) bool {
		_, asked := j.nodeCPUs[node]
		return !asked
	})
	found, err := j.countCPUs(ctx, unasked)
	if err != nil {
		return nil, err
	}
	for _, node := range unasked {
		j.nodeCPUs[node] = found[node]
	}
	counts := map[string]float64{}
	for _, node := range nodes {
		if count := j.nodeCPUs[node]; count > 0 {
			counts[node] = count
		}
	}
	return counts, nil
}

// countCPUs reads only the first rows of most nodes.
func (j *Job) countCPUs(ctx context.Context, nodes []string) (map[string]float64, error) {
	if len(nodes) == 0 || j.NoRows {
		return nil, nil
	}
	lookups := cpuCounts()
	atStart := *j
	atStart.Part = new(*j.Part)
	atStart.Part.End = j.Part.Start
	counts, err := atStart.Capacities(ctx, nodes, lookups[0])
	if err != nil {
		return nil, err
	}
	rest, err := j.Capacities(ctx, calc.Filter(nodes, func(node string) bool { return counts[node] == 0 }), lookups...)
	maps.Copy(counts, rest)
	return counts, err
}
