package score

import (
	"context"
	"maps"
	"slices"

	"strobe/quantity"
	"strobe/score/internal/measure"
)

type port struct{ node, name string }

func (s *scorer) network(ctx context.Context) ([]Resource, error) {
	var resources []Resource
	// linkRates has the ports that had a link or moved something.
	linkRates := map[port]float64{}
	directions := [...]quantity.Quantity{quantity.NetworkReceived(), quantity.NetworkSent()}
	for _, f := range quantity.Fabrics() {
		if !s.HasSet(f.State().Set) {
			continue
		}
		traffic := [len(directions)]measure.Probe{measure.Apart(f.Received()), measure.Apart(f.Sent())}
		health := []measure.Probe{measure.Apart(f.State()), measure.Apart(f.Errors()), measure.Apart(f.Outages()), measure.Apart(f.LinkRate())}
		if err := s.ReadAhead(ctx, append(traffic[:], health...)...); err != nil {
			return nil, err
		}
		down, err := s.downPorts(ctx, f)
		if err != nil {
			return nil, err
		}
		var tracks [len(directions)]map[string][]*measure.Track
		for i := range directions {
			tracks[i], err = s.ReadByInstance(ctx, traffic[i])
			if err != nil {
				return nil, err
			}
			notePortsInUse(linkRates, tracks[i], down)
		}
		for _, name := range instancesOf(tracks[:]...) {
			for i, direction := range directions {
				inUse := slices.DeleteFunc(tracks[i][name], func(t *measure.Track) bool {
					_, used := linkRates[port{t.Node, name}]
					return !used
				})
				resources = append(resources, s.rateIfMeasured(definition{
					Quantity: direction, instance: name,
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
func (s *scorer) downPorts(ctx context.Context, f quantity.Fabric) (map[port]bool, error) {
	tracks, err := s.ReadByInstance(ctx, measure.Apart(f.State()))
	down := map[port]bool{}
	for name, nodes := range tracks {
		for _, t := range nodes {
			wasUp := slices.ContainsFunc(t.Tallies, func(tally measure.Tally) bool { return tally.Peak >= f.StateUp })
			down[port{t.Node, name}] = t.Measured() && !wasUp
		}
	}
	return down, err
}

func notePortsInUse(linkRates map[port]float64, tracks map[string][]*measure.Track, down map[port]bool) {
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

func instancesOf(tracks ...map[string][]*measure.Track) []string {
	var names []string
	for _, byInstance := range tracks {
		names = slices.AppendSeq(names, maps.Keys(byInstance))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
