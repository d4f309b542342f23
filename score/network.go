package score

import (
	"context"
	"maps"
	"slices"

	"strobe/metric"
	"strobe/score/internal/measure"
)

type port struct{ node, name string }

func (s *scorer) network(ctx context.Context) ([]Resource, error) {
	var resources []Resource
	// linkRates has the ports that had a link or moved something.
	linkRates := map[port]float64{}
	for _, set := range []string{"infiniband", "slingshot"} {
		directions := [...]string{"rx", "tx"}
		var tracks [len(directions)]map[string][]*track
		for i, direction := range directions {
			var err error
			tracks[i], err = s.readApart(ctx, measure.Probe{
				Set: set, Kind: metric.Counter, Terms: terms(direction + "_bytes"), Capacity: "link_rate_bytes_per_second",
			})
			if err != nil {
				return nil, err
			}
			notePortsInUse(linkRates, tracks[i])
		}
		for _, name := range instancesOf(tracks[:]...) {
			for i, direction := range directions {
				inUse := slices.DeleteFunc(tracks[i][name], func(t *track) bool {
					_, used := linkRates[port{t.Node, name}]
					return !used
				})
				resources = append(resources, s.rateIfMeasured(definition{
					name: "network_" + direction, instance: name, unit: unitBytesPerSecond,
					limit: capacityLimit, noLimit: "the port reports no link rate",
				}, inUse)...)
			}
		}
	}
	s.linkRates = sumByNode(linkRates)
	return resources, nil
}

func notePortsInUse(linkRates map[port]float64, tracks map[string][]*track) {
	for name, nodes := range tracks {
		for _, t := range nodes {
			if key := (port{t.Node, name}); t.Capacity > 0 || t.Total() > 0 {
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
