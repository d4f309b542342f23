package plots

import (
	"slices"
	"strconv"
	"strings"

	"strobe/metric"
)

// ownGPUs tells a job's GPUs from the others on its nodes. A node numbers them
// in the order of their addresses, which is the order of a scan.
type ownGPUs struct {
	lists map[string]string
	seen  map[string][]string
}

// newOwnGPUs takes nil for no job, which has them all.
func newOwnGPUs(job *metric.Job) ownGPUs {
	g := ownGPUs{lists: map[string]string{}, seen: map[string][]string{}}
	if job != nil {
		for _, span := range job.Spans {
			g.lists[span.Node] = span.GPUList
		}
	}
	return g
}

func (g ownGPUs) has(s *metric.Series) bool {
	if g.lists[s.Node] == "" {
		return true
	}
	if !slices.Contains(g.seen[s.Node], s.Instance) {
		g.seen[s.Node] = append(g.seen[s.Node], s.Instance)
	}
	number := slices.Index(g.seen[s.Node], s.Instance)
	for part := range strings.SplitSeq(g.lists[s.Node], ",") {
		first, last, isRange := strings.Cut(part, "-")
		if !isRange {
			last = first
		}
		low, lowErr := strconv.Atoi(first)
		high, highErr := strconv.Atoi(last)
		if lowErr != nil || highErr != nil || low <= number && number <= high {
			return true
		}
	}
	return false
}
