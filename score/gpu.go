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

// rateGPUs prefers NVIDIA's on a node with both makes, where AMD's is as a rule
// the one built into the CPU.
func (s *scorer) rateGPUs(ctx context.Context, probe measure.Probe, def definition) ([]Resource, error) {
	probe.Kind = metric.Gauge
	nvidia, amd := probe, probe
	nvidia.Set, amd.Set = "nvidia_gpu", "amd_gpu"
	tracks, err := s.readFirst(ctx, nvidia, amd)
	if err != nil {
		return nil, err
	}
	return s.rateIfMeasured(def, tracks), nil
}
