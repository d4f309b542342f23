package score

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"strobe/internal/cpulist"
	"strobe/metric"
	"strobe/score/internal/measure"
	"strobe/store"
)

// numberList is of CPUs or GPUs, in order. It is nil if they are unknown.
type numberList []int

func parseNumbers(text string) numberList {
	numbers, _ := cpulist.Parse(text)
	return numbers
}

func (l numberList) contains(n int) bool {
	_, found := slices.BinarySearch(l, n)
	return found
}

// listsByNode returns all that each node's spans list, for the nodes that have a list.
func (s *scorer) listsByNode(text func(*metric.Span) string) map[string]numberList {
	lists := map[string]numberList{}
	for i := range s.job.Spans {
		if list := parseNumbers(text(&s.job.Spans[i])); list != nil {
			node := s.job.Spans[i].Node
			lists[node] = append(lists[node], list...)
			slices.Sort(lists[node])
		}
	}
	return lists
}

func cpuNumber(instance string) (int, bool) {
	digits, ok := strings.CutPrefix(instance, "cpu")
	number, err := strconv.ParseUint(digits, 10, 31)
	return int(number), ok && err == nil
}

// matchOwnCPUs matches the job's CPUs, or all of a node where they are unknown.
func (s *scorer) matchOwnCPUs() func(node, instance string) bool {
	lists := s.listsByNode(func(span *metric.Span) string { return span.CPUList })
	return func(node, instance string) bool {
		number, ok := cpuNumber(instance)
		return ok && (lists[node] == nil || lists[node].contains(number))
	}
}

// nodeCPUs returns how many CPUs the nodes have. Most need only their first rows read.
func (s *scorer) nodeCPUs(ctx context.Context, nodes []string) (map[string]float64, error) {
	atStart, online := *s.job, cpuCounts()[0]
	atStart.End = atStart.Start
	tracks, err := measure.Read(ctx, s.src, &atStart, nodes, online.probe)
	if err != nil {
		return nil, err
	}
	counts := map[string]float64{}
	for _, t := range tracks {
		counts[t.Node] = t.Capacity
	}
	rest, err := s.capacities(ctx, filter(nodes, func(node string) bool { return counts[node] == 0 }), cpuCounts()...)
	maps.Copy(counts, rest)
	return counts, err
}

// threadsPerCore returns 1 for a node that has not said. Set host is stored only
// when it changes, so the search goes back further and further.
func (s *scorer) threadsPerCore(ctx context.Context, nodes []string) (map[string]float64, error) {
	const day = 24 * time.Hour
	threads := map[string]float64{}
	for _, back := range []time.Duration{day, 30 * day, 1000 * day} {
		waiting := filter(nodes, func(node string) bool { return threads[node] == 0 })
		if len(waiting) == 0 || s.src.Schema("host") == nil {
			break
		}
		query := store.Query{
			Set: "host", Metrics: []string{"online_cpus", "physical_cores"}, Nodes: waiting,
			From: max(0, s.job.Start.Add(-back)), To: s.job.End,
		}
		for chunk, err := range s.src.Scan(ctx, query) {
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
