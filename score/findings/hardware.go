package findings

import (
	"context"
	"fmt"
	"slices"
	"time"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/store"
)

// matchOwnCPUs matches the job's CPUs, or all of a node where they are unknown.
func (s *examiner) matchOwnCPUs() func(node, instance string) bool {
	lists := quantity.NumbersByNode(s.Part, func(span *metric.Span) string { return span.CPUList })
	return func(node, instance string) bool {
		number, ok := quantity.CPUNumber(instance)
		return ok && (lists[node] == nil || slices.Contains(lists[node], number))
	}
}

// threadsPerCore returns 1 for a node that has not said. Set host is stored only
// when it changes, so the search goes back further and further.
func (s *examiner) threadsPerCore(ctx context.Context, nodes []string) (map[string]float64, error) {
	const day = 24 * time.Hour
	threads := map[string]float64{}
	for _, back := range []time.Duration{day, 30 * day, 1000 * day} {
		waiting := calc.Filter(nodes, func(node string) bool { return threads[node] == 0 })
		if len(waiting) == 0 || s.Source.Schema(metric.HostSet) == nil {
			break
		}
		query := store.Query{
			Set: metric.HostSet, Metrics: []string{"online_cpus", "physical_cores"}, Nodes: waiting,
			From: max(0, s.Part.Start.Add(-back)), To: s.Part.End,
		}
		for chunk, err := range s.Source.Scan(ctx, query) {
			if err != nil {
				return nil, fmt.Errorf("reading set host: %w", err)
			}
			for row := range chunk.Len() {
				cpus, _ := chunk.Value(row, 0).Float()
				if cores, _ := chunk.Value(row, 1).Float(); cores > 0 && cpus > 0 {
					threads[chunk.Node] = cpus / cores
				}
			}
		}
	}
	for _, node := range nodes {
		threads[node] = max(1, threads[node])
	}
	return threads, nil
}
