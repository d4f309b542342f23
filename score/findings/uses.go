package findings

import (
	"context"
	"maps"
	"slices"

	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

// readUses is ReadFirst for a quantity that has no limit.
func (s *examiner) readUses(ctx context.Context, nodes []string, q quantity.Quantity) ([]*measure.Use, error) {
	tracks, err := s.ReadFirst(ctx, nodes, s.Probes(q)...)
	return s.Uses(tracks, nil), err
}

// limited returns the uses whose limit is known.
func limited(m *measure.Resource) []*measure.Use {
	return calc.Filter(m.Uses, func(u *measure.Use) bool { return u.Limit > 0 })
}

func totalOf(uses []*measure.Use) float64 {
	return calc.Sum(calc.Values(uses, func(u *measure.Use) float64 { return u.Total }))
}

func byNode(uses []*measure.Use) map[string]*measure.Use {
	index := make(map[string]*measure.Use, len(uses))
	for _, u := range uses {
		index[u.Node] = u
	}
	return index
}

func nodesOf(uses []*measure.Use) []string { return slices.Sorted(maps.Keys(byNode(uses))) }

// without returns the nodes that have none of the uses.
func without(nodes []string, uses []*measure.Use) []string {
	has := byNode(uses)
	return calc.Filter(nodes, func(node string) bool { return has[node] == nil })
}
