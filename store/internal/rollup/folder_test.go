package rollup

import (
	"math"
	"slices"
	"testing"
	"time"

	"strobe/internal/testenv"
	"strobe/metric"
)

// foldInBatches returns the one partial row of a minute's rows, which come in batches that end at the given rows.
func foldInBatches(t *testing.T, raw *metric.Series, ends ...int) map[string]metric.Value {
	row := map[string]metric.Value{}
	f := NewLayout(raw.Schema, Stored()).NewFolder(func(s *metric.Series) error {
		for i, m := range s.Schema.Metrics {
			row[m.Name] = s.Value(0, i)
		}
		return nil
	}, time.Minute)
	from := 0
	for _, to := range slices.Compact(append(ends, raw.Len())) {
		testenv.Check(t, f.AddRaw(raw.SliceInto(new(metric.Series), from, to)))
		from = to
	}
	testenv.Check(t, f.Close())
	return row
}

func TestWindowDoesNotDependOnWhereBatchesEnd(t *testing.T) {
	schema := &metric.Schema{Set: "s", Metrics: []metric.Metric{
		{Name: "load", Kind: metric.Gauge, Type: metric.Float}, {Name: "pages", Kind: metric.Gauge}, {Name: "iowait", Kind: metric.Counter, Slack: 10},
	}}
	loads := []float64{0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.7, 0.3, 0.3, 0.3, 1.9, 0.2}
	pages := []uint64{7, 7, 7, 1e15, 3, 3, 3, 1e14, 11, 5, 5, 13}
	// It falls within its slack, and regaining that is no growth.
	waits := []uint64{100, 101, 93, 93, 93, 102, 103, 98, 95, 104, 105, 106}
	raw := &metric.Series{Schema: schema, Node: "n1", Interval: time.Second, Columns: make([]metric.Vector, 3)}
	for row := range loads {
		raw.AddRow(metric.Time(1+row)*1e6, 0, "")
		push(&raw.Columns[0], math.Float64bits(loads[row]), true)
		push(&raw.Columns[1], pages[row], row != 4)
		push(&raw.Columns[2], waits[row], true)
	}
	want := foldInBatches(t, raw)
	if got := want["iowait:max"]; got != metric.FloatValue(1) {
		t.Errorf("the highest rate is %v, want 1", got)
	}
	for first := 1; first < raw.Len(); first++ {
		for second := first; second < raw.Len(); second++ {
			for name, got := range foldInBatches(t, raw, first, second) {
				if got != want[name] {
					t.Fatalf("with batches that end at rows %d and %d, %s is %v, want %v", first, second, name, got, want[name])
				}
			}
		}
	}
}
