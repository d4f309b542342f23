package score

import (
	"context"
	"maps"
	"slices"

	"strobe/internal/units"
	"strobe/metric"
	"strobe/score/internal/measure"
)

type port struct{ node, name string }

// fabric is a set of ports, whose stateColumn is at least stateUp while they have a link.
type fabric struct {
	set, stateColumn string
	stateUp          float64
	// errorColumns count damaged data, and outageColumns the times that the link was lost.
	errorColumns, outageColumns []string
}

func fabrics() []fabric {
	return []fabric{
		{"infiniband", "state", 4, []string{"symbol_errors", "rx_errors", "link_integrity_errors"}, []string{"link_down_events", "link_recovery_events"}},
		{"slingshot", "link_up", 1, []string{"hw_hni_pcs_uncorrected_cw_count"}, nil},
	}
}

func (f *fabric) traffic(direction string) measure.Probe {
	return measure.Probe{
		Set: f.set, Kind: metric.Counter, Terms: terms(direction + "_bytes"), Capacity: "link_rate_bytes_per_second", Combine: measure.Apart,
	}
}

func (f *fabric) state() measure.Probe {
	return measure.Probe{Set: f.set, Kind: metric.Gauge, Terms: terms(f.stateColumn), Combine: measure.Apart}
}

func (f *fabric) faults(columns []string) measure.Probe {
	return measure.Probe{Set: f.set, Kind: metric.Counter, Terms: anyOf(columns...), Combine: measure.Apart}
}

func (s *scorer) network(ctx context.Context) ([]Resource, error) {
	var resources []Resource
	// linkRates has the ports that had a link or moved something.
	linkRates := map[port]float64{}
	for _, f := range fabrics() {
		if err := s.readAhead(ctx, f.state(), f.traffic("rx"), f.traffic("tx"), f.faults(f.errorColumns), f.faults(f.outageColumns)); err != nil {
			return nil, err
		}
		down, err := s.downPorts(ctx, f)
		if err != nil {
			return nil, err
		}
		directions := [...]string{"rx", "tx"}
		var tracks [len(directions)]map[string][]*track
		for i, direction := range directions {
			tracks[i], err = s.readApart(ctx, f.traffic(direction))
			if err != nil {
				return nil, err
			}
			notePortsInUse(linkRates, tracks[i], down)
		}
		for _, name := range instancesOf(tracks[:]...) {
			for i, direction := range directions {
				inUse := slices.DeleteFunc(tracks[i][name], func(t *track) bool {
					_, used := linkRates[port{t.Node, name}]
					return !used
				})
				resources = append(resources, s.rateIfMeasured(definition{
					name: "network_" + direction, instance: name, unit: units.BytesPerSecond,
					limit: capacityLimit, noLimit: "the port reports no link rate",
				}, inUse)...)
			}
		}
	}
	s.linkRates = sumByNode(linkRates)
	return resources, nil
}

// downPorts returns those known to have had no link throughout the job. Their
// rate does not tell: drivers show one for a port with no cable.
func (s *scorer) downPorts(ctx context.Context, f fabric) (map[port]bool, error) {
	tracks, err := s.readApart(ctx, f.state())
	down := map[port]bool{}
	for name, nodes := range tracks {
		for _, t := range nodes {
			wasUp := slices.ContainsFunc(t.Tallies, func(tally measure.Tally) bool { return tally.Peak >= f.stateUp })
			down[port{t.Node, name}] = t.Measured() && !wasUp
		}
	}
	return down, err
}

func notePortsInUse(linkRates map[port]float64, tracks map[string][]*track, down map[port]bool) {
	for name, nodes := range tracks {
		for _, t := range nodes {
			if key := (port{t.Node, name}); t.Capacity > 0 && !down[key] || t.Total() > 0 {
				linkRates[key] = max(linkRates[key], t.Capacity)
			}
		}
	}
}

// sumByNode leaves out a node with a port of unknown rate.
func sumByNode(linkRates map[port]float64) map[string]float64 {
	sums := map[string]float64{}
	for p, rate := range linkRates {
		sums[p.node] += rate
	}
	for p, rate := range linkRates {
		if rate == 0 {
			delete(sums, p.node)
		}
	}
	return sums
}

func instancesOf(tracks ...map[string][]*track) []string {
	var names []string
	for _, byInstance := range tracks {
		names = slices.AppendSeq(names, maps.Keys(byInstance))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
