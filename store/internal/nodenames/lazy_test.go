package nodenames

import (
	"slices"
	"testing"

	"strobe/metric"
)

func TestTheInventoryIsAskedForOnlyWhereNamesAloneDoNotDecide(t *testing.T) {
	asked := 0
	inventory := func() Inventory {
		asked++
		return Inventory{Senders: map[string]Sender{"a": {Rows: metric.Periods{{From: 1, To: 2}}}, "a.org": {Rows: metric.Periods{{From: 9e8, To: 9e9}}}}}
	}
	facts := Facts{Inventory: Inventory{Scheduled: map[string]bool{"n1": true, "n2": true}}, Claims: Claims{"n1.org": {{Name: "n1"}}, "n2": {{Name: "n2"}}}}
	n := ResolveLazily(facts, inventory, []string{"n2", "n1.org"}, []string{"n3", "n2"})
	if got := n.Reporting(); !slices.Equal(got, []string{"n1.org", "n2", "n3"}) || n.Aliases()["n1"] != "n1.org" || n.JobDoubts() != nil || asked > 0 {
		t.Errorf("got the nodes %q and the aliases %v, after asking %d times", got, n.Aliases(), asked)
	}
	n = ResolveLazily(Facts{}, inventory, []string{"a"}, []string{"a.org"})
	if got := n.Reporting(); !slices.Equal(got, []string{"a.org"}) || asked != 1 {
		t.Errorf("got the nodes %q, after asking %d times", got, asked)
	}
}
