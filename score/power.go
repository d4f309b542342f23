package score

import (
	"cmp"
	"context"
	"regexp"

	"strobe/internal/units"
	"strobe/metric"
	"strobe/score/internal/measure"
)

const microPerUnit = 1e6

// raplZone matches the zones that add up to a node: core and uncore lie within
// their package, and psys holds the packages.
var raplZone = regexp.MustCompile(`^package-\d+(-die-\d+)?(/dram)?(\.\d+)?$`)

func (s *scorer) power(ctx context.Context) ([]Resource, error) {
	energy := measure.Probe{Set: "rapl", Kind: metric.Counter, Terms: terms("energy_uj"), Divisor: microPerUnit}
	total, zones, cray := energy, energy, energy
	total.Instances = []string{"all"}
	zones.Match = func(_, zone string) bool { return raplZone.MatchString(zone) }
	cray.Set, cray.Instances = "cray_pm", []string{"node"}
	tracks, err := s.readFirst(ctx, s.nodes, total, zones, cray)
	if err != nil {
		return nil, err
	}

	configured := float64(s.cfg.Power)
	var unlimited []string
	for _, t := range tracks {
		// Cray's counter is of the whole node, which a limit on its CPUs does not bound.
		if configured == 0 && t.set == energy.Set {
			unlimited = append(unlimited, t.Node)
		}
	}
	limits, err := s.raplLimits(ctx, unlimited, total, zones)
	if err != nil {
		return nil, err
	}
	resources := s.rateIfMeasured(definition{
		name: "power", unit: units.Watts,
		limit:   func(t *track, _ *metric.Span) float64 { return cmp.Or(configured, limits[t.Node]) },
		noLimit: "no RAPL limit is known: set power under [score]",
	}, tracks)
	if len(resources) > 0 {
		var joules float64
		for _, t := range tracks {
			joules += t.Total()
		}
		resources[0].EnergyJoules = tidy(joules)
	}
	return resources, nil
}

// raplLimits takes the lower of each node's cap and its rating: firmware that
// means "no cap" sets one of kilowatts.
func (s *scorer) raplLimits(ctx context.Context, nodes []string, total, zones measure.Probe) (map[string]float64, error) {
	limits := map[string]float64{}
	for _, column := range []string{"power_limit_uw", "rated_power_uw"} {
		total.Capacity, zones.Capacity = column, column
		found, err := s.capacities(ctx, nodes, reported(total), reported(zones))
		if err != nil {
			return nil, err
		}
		for node, watts := range found {
			limits[node] = min(cmp.Or(limits[node], watts), watts)
		}
	}
	return limits, nil
}
