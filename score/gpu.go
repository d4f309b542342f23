package score

import (
	"context"
	"maps"
	"slices"

	"strobe/internal/units"
	"strobe/metric"
	"strobe/score/internal/measure"
)

const (
	nvidiaSet = "nvidia_gpu"
	amdSet    = "amd_gpu"
)

// gpuSet is the GPUs of one make.
type gpuSet struct {
	name string
	// lists has the job's GPUs, by their numbers, on the nodes where they are known.
	lists map[string]numberList
	// devices has all GPUs of the nodes with an allocation. They are numbered in
	// the order of their PCI addresses.
	devices map[string][]string
}

func (g *gpuSet) isOwn(node, instance string) bool {
	return g.lists[node] == nil || g.lists[node].contains(slices.Index(g.devices[node], instance))
}

func (g *gpuSet) probe(column string, combine measure.Combination) measure.Probe {
	return measure.Probe{Set: g.name, Kind: metric.Gauge, Terms: terms(column), Combine: combine, Match: g.isOwn}
}

func (g *gpuSet) utilization() measure.Probe { return g.probe("utilization_pct", measure.Mean) }

func (g *gpuSet) utilizationOfEach() measure.Probe { return g.probe("utilization_pct", measure.Apart) }

func (g *gpuSet) memory() measure.Probe {
	probe := g.probe("memory_used_bytes", measure.Sum)
	probe.Capacity = "memory_total_bytes"
	return probe
}

// slowdown is the share of time that heat or a power brake held the GPUs back. A
// power cap is the usual state of a busy GPU, and is left out.
func (g *gpuSet) slowdown() measure.Probe {
	probe := g.probe("throttle_reasons_mask", measure.Mean)
	probe.Terms[0].Mask = 8 | 32 | 64 | 128
	return probe
}

// markOwn notes which tracks are of the job's own GPUs, also on a shared node.
func (g *gpuSet) markOwn(tracks []*track) []*track {
	for _, t := range tracks {
		t.own = g.lists[t.Node] != nil
	}
	return tracks
}

func (s *scorer) findGPUs(ctx context.Context) error {
	lists := s.listsByNode(func(span *metric.Span) string { return span.GPUList })
	allocated := filter(s.nodes, func(node string) bool {
		return lists[node] != nil || slices.ContainsFunc(s.spans[node], func(span metric.Span) bool { return span.GPUs > 0 })
	})
	s.nvidia, s.amd = &gpuSet{name: nvidiaSet, lists: lists}, &gpuSet{name: amdSet, lists: maps.Clone(lists)}
	for _, g := range []*gpuSet{s.nvidia, s.amd} {
		var err error
		if len(allocated) > 0 {
			if g.devices, err = measure.Instances(ctx, s.src, g.name, allocated, s.job.Start, s.job.End); err != nil {
				return err
			}
		}
		// On a node with both makes, the numbers are NVIDIA's.
		if g == s.amd {
			maps.DeleteFunc(g.lists, func(node string, _ numberList) bool { return len(s.nvidia.devices[node]) > 0 })
		}
		if err := s.readAhead(ctx, g.utilization(), g.utilizationOfEach(), g.memory(), g.slowdown()); err != nil {
			return err
		}
	}
	return nil
}

func (s *scorer) gpu(ctx context.Context) ([]Resource, error) {
	if err := s.findGPUs(ctx); err != nil {
		return nil, err
	}
	return s.rateGPUs(ctx, (*gpuSet).utilization, definition{name: "gpu", unit: units.Percent, limit: fixedLimit(100)})
}

func (s *scorer) gpuMemory(ctx context.Context) ([]Resource, error) {
	return s.rateGPUs(ctx, (*gpuSet).memory,
		definition{name: "gpu_memory", unit: units.Bytes, limit: capacityLimit, noLimit: "a GPU does not report its total memory"})
}

// rateGPUs scores AMD's apart on a node with both makes: it may be only the one
// built into the CPU, which would dilute the others.
func (s *scorer) rateGPUs(ctx context.Context, probe func(*gpuSet) measure.Probe, def definition) ([]Resource, error) {
	tracks, err := s.readFirst(ctx, s.nodes, probe(s.nvidia), probe(s.amd))
	if err != nil {
		return nil, err
	}
	var withNvidia []string
	for _, t := range s.nvidia.markOwn(tracks) {
		if t.set == nvidiaSet {
			withNvidia = append(withNvidia, t.Node)
		}
	}
	others, err := s.readFirst(ctx, withNvidia, probe(s.amd))
	if err != nil {
		return nil, err
	}
	resources := s.rateIfMeasured(def, tracks)
	def.instance = "amd"
	return append(resources, s.rateIfMeasured(def, others)...), nil
}
