package score

import (
	"context"
	"maps"
	"slices"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

// What a job's energy may lack.
const (
	LacksGPUs  = "gpus"
	LacksCPUs  = "cpus"
	LacksNodes = "nodes"
)

// EnergyBasis says what a job's energy is the total of.
type EnergyBasis struct {
	// EnergyMeters are the sets that the energy was read from.
	EnergyMeters []string `json:"energy_meters,omitempty"`
	// EnergyLacks names the parts of the job that had no meter.
	EnergyLacks []string `json:"energy_lacks,omitempty"`
	// EnergyReason says why the energy is unknown, where there are meters.
	EnergyReason string `json:"energy_reason,omitempty"`
}

// nodeMeters is what is known of the power of one of a job's nodes.
type nodeMeters struct {
	power *measure.Track
	// jobCPU and nodeCPU are for the job's share.
	jobCPU, nodeCPU *measure.Track
	// inPower are the GPUs that power includes, and own the job's, with a track for each make.
	inPower, own []*measure.Track
}

func (s *scorer) totalEnergy(ctx context.Context) error {
	basis := &s.report.EnergyBasis
	nodes, err := s.readMeters(ctx)
	if err != nil || len(nodes) == 0 {
		return err
	}
	var joules float64
	estimated := false
	for _, n := range nodes {
		part, split, reason := s.energyOn(n)
		if reason != "" {
			basis.EnergyReason = "on " + n.power.Node + ", which was shared, " + reason
			return nil
		}
		joules += part
		estimated = estimated || split
	}
	s.describeMeters(basis, nodes)
	s.report.EnergyJoules, s.report.EnergyEstimated = tidy(joules), estimated
	return nil
}

func (s *scorer) wasShared(node string) bool {
	return slices.ContainsFunc(s.Spans[node], func(span metric.Span) bool { return span.Shared })
}

func (s *scorer) readMeters(ctx context.Context) ([]*nodeMeters, error) {
	power := calc.Filter(s.Resource("power").Tracks, (*measure.Track).Measured)
	if len(power) == 0 {
		return nil, nil
	}
	shared := nodesWhere(power, func(t *measure.Track) bool { return s.wasShared(t.Node) })
	busy, err := s.ReadFirst(ctx, shared, s.Probes(quantity.CPU().OfNodes())...)
	if err != nil {
		return nil, err
	}
	ofNode, ofJob := measure.ByNode(busy), measure.ByNode(s.Resource("cpu").Tracks)
	var nodes []*nodeMeters
	byName := map[string]*nodeMeters{}
	for _, t := range power {
		byName[t.Node] = &nodeMeters{power: t, jobCPU: ofJob[t.Node], nodeCPU: ofNode[t.Node]}
		nodes = append(nodes, byName[t.Node])
	}
	for _, m := range quantity.Makes() {
		added, err := s.meteredGPUs(ctx, power, m.Set)
		if err != nil {
			return nil, err
		}
		for _, t := range calc.Filter(added, (*measure.Track).Measured) {
			byName[t.Node].inPower = append(byName[t.Node].inPower, t)
		}
	}
	return nodes, s.readGPUsOfSharedNodes(ctx, shared, byName)
}

// readGPUsOfSharedNodes reads the job's own, and all of them where the node's meter includes every job's.
func (s *scorer) readGPUsOfSharedNodes(ctx context.Context, names []string, nodes map[string]*nodeMeters) error {
	read := func(names []string, sources []quantity.Source, into func(*nodeMeters) *[]*measure.Track) error {
		for _, source := range sources {
			tracks, err := s.Read(ctx, names, measure.Probe{Source: source})
			if err != nil {
				return err
			}
			for _, t := range calc.Filter(tracks, (*measure.Track).Measured) {
				list := into(nodes[t.Node])
				*list = append(*list, t)
			}
		}
		return nil
	}
	inPower := func(n *nodeMeters) *[]*measure.Track { return &n.inPower }
	whole := calc.Filter(names, func(node string) bool { return quantity.IsNodeMeter(nodes[node].power.Set) })
	if err := read(whole, []quantity.Source{quantity.AcceleratorPower()}, inPower); err != nil {
		return err
	}
	rest := calc.Filter(whole, func(node string) bool { return nodes[node].inPower == nil })
	if err := read(rest, quantity.GPUPower().Sources, inPower); err != nil {
		return err
	}
	return read(names, quantity.GPUPower().OnGPUs(s.GPUs).Sources, func(n *nodeMeters) *[]*measure.Track { return &n.own })
}

// energyOn gives a job all that a node drew while it was alone there. Otherwise it gets its own GPUs'
// energy, and a share of what no GPU drew: by CPU time or, where the job's is unknown, by allocation.
func (s *scorer) energyOn(n *nodeMeters) (joules float64, estimated bool, whyUnknown string) {
	for i := range n.power.Tallies {
		tally := &n.power.Tallies[i]
		if !tally.Span.Shared || tally.Samples == 0 {
			joules += tally.Total
			continue
		}
		if reason := s.whyGPUEnergyIsUnknown(n); reason != "" {
			return 0, false, reason
		}
		if quantity.IsGPUSet(n.power.Set) {
			joules += wattsIn(n.own, i) * tally.Seconds
			continue
		}
		share, known := cpuShare(n.jobCPU, n.nodeCPU, i)
		if !known {
			return 0, false, "the job's part of the CPUs is unknown"
		}
		rest := max(0, tally.Total-wattsIn(n.inPower, i)*tally.Seconds)
		joules += share*rest + wattsIn(n.own, i)*tally.Seconds
		estimated = true
	}
	return joules, estimated, ""
}

func (s *scorer) whyGPUEnergyIsUnknown(n *nodeMeters) string {
	node := n.power.Node
	for _, m := range quantity.Makes() {
		if reason := s.GPUs[m.Set].Unknown[node]; reason != "" {
			return reason
		}
		if s.GPUs[m.Set].SplitsBoard(node) {
			return "the job has only one of the two GPUs of a board, whose power is measured as a whole"
		}
	}
	given := gpusGiven(s.Spans[node])
	hasNone := quantity.GivenNoGPUs(s.Run) ||
		slices.ContainsFunc(s.Spans[node], func(span metric.Span) bool { return span.GPUEvidence == metric.GPUsNone })
	if quantity.IsNodeMeter(n.power.Set) && (instancesIn(n.own)+s.meteredWithOthers(node) < given || n.own == nil && n.inPower != nil && !hasNone) {
		return "the node's meter includes all GPUs, and the power of the job's own is not sampled"
	}
	return ""
}

func (s *scorer) describeMeters(basis *EnergyBasis, nodes []*nodeMeters) {
	meters, lacks := map[string]bool{}, map[string]bool{}
	for _, n := range nodes {
		meters[n.power.Set] = true
		if quantity.IsNodeMeter(n.power.Set) {
			continue
		}
		for _, t := range n.inPower {
			meters[t.Set] = true
		}
		if instancesIn(n.inPower)+s.meteredWithOthers(n.power.Node) < s.gpusToMeter(n.power.Node) {
			lacks[LacksGPUs] = true
		}
		if quantity.IsGPUSet(n.power.Set) {
			lacks[LacksCPUs] = true
		}
	}
	if len(nodes) < len(s.Nodes) {
		lacks[LacksNodes] = true
	}
	basis.EnergyMeters, basis.EnergyLacks = slices.Sorted(maps.Keys(meters)), slices.Sorted(maps.Keys(lacks))
}

// gpusToMeter returns how many GPUs a node's energy should include.
func (s *scorer) gpusToMeter(node string) int {
	given, sampled, present := gpusGiven(s.Spans[node]), 0, 0
	if s.wasShared(node) {
		return given
	}
	for _, g := range s.GPUs {
		sampled += len(g.Devices[node])
	}
	for i := range s.Spans[node] {
		present = max(present, s.Spans[node][i].NodeGPUs)
	}
	return max(given, sampled, present)
}

func (s *scorer) meteredWithOthers(node string) (gpus int) {
	for _, g := range s.GPUs {
		gpus += g.MeteredWithOthers(node)
	}
	return gpus
}

func gpusGiven(spans []metric.Span) (count int) {
	for i := range spans {
		count = max(count, spans[i].GPUs, len(spans[i].GPUDevices()))
	}
	return count
}

func instancesIn(tracks []*measure.Track) (count int) {
	for _, t := range tracks {
		count += t.Instances
	}
	return count
}

// wattsIn returns the sum of the tracks' means in a span.
func wattsIn(tracks []*measure.Track, span int) (watts float64) {
	for _, t := range tracks {
		if tally := &t.Tallies[span]; tally.Seconds > 0 {
			watts += tally.Total / tally.Seconds
		}
	}
	return watts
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
