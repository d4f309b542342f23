package load

import (
	"testing"
	"time"

	"strobe/metric"
)

// madeUp has, in each set, a counter that rises by about 1000 a step, and a gauge that stays.
func madeUp() *Recording {
	var r Recording
	for _, name := range BasicSets {
		schema := &metric.Schema{Set: name, Metrics: []metric.Metric{{Name: "rises", Kind: metric.Counter}, {Name: "stays", Kind: metric.Gauge}}}
		var set recordedSet
		for step := range uint64(50) {
			table := metric.Table{Schema: schema}
			for _, instance := range []string{"a", "b"} {
				row := table.Add(instance)
				row.SetUint(0, 1e9+1000*step+10*(step%3))
				row.SetUint(1, 7)
			}
			set.readings = append(set.readings, table)
		}
		r.sets = append(r.sets, set)
	}
	return &r
}

func TestAModelHasTheValuesThatWereAskedFor(t *testing.T) {
	for _, shape := range []Shape{{Interval: time.Second, Values: 400}, {Interval: time.Second, CPUs: 128, Values: 3000}} {
		m := madeUp().Model(shape)
		if m.Values() != shape.Values || shape.CPUs > 0 && len(m.sets[0].tracks) != 1+shape.CPUs {
			t.Errorf("%+v gives %d values, and %d rows of cpu", shape, m.Values(), len(m.sets[0].tracks))
		}
	}
}

func TestAReplayKeepsTheRecordedRateAndDoesNotRepeatIt(t *testing.T) {
	m := madeUp().Model(Shape{Interval: time.Second, Sets: []string{"vmstat"}})
	n, steps := m.newNode(), map[uint64]bool{}
	last := n.values[0]
	for second := range metric.Time(1000) {
		_ = m.tick(n, second*1e6, "", func(table *metric.Table) error {
			values := table.Rows[0].Bits
			step := values[0] - last
			if step < 7400 || step > 12600 || step%10 != 0 || values[1] != 7 {
				t.Fatalf("the counter rose by %d, and the gauge is %d", step, values[1])
			}
			steps[step], last = true, values[0]
			return nil
		})
	}
	if len(steps) < 300 {
		t.Errorf("there were only %d different steps", len(steps))
	}
}
