package score

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"strobe/internal/units"
)

const (
	// Fewer nodes than this can be told apart by eye.
	fewestGrouped = 8
	mostGroups    = 8
	uncovered     = "coverage"
)

// groupNodes puts together the nodes that stand out in the same resources, in the same direction.
func (s *scorer) groupNodes() {
	silent := without(s.nodes, slices.Concat(s.resource("cpu").uses, s.resource("memory").uses))
	if len(s.nodes) < fewestGrouped || len(silent) == len(s.nodes) {
		return
	}
	traits := map[string][]string{}
	for _, m := range s.measured {
		uses := m.comparable()
		if len(uses) == 0 || m.unit == units.BytesPerSecond && greatest(uses, (*use).mean).mean() < workingIO {
			continue
		}
		above, below := s.outliers(uses)
		for _, u := range above {
			traits[u.node] = append(traits[u.node], "+"+m.name)
		}
		for _, u := range below {
			traits[u.node] = append(traits[u.node], "-"+m.name)
		}
	}
	for _, node := range silent {
		traits[node] = []string{"-" + uncovered}
	}
	members := map[string][]string{}
	for _, node := range s.nodes {
		slices.Sort(traits[node])
		key := strings.Join(slices.Compact(traits[node]), " ")
		members[key] = append(members[key], node)
	}
	keys := slices.SortedFunc(maps.Keys(members), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(members[b]), len(members[a])), cmp.Compare(a, b))
	})
	for i, key := range keys {
		if i < mostGroups {
			s.report.Groups = append(s.report.Groups, Group{})
		}
		// The last group takes all that are left.
		g := &s.report.Groups[len(s.report.Groups)-1]
		g.Nodes, g.Differs = append(g.Nodes, members[key]...), append(g.Differs, differences(keys[0], key)...)
	}
	for i := range s.report.Groups {
		g := &s.report.Groups[i]
		slices.Sort(g.Nodes)
		slices.Sort(g.Differs)
		g.Differs = append([]string{}, slices.Compact(g.Differs)...)
	}
}

// differences returns the resources of the traits that only one of two groups has.
func differences(a, b string) []string {
	ofA, ofB := strings.Fields(a), strings.Fields(b)
	var resources []string
	for _, trait := range slices.Concat(ofA, ofB) {
		if slices.Contains(ofA, trait) != slices.Contains(ofB, trait) {
			resources = append(resources, trait[1:])
		}
	}
	return resources
}
