package score

import (
	"cmp"
	"context"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

func (s *scorer) power(ctx context.Context) ([]Resource, error) {
	tracks, err := s.ReadFirst(ctx, s.Nodes, s.Probes(quantity.Power())...)
	if err != nil {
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
	resources := s.rateIfMeasured(definition{
		Quantity: quantity.Power(),
		limit:    func(t *measure.Track, _ *metric.Span) float64 { return cmp.Or(configured, limits[t.Node]) },
		noLimit:  "no RAPL limit is known: set power under [score]",
	}, tracks)
	if len(resources) > 0 {
		resources[0].EnergyJoules = tidy(calc.Sum(calc.Values(tracks, (*measure.Track).Total)))
	}
	return resources, nil
}

// powerLimits takes the lower of each node's cap and its rating: firmware that
// means "no cap" sets one of kilowatts.
func (s *scorer) powerLimits(ctx context.Context, tracks []*measure.Track) (map[string]float64, error) {
	limits := map[string]float64{}
	for _, limit := range quantity.PowerLimits() {
		var lookups []measure.Lookup
		for _, source := range limit.Sources {
			lookups = append(lookups, measure.Reported(source))
		}
		// Another set's counter may be of the whole node, which a limit on its CPUs does not bound.
		var nodes []string
		for _, t := range tracks {
			if t.Set == limit.Sources[0].Set {
				nodes = append(nodes, t.Node)
			}
		}
		found, err := s.Capacities(ctx, nodes, lookups...)
		if err != nil {
			return nil, err
		}
		for node, watts := range found {
			limits[node] = min(cmp.Or(limits[node], watts), watts)
		}
	}
	return limits, nil
}
