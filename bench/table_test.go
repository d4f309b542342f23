package main

import (
	"math"
	"reflect"
	"testing"
)

func TestARatioIsJudgedByItsPairs(t *testing.T) {
	for _, c := range []struct{ got, want row }{
		{ratio("a", "µs", []float64{100, 400, 240}, "p", []float64{200, 400, 300}, atMost(0.85)), row{"a", "240 µs, 0.800 ×", "0.500 to 1.00", "p 300 µs", "≤ 0.85 ×", "met"}},
		{ratio("a", "µs", []float64{100}, "p", []float64{100}, below(1)), row{"a", "100 µs, 1.00 ×", "", "p 100 µs", "< 1 ×", "MISSED"}},
		{ratio("a", "µs", []float64{100}, "p", nil, atLeast(2)), row{"a", "100 µs", "", "", "≥ 2 × p", noPeer}},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestTheConfidenceIntervalIsStudents(t *testing.T) {
	// The excesses are 1, 2 and 3%, and t is 4.303 for two degrees of freedom.
	got := percentOver(&condition{seconds: []float64{1.01, 2.04, 1.03}}, &condition{seconds: []float64{1, 2, 1}})
	if math.Abs(got.mean-2) > 1e-9 || math.Abs(got.margin-4.303/math.Sqrt(3)) > 1e-3 {
		t.Errorf("got %s", got)
	}
}

func TestGoBenchmarksAreReadByNameAndUnit(t *testing.T) {
	got := parseBenchmarks("cpu: AMD EPYC\nBenchmarkJobQuery/64nodes-1h-2 \t30\t 7 ns/op\t 1.5 cpu-ms/op\nBenchmarkJobQuery/64nodes-1h \t30\t 9 ns/op\nPASS\n")
	if want := map[string][]float64{"64nodes-1h ns/op": {7, 9}, "64nodes-1h cpu-ms/op": {1.5}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
