package score

import (
	"cmp"
	"context"
	"slices"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
	"strobe/store"
)

func (s *scorer) power(ctx context.Context) ([]Resource, error) {
	tracks, err := s.readPower(ctx)
	if err != nil || !slices.ContainsFunc(tracks, (*measure.Track).Measured) {
		return nil, err
	}
	configured := float64(s.cfg.Power)
	var limits map[string]float64
	if configured == 0 {
		limits, err = s.powerLimits(ctx, tracks)
		if err != nil {
			return nil, err
		}
	}
	r := s.rate(definition{
		Quantity: quantity.Power(),
		limit:    func(t *measure.Track, _ *metric.Span) float64 { return cmp.Or(configured, limits[t.Node]) },
		noLimit:  "no power limit is known: set power under [score]",
	}, tracks)
	r.EnergyJoules = tidy(calc.Sum(calc.Values(tracks, (*measure.Track).Total)))
	return []Resource{r}, nil
}

func (s *scorer) readPower(ctx context.Context) (tracks []*measure.Track, err error) {
	// A query would take no nodes for all.
	if len(s.Nodes) == 0 || !s.MayHave(quantity.Power()) {
		return nil, nil
	}
	rows := store.Query{Nodes: s.Nodes, From: s.Part.Start, To: s.Part.End, Margin: quantity.Margin}
	for batch, err := range quantity.Power().OnGPUs(s.GPUs).Batches(ctx, s.Source, rows, nil) {
		if err != nil {
			return nil, err
		}
		found, err := s.readWidestMeters(ctx, batch.Rows.Nodes, s.Probes(batch.Quantity))
		if err != nil {
			return nil, err
		}
		tracks = append(tracks, found...)
	}
	return tracks, nil
}

// readWidestMeters passes over a controller that measured too little of the job, for a later meter that caught more of its energy.
// Controllers hang and restart while their nodes go on.
func (s *scorer) readWidestMeters(ctx context.Context, nodes []string, probes []measure.Probe) ([]*measure.Track, error) {
	tracks, err := s.ReadFirst(ctx, nodes, probes...)
	if err != nil {
		return nil, err
	}
	isPatchy := func(t *measure.Track) bool {
		var measured, held float64
		for i := range t.Tallies {
			span := &t.Tallies[i].Span
			measured += t.Tallies[i].Seconds
			held += span.To.Sub(span.From).Seconds()
		}
		return measured < s.MinCoverage*held
	}
	if !slices.ContainsFunc(tracks, isPatchy) {
		return tracks, nil
	}
	for _, controller := range quantity.ControllerPower() {
		patchy := nodesWhere(tracks, func(t *measure.Track) bool { return t.Set == controller.Set && isPatchy(t) })
		probes = calc.Filter(probes, func(p measure.Probe) bool { return p.Set != controller.Set })
		if len(patchy) == 0 {
			continue
		}
		others, err := s.ReadFirst(ctx, patchy, probes...)
		if err != nil {
			return nil, err
		}
		byNode := measure.ByNode(others)
		for i, t := range tracks {
			if other := byNode[t.Node]; other != nil && other.Total() > t.Total() {
				tracks[i] = other
			}
		}
	}
	return tracks, nil
}

// powerLimits adds up the limits of what each node's meters measure. It leaves out a node that lacks one of them.
func (s *scorer) powerLimits(ctx context.Context, tracks []*measure.Track) (map[string]float64, error) {
	limits := map[string]float64{}
	for _, set := range append(quantity.NodeMeterSets(), quantity.PackageMeterSet) {
		nodes := nodesWhere(tracks, func(t *measure.Track) bool { return t.Set == set })
		// The lower counts: firmware that means "no cap" sets one of kilowatts.
		for _, column := range []string{"power_limit_uw", "rated_power_uw"} {
			found, err := s.limitsIn(ctx, nodes, set, column)
			if err != nil {
				return nil, err
			}
			for node, watts := range found {
				limits[node] = min(cmp.Or(limits[node], watts), watts)
			}
		}
	}
	unlimited := nodesWhere(tracks, func(t *measure.Track) bool { return t.Set == quantity.PackageMeterSet && limits[t.Node] == 0 })
	for _, m := range quantity.Makes() {
		drawn, err := s.meteredGPUs(ctx, tracks, m.Set)
		if err != nil {
			return nil, err
		}
		nodes := nodesWhere(drawn, (*measure.Track).Measured)
		caps, err := s.limitsIn(ctx, nodes, m.Set, "power_limit_uw")
		if err != nil {
			return nil, err
		}
		for _, node := range nodes {
			limits[node] += caps[node]
			if caps[node] == 0 {
				unlimited = append(unlimited, node)
			}
		}
	}
	for _, node := range unlimited {
		delete(limits, node)
	}
	return limits, nil
}

func (s *scorer) limitsIn(ctx context.Context, nodes []string, set, column string) (map[string]float64, error) {
	if len(nodes) == 0 {
		return nil, nil
	}
	var lookups []measure.Lookup
	for _, source := range quantity.Power().OnGPUs(s.GPUs).Limits(set, column) {
		lookups = append(lookups, measure.Reported(source))
	}
	return s.Capacities(ctx, nodes, lookups...)
}

// meteredGPUs returns the power of the GPUs of one make that have been added to the tracks of power.
func (s *scorer) meteredGPUs(ctx context.Context, power []*measure.Track, set string) ([]*measure.Track, error) {
	nodes := nodesWhere(power, func(t *measure.Track) bool { return !quantity.IsNodeMeter(t.Set) })
	if len(nodes) == 0 || !s.HasSet(set) {
		return nil, nil
	}
	sources := quantity.Power().OnGPUs(s.GPUs).Sources
	source := sources[slices.IndexFunc(sources, func(source quantity.Source) bool { return source.Set == set })]
	return s.Read(ctx, nodes, measure.Probe{Source: source})
}

func nodesWhere(tracks []*measure.Track, holds func(*measure.Track) bool) (nodes []string) {
	for _, t := range tracks {
		if holds(t) {
			nodes = append(nodes, t.Node)
		}
	}
	return nodes
}
