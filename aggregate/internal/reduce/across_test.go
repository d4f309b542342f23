package reduce

import (
	"strings"
	"testing"
	"time"

	"strobe/metric"
)

func TestRanksAreReducedTogether(t *testing.T) {
	schema := &metric.Schema{Set: "app", Metrics: []metric.Metric{{Name: "count", Kind: metric.Counter, Type: metric.Float}}}
	counting := func(rates map[string]float64) (tables []*metric.Table) {
		for tick := range 5 {
			table := &metric.Table{Schema: schema, Time: second(tick), Interval: time.Second}
			for instance, rate := range rates {
				addRow(table, instance, "7", rate*float64(tick))
			}
			tables = append(tables, table)
		}
		return tables
	}
	a := counting(map[string]float64{"steps{rank=0}": 1, "steps{rank=1}": 2, "steps{rank=2}": 3, "steps{level=2,rank=0}": 100})
	b := counting(map[string]float64{"steps{_owner=5/7,rank=3}": 10, "steps{rank=4}": 20})
	rule := ruleOf(metric.ByJob, "min max mean sum")
	rule.Set, rule.Across = "app", []string{"rank"}
	p, err := ParseDefinition(compile(t, rule).Definition())
	if err != nil {
		t.Fatal(err)
	}
	// Node b moves to another relay within the window.
	moved := p.NewNodeReducer("b")
	moved.Prime(b[1])
	for _, table := range b[2:] {
		moved.Add(table)
	}
	got := resultsOf(t, p, fold(p, "a", a...), fold(p, "b", b[:2]...), moved.Take())
	got.check(rowKey{second(4), "7", "steps"}, values{
		"count_min": 1.0, "count_max": 20.0, "count_mean": 7.2, "count_sum": 36.0, "samples": 20.0, "nodes_seen": 2.0,
	})
	got.check(rowKey{second(4), "7", "steps{level=2}"}, values{"count_sum": 100.0, "nodes_seen": 1.0})

	rule.Set = "cpu"
	if err := rule.Validate(); err == nil || !strings.Contains(err.Error(), "only set app") {
		t.Errorf("across on set cpu: %v", err)
	}
}
