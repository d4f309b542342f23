package score

import (
	"context"
	"slices"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

const secondsPerHour = 3600

// isMain reports whether a resource is one of those by which a node counts as used.
func isMain(name, instance string) bool {
	return instance == "" && (name == "cpu" || name == "memory" || name == "gpu")
}

func (s *scorer) totalCoverage() {
	for _, r := range s.report.Resources {
		if best := s.report.CoveragePct; isMain(r.Name, r.Instance) && r.CoveragePct != nil && (best == nil || *r.CoveragePct > *best) {
			s.report.CoveragePct = new(*r.CoveragePct)
		}
	}
}

// totalWaste is unknown unless the job's own use of its CPUs is known.
func (s *scorer) totalWaste(ctx context.Context) error {
	var usedPct float64
	covered := map[string][]float64{}
	for _, r := range s.report.Resources {
		if !isMain(r.Name, r.Instance) {
			continue
		}
		if r.MeanPct == nil || r.Shared {
			if r.Name == "cpu" {
				return nil
			}
			continue
		}
		usedPct = max(usedPct, *r.MeanPct)
		for _, t := range s.Resource(r.Name).Tracks {
			if covered[t.Node] == nil {
				covered[t.Node] = make([]float64, len(t.Tallies))
			}
			for i := range t.Tallies {
				covered[t.Node][i] = max(covered[t.Node][i], t.Tallies[i].Seconds)
			}
		}
	}
	cpus := map[string]float64{}
	for _, t := range s.Resource("cpu").Tracks {
		cpus[t.Node] = t.Capacity
	}
	found, err := s.NodeCPUs(ctx, calc.Filter(s.Nodes, func(node string) bool {
		return cpus[node] == 0 && covered[node] != nil && slices.ContainsFunc(s.Spans[node], func(span metric.Span) bool { return span.CPUs > 0 })
	}))
	if err != nil {
		return err
	}
	var nodeSeconds float64
	for _, node := range s.Nodes {
		for i, seconds := range covered[node] {
			share, known := allocatedShare(&s.Spans[node][i], max(cpus[node], found[node]))
			if !known && seconds > 0 {
				return nil
			}
			nodeSeconds += share * seconds
		}
	}
	s.report.WastedNodeHours = tidy(nodeSeconds / secondsPerHour * max(0, 1-usedPct/100))
	return nil
}

// allocatedShare goes by CPUs. Lacking those, a job that was alone had all of its node.
func allocatedShare(span *metric.Span, nodeCPUs float64) (share float64, known bool) {
	if span.CPUs > 0 && nodeCPUs > 0 {
		return min(1, float64(span.CPUs)/nodeCPUs), true
	}
	return 1, !span.Shared
}

// totalEnergy splits a shared node's by CPU time or, where the job's is unknown, by allocation.
func (s *scorer) totalEnergy(ctx context.Context) error {
	power := s.Resource("power").Tracks
	var shared []string
	for _, t := range power {
		if slices.ContainsFunc(s.Spans[t.Node], func(span metric.Span) bool { return span.Shared }) {
			shared = append(shared, t.Node)
		}
	}
	busy, err := s.ReadFirst(ctx, shared, s.Probes(quantity.CPU().OfNodes())...)
	if err != nil || len(power) == 0 {
		return err
	}
	ofNode, ofJob := measure.ByNode(busy), measure.ByNode(s.Resource("cpu").Tracks)
	var joules float64
	estimated := false
	for _, t := range power {
		for i := range t.Tallies {
			tally, share := &t.Tallies[i], 1.0
			if tally.Span.Shared && tally.Samples > 0 {
				var known bool
				share, known = cpuShare(ofJob[t.Node], ofNode[t.Node], i)
				if !known {
					return nil
				}
				estimated = true
			}
			joules += share * tally.Total
		}
	}
	s.report.EnergyJoules, s.report.EnergyEstimated = tidy(joules), estimated
	return nil
}

// cpuShare returns the job's part of what a node computed in one of its spans.
func cpuShare(job, node *measure.Track, span int) (share float64, known bool) {
	if node == nil {
		return 0, false
	}
	all := &node.Tallies[span]
	if job != nil && !job.Mixed(&all.Span) && job.Tallies[span].Seconds > 0 && all.Total > 0 {
		mean := func(t *measure.Tally) float64 { return t.Total / t.Seconds }
		return min(1, mean(&job.Tallies[span])/mean(all)), true
	}
	return allocatedShare(&all.Span, node.Capacity)
}
