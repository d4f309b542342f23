package measure

import (
	"context"
	"fmt"
	"math"
	"time"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/store"
)

// processors is what a node has.
type processors struct{ cpus, cores int }

// FindCores learns which nodes have several threads on a core. Set host is stored
// only when it changes, so the search goes back further and further.
func (j *Job) FindCores(ctx context.Context) error {
	const day = 24 * time.Hour
	j.processors = map[string]processors{}
	if host := j.Source.Schema(metric.HostSet); host == nil || host.Index("physical_cores") < 0 {
		return nil
	}
	for _, back := range []time.Duration{day, 30 * day, 1000 * day} {
		waiting := calc.Filter(j.Nodes, func(node string) bool { return j.processors[node].cores == 0 })
		if len(waiting) == 0 {
			break
		}
		query := store.Query{
			Set: metric.HostSet, Metrics: []string{"online_cpus", "physical_cores"}, Nodes: waiting,
			From: max(0, j.Part.Start.Add(-back)), To: j.Part.End,
		}
		for chunk, err := range j.Source.Scan(ctx, query) {
			if err != nil {
				return fmt.Errorf("reading set %s: %w", query.Set, err)
			}
			for row := range chunk.Len() {
				cpus, _ := chunk.Value(row, 0).Float()
				if cores, _ := chunk.Value(row, 1).Float(); cores >= 1 && cpus >= 1 {
					j.processors[chunk.Node] = processors{int(cpus), int(cores)}
				}
			}
		}
	}
	return nil
}

// Cores returns on how many physical cores the CPUs of a span lie. It returns 0
// unless the node is known to have more CPUs than cores. A job's CPU time does not say
// where it ran, so ranks that crowd onto some of these cores count as if spread over all.
func (j *Job) Cores(span *metric.Span) float64 {
	node := j.processors[span.Node]
	switch {
	case node.cpus <= node.cores:
		return 0
	case span.CPUs == 0 || span.CPUs >= node.cpus:
		return float64(node.cores)
	}
	job := &metric.Job{Spans: []metric.Span{*span}}
	listed := quantity.NumbersByNode(job, func(s *metric.Span) string { return s.CPUList })[span.Node]
	if len(listed) != span.CPUs {
		// A scheduler fills one core before it begins the next.
		return math.Ceil(float64(span.CPUs) * float64(node.cores) / float64(node.cpus))
	}
	// Linux numbers a core's threads either side by side or a node's cores apart. The one that gives fewer cores is taken.
	adjacent, apart := map[int]bool{}, map[int]bool{}
	for _, cpu := range listed {
		adjacent[cpu*node.cores/node.cpus] = true
		apart[cpu%node.cores] = true
	}
	return float64(min(len(adjacent), len(apart)))
}
