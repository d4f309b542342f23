package score

import (
	"context"
	"slices"

	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/score/internal/measure"
)

// names returns those under which a node may know the job.
func (s *scorer) names() []string { return append([]string{s.job.ID}, s.job.Aliases...) }

// ownProbes read the job's process tree or cgroup, under each of its names.
func (s *scorer) ownProbes(kind metric.Kind, divisor float64, columns ...string) []measure.Probe {
	var probes []measure.Probe
	for _, name := range s.names() {
		probes = append(probes, measure.Probe{
			Set: jobset.Jobs.Set, Instances: []string{name}, Kind: kind, Terms: terms(columns...), Divisor: divisor, Own: true,
		})
	}
	return probes
}

// stepFirst puts the step's own rows, if a step is scored, before the job's.
func (s *scorer) stepFirst(ofJob []measure.Probe) []measure.Probe {
	if s.part.Step == "" {
		return ofJob
	}
	ofStep := slices.Clone(ofJob)
	for i := range ofStep {
		ofStep[i].Set, ofStep[i].Instances = jobset.Steps.Set, []string{ofStep[i].Instances[0] + "." + s.part.Step}
	}
	return append(ofStep, ofJob...)
}

func (s *scorer) ownCPU() []measure.Probe {
	probes := s.ownProbes(metric.Counter, usPerSecond, "cpu_us")
	for i := range probes {
		probes[i].Traced = true
	}
	return probes
}

func (s *scorer) ownMemory() []measure.Probe { return s.ownProbes(metric.Gauge, 1, "memory_bytes") }

// readOwnAhead reads in one scan all that is wanted of every node's rows under the job's ID.
func (s *scorer) readOwnAhead(ctx context.Context) error {
	return s.readAhead(ctx, s.ownCPU()[0], s.ownMemory()[0], s.oomKills()[0], s.oomKillsSoFar()[0], s.memoryStalls()[0], s.diskBytes()[0])
}
