package score

import (
	"cmp"
	"context"
	"math"

	"strobe/internal/units"
	"strobe/metric"
	"strobe/score/internal/measure"
)

const (
	msPerSecond    = 1e3
	usPerSecond    = 1e6
	secondsPerHour = 3600
)

func (s *scorer) cpu(ctx context.Context) ([]Resource, error) {
	tracks, err := s.readFirst(ctx, s.nodes, append(s.stepFirst(s.ownCPU()), nodeCPUProbes()...)...)
	if err == nil {
		err = s.zeroUnused(ctx, tracks, nodeCPUProbes()...)
	}
	if err != nil {
		return nil, err
	}
	unbounded := func(t *track, span *metric.Span) bool { return cpuCeiling(t, span) == 0 }
	if err := s.fillCapacities(ctx, tracks, unbounded, cpuCounts()...); err != nil {
		return nil, err
	}
	return []Resource{s.rate(definition{
		name: "cpu", unit: units.CPUs, limit: cpuLimit, ceiling: cpuCeiling,
		noLimit: "the node's number of CPUs is unknown, and no allocation applies",
		noData:  "no CPU data covers the job: it takes two rows of set cpu with user_ms, or of set job with cpu_us",
	}, tracks)}, nil
}

func cpuLimit(t *track, span *metric.Span) float64 {
	if t.mixed(span) {
		return t.Capacity
	}
	return cmp.Or(float64(span.CPUs), t.Capacity)
}

// cpuCeiling bounds the peak: the kernel counts in steps of 10 ms, so a short
// interval can seem to have used more CPUs than there are.
func cpuCeiling(t *track, span *metric.Span) float64 {
	if t.ownIn(span) {
		return cpuLimit(t, span)
	}
	return t.Capacity
}

// nodeCPUProbes are the ways to measure a whole node's busy CPUs, best first.
func nodeCPUProbes() []measure.Probe {
	probes := []measure.Probe{busyOnNode("all"), busyOnNode(""), busyOnEachCPU()}
	for i := range probes {
		probes[i].Traced = true
	}
	return probes
}

func busyCPUs() measure.Probe {
	return measure.Probe{Set: "cpu", Kind: metric.Counter, Divisor: msPerSecond, Terms: []measure.Term{
		{Metric: "user_ms"},
		{Metric: "nice_ms", Optional: true},
		{Metric: "system_ms", Optional: true},
		{Metric: "irq_ms", Optional: true},
		{Metric: "softirq_ms", Optional: true},
	}}
}

// busyOnNode reads a node's total, whose instance is empty in imports that name none.
func busyOnNode(instance string) measure.Probe {
	probe := busyCPUs()
	probe.Instances, probe.Capacity = []string{instance}, "online_cpus"
	return probe
}

func busyOnEachCPU() measure.Probe {
	probe := busyCPUs()
	probe.Match = func(_, instance string) bool {
		_, ok := cpuNumber(instance)
		return ok
	}
	return probe
}

// cpuCounts are the ways to count a node's CPUs, best first.
func cpuCounts() []lookup {
	totals := []string{"all", ""}
	each := busyOnEachCPU()
	each.Terms = each.Terms[:1]
	// Every CPU spends each second in one state or another.
	allStates := busyCPUs()
	allStates.Instances = totals
	allStates.Terms = append(allStates.Terms, measure.Term{Metric: "idle_ms"},
		measure.Term{Metric: "iowait_ms", Optional: true}, measure.Term{Metric: "steal_ms", Optional: true})
	return []lookup{
		reported(measure.Probe{Set: "cpu", Instances: totals, Capacity: "online_cpus"}),
		{each, func(t *measure.Track) float64 { return float64(t.Instances) }},
		{allStates, func(t *measure.Track) float64 {
			if !t.Measured() {
				return 0
			}
			return math.Round(t.Mean())
		}},
	}
}
