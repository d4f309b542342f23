package score

import (
	"cmp"
	"context"
	"slices"

	"strobe/internal/units"
	"strobe/metric"
	"strobe/score/internal/measure"
)

const memTotal = "mem_total_bytes"

func (s *scorer) memory(ctx context.Context) ([]Resource, error) {
	own := s.stepFirst(s.ownMemory())
	tracks, err := s.readFirst(ctx, s.nodes, own...)
	if err != nil {
		return nil, err
	}
	tracks = slices.DeleteFunc(tracks, func(t *track) bool { return !t.Measured() })
	measured := map[string]bool{}
	for _, t := range tracks {
		measured[t.Node] = true
	}
	others := slices.DeleteFunc(slices.Clone(s.nodes), func(node string) bool { return measured[node] })
	// A job that is tracked by itself may be a small part of its node, whose
	// memory must not pass for the job's.
	anyName := s.ownMemory()[0]
	anyName.Instances = s.names()
	tracked, err := measure.Reporting(ctx, s.src, s.job, others, anyName)
	if err != nil {
		return nil, err
	}
	// Kernels before 3.14 do not estimate what is available.
	ofNode := []measure.Probe{memoryLess("mem_available_bytes"), memoryLess("mem_free_bytes", "buffers_bytes", "cached_bytes")}
	wholeNodes, err := s.readFirst(ctx, slices.DeleteFunc(others, func(node string) bool { return tracked[node] }), ofNode...)
	if err != nil {
		return nil, err
	}
	tracks = append(tracks, wholeNodes...)
	slices.SortFunc(tracks, func(a, b *track) int { return cmp.Compare(a.Node, b.Node) })
	if err := s.zeroUnused(ctx, tracks, ofNode...); err != nil {
		return nil, err
	}
	unlimited := func(t *track, span *metric.Span) bool { return memoryLimit(t, span) == 0 }
	if err := s.fillCapacities(ctx, tracks, unlimited, reported(measure.Probe{Set: "meminfo", Capacity: memTotal})); err != nil {
		return nil, err
	}
	def := definition{
		name: "memory", unit: units.Bytes, limit: memoryLimit,
		noLimit: "neither the allocation nor the node's physical memory is known",
		noData: "no memory data covers the job: it takes a row of set meminfo with mem_total_bytes and " +
			"mem_available_bytes, or of set job with memory_bytes",
	}
	if len(tracked) > 0 {
		def.noData = "the job's own rows, in set job, have no memory_bytes, and a whole node's memory is not the job's"
	}
	return []Resource{s.rate(def, tracks)}, nil
}

// memoryLimit holds a whole node against its physical memory, since its use
// includes the system's, which no allocation bounds.
func memoryLimit(t *track, span *metric.Span) float64 {
	if t.ownIn(span) {
		return cmp.Or(float64(span.MemoryBytes), t.Capacity)
	}
	return t.Capacity
}

func memoryLess(unused ...string) measure.Probe {
	probe := measure.Probe{Set: "meminfo", Kind: metric.Gauge, Terms: terms(memTotal), Capacity: memTotal}
	for _, column := range unused {
		probe.Terms = append(probe.Terms, measure.Term{Metric: column, Subtract: true})
	}
	return probe
}

func (s *scorer) memoryBandwidth(ctx context.Context) ([]Resource, error) {
	const name = "memory_bandwidth"
	tracks, err := s.readFirst(ctx, s.nodes,
		measure.Probe{Set: name, Kind: metric.Counter, Terms: terms("total_bytes")},
		measure.Probe{Set: name, Kind: metric.Counter, Terms: terms("read_bytes", "write_bytes")})
	if err != nil {
		return nil, err
	}
	return s.rateIfMeasured(definition{
		name: name, unit: units.BytesPerSecond, limit: fixedLimit(float64(s.cfg.MemoryBandwidth)),
		noLimit: "a node's peak is unknown: set memory_bandwidth under [score]",
	}, tracks), nil
}
