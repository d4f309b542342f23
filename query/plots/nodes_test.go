package plots_test

import (
	"testing"

	"strobe/internal/hostlist"
	"strobe/internal/testenv"
	"strobe/query/plots"
)

func TestANodeGoesWithTheFirstOfItsGroups(t *testing.T) {
	groups := plots.Groups{"rack": {}}
	for name, list := range map[string]string{"r2": "n[1-3],g1", "r10": "n[3-5]", "r3": "g*,n4", "r1": "m?", "r4": "m[1-20],g2"} {
		groups["rack"][name] = testenv.Must(hostlist.Parse(list))
	}
	labelOf := groups.Labeller("rack")
	for node, want := range map[string]string{"n3": "r2", "n4": "r3", "n5": "r10", "g1": "r2", "g2": "r3", "m1": "r1", "m10": "r4", "x": ""} {
		if ofMany, alone := labelOf(node), groups.Label("rack", node); ofMany != want || alone != want {
			t.Errorf("%s is in %q, and by itself in %q; want %q", node, ofMany, alone, want)
		}
	}
}
