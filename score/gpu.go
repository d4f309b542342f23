package score

import (
	"context"

	"strobe/metric"
	"strobe/score/internal/measure"
)

func (s *scorer) gpu(ctx context.Context) ([]Resource, error) {
	return s.rateGPUs(ctx,
		measure.Probe{Terms: terms("utilization_pct"), Combine: measure.Mean},
		definition{name: "gpu", unit: unitPercent, limit: fixedLimit(100)})
}

func (s *scorer) gpuMemory(ctx context.Context) ([]Resource, error) {
	return s.rateGPUs(ctx,
		measure.Probe{Terms: terms("memory_used_bytes"), Capacity: "memory_total_bytes"},
		definition{name: "gpu_memory", unit: unitBytes, limit: capacityLimit, noLimit: "a GPU does not report its total memory"})
}

// rateGPUs scores AMD's apart on a node with both makes: it may be only the one
// built into the CPU, which would dilute the others.
func (s *scorer) rateGPUs(ctx context.Context, probe measure.Probe, def definition) ([]Resource, error) {
	probe.Kind = metric.Gauge
	nvidia, amd := probe, probe
	nvidia.Set, amd.Set = "nvidia_gpu", "amd_gpu"
	tracks, err := s.readFirst(ctx, s.nodes, nvidia, amd)
	if err != nil {
		return nil, err
	}
	var withNvidia []string
	for _, t := range tracks {
		if t.set == nvidia.Set {
			withNvidia = append(withNvidia, t.Node)
		}
	}
	others, err := s.readFirst(ctx, withNvidia, amd)
	if err != nil {
		return nil, err
	}
	resources := s.rateIfMeasured(def, tracks)
	def.instance = "amd"
	return append(resources, s.rateIfMeasured(def, others)...), nil
}
