package quantity

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"strobe/metric"
)

// roughSeries has now and then a null, a repeated tick, a late reading, a slip or a reset.
func roughSeries(random *rand.Rand, rows int) *metric.Series {
	s := &metric.Series{Schema: &metric.Schema{Set: "test"}, Columns: make([]metric.Vector, 3)}
	for _, name := range []string{"a", "b", "never"} {
		s.Schema.Metrics = append(s.Schema.Metrics, metric.Metric{Name: name, Kind: metric.Counter, Slack: 20})
	}
	seldom := func() bool { return random.IntN(60) == 0 }
	tick, readings := metric.Time(0), [2]uint64{1 << 60, 1000}
	for range rows {
		offset := metric.Offset(random.IntN(500))
		if !seldom() {
			tick = tick.Add(time.Second)
		}
		if seldom() {
			offset += 2e6
		}
		s.AddRow(tick, offset, "")
		for i := range s.Columns {
			column, isKnown := &s.Columns[i], i < len(readings) && !seldom()
			column.Bits, column.Known = append(column.Bits, 0), append(column.Known, isKnown)
			if isKnown {
				readings[i] += uint64(random.IntN(10))
				if seldom() {
					readings[i] -= uint64(random.IntN(40))
				}
				column.Bits[len(column.Bits)-1] = readings[i]
			}
		}
	}
	return s
}

func TestSteadyRowsGiveThePointsOfAnyOthers(t *testing.T) {
	const rows, each = 1200, 6
	random := rand.New(rand.NewPCG(1, 2))
	counters := rate("test", 1, "a").plusAny("b", "never", "absent")
	transient, levels := counters, Level("test", "a").minus("b")
	transient.transient, levels.Capacity = true, "b"
	for _, source := range []Source{counters, transient, levels} {
		all := roughSeries(random, rows)
		at := findColumns(&source, all.Schema)
		quick, plain := &instance{terms: make([]termState, len(source.Terms))}, &instance{terms: make([]termState, len(source.Terms))}
		got, want, steady := make([]Point, each), make([]Point, each), 0
		for from := 0; from < rows; from += each {
			s := all.SliceInto(&metric.Series{}, from, from+each)
			if quick.evaluateSteady(got, s, &source, &at, second) {
				steady++
			} else {
				quick.evaluateRows(got, s, &source, &at, second)
			}
			plain.evaluateRows(want, s, &source, &at, second)
			// An unknown capacity is NaN, which equals nothing.
			if fmt.Sprint(got) != fmt.Sprint(want) || !slices.Equal(quick.terms, plain.terms) || quick.lastAt != plain.lastAt {
				t.Fatalf("from row %d, %+v gives\n%+v, and not\n%+v", from, source, got, want)
			}
		}
		if steady < rows/each/4 {
			t.Errorf("only %d series were steady for %+v", steady, source)
		}
	}
}
