package root

import (
	"fmt"
	"testing"

	"strobe/metric"
)

func wideSchema(set int) *metric.Schema {
	schema := &metric.Schema{Set: fmt.Sprint("set", set)}
	for i := range metric.MaxMetrics - columnsPerSet {
		schema.Metrics = append(schema.Metrics, metric.Metric{Name: fmt.Sprint("m", i)})
	}
	return schema
}

func TestANodePaysOnlyForColumnsThatItBringsIn(t *testing.T) {
	const affordable = columnsPerNode / metric.MaxMetrics
	var budget columnBudget
	admit := func(node string, set int, want bool) {
		t.Helper()
		if err := budget.admit(node, wideSchema(set)); (err == nil) != want {
			t.Errorf("set %d of %s: %v", set, node, err)
		}
	}
	for set := range affordable {
		admit("first", set, true)
		admit("second", set, true)
	}
	admit("first", affordable, false)
	admit("first", affordable, false)
	admit("first", 0, true)
	admit("second", affordable, true)
	admit("first", affordable, true)
}
