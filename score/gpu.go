package score

import (
	"cmp"
	"context"
	"slices"

	"strobe/metric"
	"strobe/metric/gpuset"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

func (s *scorer) gpu(ctx context.Context) ([]Resource, error) {
	if !s.mayHaveGPUs() {
		return nil, nil
	}
	resources, err := s.rateGPUs(ctx, definition{Quantity: quantity.GPU(), limit: measure.Fixed(100)})
	for i := 0; err == nil && i < len(resources); i++ {
		switch r := &resources[i]; {
		case r.ActivityPct == nil:
		case r.Instance == "":
			r.Measure, err = s.gpuMeasure(ctx)
			s.MixedGPUMeasures = r.Measure == MeasureMixed
		default:
			r.Measure = MeasureUtilization
		}
	}
	return resources, err
}

// What resource gpu goes by.
const (
	MeasureSMActivity  = "sm_activity"
	MeasureUtilization = "utilization"
	// MeasureMixed is SM activity for some GPUs or some of the time, and utilisation for the rest.
	MeasureMixed = "mixed"
)

// gpuMeasure compares the samples that were scored with those that have an SM activity.
func (s *scorer) gpuMeasure(ctx context.Context) (string, error) {
	scored := s.Resource("gpu").Tracks
	whole := nodesWhere(scored, func(t *measure.Track) bool { return t.Set == gpuset.Nvidia })
	all, err := s.Read(ctx, whole, measure.Apart(s.Probes(quantity.GPU())[0].Source))
	if err != nil {
		return "", err
	}
	active, err := s.Read(ctx, whole, measure.Apart(s.Probes(quantity.SMActivity())[0].Source))
	bySM := samplesIn(active)
	byUtilization := samplesIn(all) - bySM
	for _, t := range scored {
		switch t.Set {
		case gpuset.Nvidia:
		case gpuset.Slices.Set:
			bySM += samplesIn([]*measure.Track{t})
		default:
			byUtilization += samplesIn([]*measure.Track{t})
		}
	}
	switch {
	case bySM == 0:
		return MeasureUtilization, err
	case byUtilization <= 0:
		return MeasureSMActivity, err
	}
	return MeasureMixed, err
}

func samplesIn(tracks []*measure.Track) (samples int) {
	for _, t := range tracks {
		for i := range t.Tallies {
			samples += t.Tallies[i].Samples
		}
	}
	return samples
}

// mayHaveGPUs reports whether the store has any set of GPUs.
func (s *scorer) mayHaveGPUs() bool {
	return s.HasSet(gpuset.Slices.Set) || s.HasSet(gpuset.Jobs.Set) ||
		slices.ContainsFunc(quantity.Makes(), func(m quantity.Make) bool { return s.HasSet(m.Set) })
}

// readGPUsAhead reads in one scan of each make's set all that most jobs need of it.
func (s *scorer) readGPUsAhead(ctx context.Context) error {
	if !s.mayHaveGPUs() {
		return nil
	}
	use, inUse := s.Probes(quantity.GPU()), s.Probes(quantity.GPUInUse())
	memory, slowdown := s.Probes(quantity.GPUMemory()), s.Probes(quantity.GPUSlowdown())
	for i, m := range quantity.Makes() {
		if len(quantity.SetsByNode(s.Source, m.Set)) == 0 {
			continue
		}
		probes := []measure.Probe{use[i], inUse[i], measure.Apart(inUse[i].Source), memory[i], slowdown[i]}
		if m.Set == gpuset.Nvidia {
			probes = append(probes, measure.Apart(use[i].Source), measure.Apart(s.Probes(quantity.SMActivity())[0].Source))
		}
		if err := s.ReadAhead(ctx, probes...); err != nil {
			return err
		}
	}
	return nil
}

func (s *scorer) gpuMemory(ctx context.Context) ([]Resource, error) {
	if !s.mayHaveGPUs() {
		return nil, nil
	}
	// Where the job's memory is that of its processes, its limit is all that their devices have.
	nodes := calc.Filter(s.Nodes, func(node string) bool { return len(s.GPUs[gpuset.Jobs.Set].Numbers[node]) > 0 })
	totals := map[string]float64{}
	for _, source := range quantity.MemoryOfUsedGPUs(s.GPUs) {
		found, err := s.Capacities(ctx, nodes, measure.Reported(source))
		if err != nil {
			return nil, err
		}
		for node, bytes := range found {
			totals[node] += bytes
		}
	}
	return s.rateGPUs(ctx, definition{
		Quantity: quantity.GPUMemory(), noLimit: "a GPU does not report its total memory",
		limit: func(t *measure.Track, _ *metric.Span) float64 { return cmp.Or(t.Capacity, totals[t.Node]) },
	})
}

// whyGPUsAreUnknown gives the reason of the first of the nodes that has one.
func (s *scorer) whyGPUsAreUnknown(nodes []string) string {
	for _, node := range nodes {
		if reason := quantity.UnknownGPUs(s.GPUs, node); reason != "" {
			return "on " + node + ", " + reason
		}
	}
	return ""
}

// rateGPUs scores a node's second make apart: it may be only the GPU that is
// built into the CPU, which would dilute the others.
func (s *scorer) rateGPUs(ctx context.Context, def definition) ([]Resource, error) {
	probes := s.Probes(def.Quantity)
	stored := calc.Filter(probes, func(p measure.Probe) bool { return len(quantity.SetsByNode(s.Source, p.Set)) > 0 })
	tracks, err := s.ReadFirst(ctx, s.Nodes, stored...)
	if err != nil {
		return nil, err
	}
	resources := s.rateIfMeasured(def, tracks)
	if reason := s.whyGPUsAreUnknown(s.Nodes); resources == nil && reason != "" {
		def.noData = reason
		return []Resource{s.rate(def, nil)}, nil
	}
	// withEarlier are the nodes that have been scored by an earlier make.
	var withEarlier []string
	for i, m := range quantity.Makes() {
		others, err := s.Read(ctx, withEarlier, probes[i])
		if err != nil {
			return nil, err
		}
		def.instance = m.Name
		resources = append(resources, s.rateIfMeasured(def, others)...)
		for _, t := range tracks {
			if t.Set == m.Set {
				withEarlier = append(withEarlier, t.Node)
			}
		}
		slices.Sort(withEarlier)
	}
	return resources, nil
}
