package main

import (
	"math"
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
