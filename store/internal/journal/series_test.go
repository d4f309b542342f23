package journal

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/store/internal/merge"
)

// The nodes differ in how often their nulls and instances change, from never to often.
func TestSeriesHaveTheValuesOfTheTables(t *testing.T) {
	stored := &metric.Schema{Set: "x", Metrics: []metric.Metric{{Name: "s", Kind: metric.Gauge, Type: metric.Text}}}
	for i := range 18 {
		stored.Metrics = append(stored.Metrics, metric.Metric{Name: fmt.Sprint("m", i), Kind: metric.Gauge})
	}
	narrow := &metric.Schema{Set: "x", Metrics: []metric.Metric{stored.Metrics[18], {Name: "absent"}, {Name: "m1", Type: metric.Float}}}
	numbers := &metric.Schema{Set: "x", Metrics: stored.Metrics[1:]}
	random := rand.New(rand.NewPCG(1, 2))
	for _, selection := range []*merge.Selection{
		merge.All(stored), merge.All(numbers), merge.All(narrow),
		{Schema: stored, Instances: []string{"a"}, From: 3e6, To: 15e6}, {Schema: narrow, Instances: []string{"b", "z"}, To: metric.MaxTime},
	} {
		var e Encoder
		var got, want []string
		for node := range 20 {
			name, has := fmt.Sprint("n", node), []*metric.Schema{stored, numbers}[node%2]
			instances, nulls := []string{"a", "b", "c"}, random.Uint32()
			for tick := metric.Time(0); tick < 20e6; tick += 1e6 {
				if random.IntN(60) < node {
					nulls ^= 1 << random.IntN(len(has.Metrics))
				}
				if random.IntN(60) < node {
					random.Shuffle(3, func(i, j int) { instances[i], instances[j] = instances[j], instances[i] })
				}
				table := metric.Table{Schema: has, Time: tick, Interval: time.Second}
				for _, instance := range instances {
					row := table.Add(instance)
					for i, m := range has.Metrics {
						if nulls>>i&1 == 0 && m.Type == metric.Text {
							row.Set(i, metric.TextValue(fmt.Sprint("t", random.IntN(3))))
						} else if nulls>>i&1 == 0 {
							row.SetUint(i, random.Uint64N(1000))
						}
					}
					line := fmt.Sprint(name, instance, tick)
					for i, at := range selection.Schema.Positions(has) {
						var value metric.Value
						if at >= 0 {
							value = row.Get(at, has.Metrics[at].Type).As(selection.Schema.Metrics[i].Type)
						}
						line += fmt.Sprintf(" %#v", value)
					}
					if selection.HasInstance(instance) && selection.From <= tick && tick <= selection.To {
						want = append(want, line)
					}
				}
				testenv.Check(t, e.AddTable(name, &table))
			}
		}
		record, _ := e.TakeRecord(nil)
		for s, err := range merge.Merge(Sources(testenv.Must(parseWhole(record)).Select(selection, 0, 0), selection)) {
			testenv.Check(t, err)
			for row, tick := range s.Times {
				line := fmt.Sprint(s.Node, s.Instance, tick)
				for column := range s.Columns {
					line += fmt.Sprintf(" %#v", s.Value(row, column))
				}
				got = append(got, line)
			}
		}
		slices.Sort(got)
		slices.Sort(want)
		if len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%+v: the %d rows differ from the %d that were stored", selection, len(got), len(want))
		}
	}
}
