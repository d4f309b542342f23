package rollup

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"strobe/internal/seq"
	"strobe/internal/testenv"
	"strobe/metric"
)

func TestAnUnrecordedResetGivesNoRate(t *testing.T) {
	schema := &metric.Schema{Set: "s", Metrics: []metric.Metric{{Name: "bytes", Kind: metric.Counter}}}
	// The counter rises by 1,000 a second, and is reset in the 10th.
	raw := &metric.Series{Schema: schema, Node: "n1", Interval: time.Second, Columns: make([]metric.Vector, 1)}
	for second := 1; second <= 120; second++ {
		raw.AddRow(metric.Time(second)*1e6, 0, "")
		push(&raw.Columns[0], uint64(1000*(second-10*min(1, second/10))), true)
	}
	for _, detail := range []Detail{{Increases: true}, {Increases: true, Extremes: true, NoLows: true}, Stored()} {
		l := NewLayout(schema, detail)
		// The first release stored neither of the columns that record a reset.
		older := seq.Of(func(emit func(*metric.Series) error) error {
			f := l.NewFolder(func(s *metric.Series) error {
				clear(s.Columns[dropColumn].Known)
				clear(s.Columns[skippedColumn].Known)
				return emit(s)
			}, time.Minute)
			testenv.Check(t, f.AddRaw(raw))
			return f.Close()
		})
		var rates []float64
		for s, err := range l.finish(older, time.Minute, 0) {
			testenv.Check(t, err)
			for row := range s.Times {
				rate := math.NaN()
				if increase, ok := s.RecordedIncrease(row, 0, s.At(row)); ok {
					rate = increase.Rate()
				}
				rates = append(rates, rate)
			}
		}
		if len(rates) != 2 || !math.IsNaN(rates[0]) || rates[1] != 1000 {
			t.Errorf("%+v: the rates are %v, want none and 1000", detail, rates)
		}
	}
}

func TestAnUnrecordedResetInAPartOfAWindowIsLeftOut(t *testing.T) {
	schema := &metric.Schema{Set: "s", Metrics: []metric.Metric{{Name: "bytes", Kind: metric.Counter}}}
	// The counter stands at 5,000, is reset in the 20th second, and from then on rises by 1,000 a second.
	raw := &metric.Series{Schema: schema, Node: "n1", Interval: time.Second, Columns: make([]metric.Vector, 1)}
	for second := 1; second <= 60; second++ {
		raw.AddRow(metric.Time(second)*1e6, 0, "")
		push(&raw.Columns[0], uint64(max(5000*(1-min(1, second/20)), 1000*(second-20))), true)
	}
	l := NewLayout(schema, Detail{Increases: true})
	parts := seq.Of(func(emit func(*metric.Series) error) error {
		for _, rows := range [][2]int{{0, 22}, {22, 60}} {
			f := l.NewFolder(func(s *metric.Series) error {
				clear(s.Columns[dropColumn].Known)
				clear(s.Columns[skippedColumn].Known)
				return emit(s)
			}, time.Minute)
			testenv.Check(t, f.AddRaw(raw.SliceInto(new(metric.Series), rows[0], rows[1])))
			testenv.Check(t, f.Close())
		}
		return nil
	})
	var rates []float64
	for s, err := range l.finish(parts, time.Minute, 0) {
		testenv.Check(t, err)
		increase, _ := s.RecordedIncrease(0, 0, s.At(0))
		rates = append(rates, increase.Rate())
	}
	if len(rates) != 1 || rates[0] != 1000 {
		t.Errorf("the rates are %v, want 1000", rates)
	}
}

func TestShortCutsGiveTheCellOfThePlainWay(t *testing.T) {
	random, f := rand.New(rand.NewPCG(1, 2)), &field{Metric: metric.Metric{Slack: 10}}
	for range 2000 {
		counter, plainCounter, gauge, plainGauge := emptyCell(), emptyCell(), emptyCell(), emptyCell()
		value, at := random.Uint64()>>random.IntN(64), metric.Time(1e6)
		for range 4 {
			n, still := 1+random.IntN(70), random.IntN(3) == 0
			values, moments, known := make([]uint64, n), make([]metric.Time, n), slices.Repeat([]bool{true}, n)
			at -= metric.Time(random.IntN(2) * random.IntN(3000))
			for i := range values {
				if !still || random.IntN(100) == 0 {
					value += random.Uint64N(500) - uint64(random.IntN(2)*random.IntN(30))
				}
				at += metric.Time(1 + random.IntN(2000))
				values[i], moments[i] = value, at
			}
			if random.IntN(10) == 0 {
				counter.cut, plainCounter.cut = true, true
			}
			taken := counter.addRise(values, moments)
			counter.addCounter(f, values[taken:], known[taken:], moments[taken:])
			plainCounter.addCounter(f, values, known, moments)
			gauge.addGauge(f, values, known, true)
			plainGauge.addGauge(f, values, known, false)
			if gauge.low == gauge.high {
				gauge.sum = plainGauge.sum // it is kept only once the gauge has moved
			}
			if counter != plainCounter || gauge != plainGauge {
				t.Fatalf("got %+v and %+v, want %+v and %+v", counter, gauge, plainCounter, plainGauge)
			}
		}
	}
}
