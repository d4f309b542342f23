package score

import (
	"cmp"
	"context"
	"regexp"

	"strobe/metric"
	"strobe/score/internal/measure"
)

const microPerUnit = 1e6

// raplZone matches the zones that add up to a node: core and uncore lie within
// their package, and psys holds the packages.
var raplZone = regexp.MustCompile(`^package-\d+(-die-\d+)?(/dram)?$`)

func (s *scorer) power(ctx context.Context) ([]Resource, error) {
	energy := measure.Probe{Set: "rapl", Kind: metric.Counter, Terms: terms("energy_uj"), Divisor: microPerUnit}
	total, zones, cray := energy, energy, energy
	total.Instances = []string{"all"}
	zones.Match = raplZone.MatchString
	cray.Set, cray.Instances = "cray_pm", []string{"node"}
	tracks, err := s.readFirst(ctx, total, zones, cray)
	if err != nil {
		return nil, err
	}

	configured := float64(s.cfg.Power)
	total.Capacity, zones.Capacity = "power_limit_uw", "power_limit_uw"
	// Cray's counter is of the whole node, which a limit on its CPUs does not bound.
	needsLimit := func(t *track, _ *metric.Span) bool { return configured == 0 && t.set == energy.Set }
	if err := s.fillCapacities(ctx, tracks, needsLimit, reported(total), reported(zones)); err != nil {
		return nil, err
	}
	resources := s.rateIfMeasured(definition{
		name: "power", unit: unitWatts,
		limit:   func(t *track, _ *metric.Span) float64 { return cmp.Or(configured, t.Capacity) },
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
