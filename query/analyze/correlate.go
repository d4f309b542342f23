package analyze

import (
	"math"

	"gonum.org/v1/gonum/stat"
)

const (
	leastCorrelation = 0.5
	// leastEvidence is in standard errors. It is high because hundreds of metrics are tried.
	leastEvidence = 4.5
)

// correlate returns how two detrended signals move together, and whether that is beyond chance.
func correlate(a, b []float64) (r float64, significant bool) {
	var xs, ys []float64
	for i := range a {
		if !math.IsNaN(a[i]) && !math.IsNaN(b[i]) {
			xs, ys = append(xs, a[i]), append(ys, b[i])
		}
	}
	n := len(xs)
	if n < minBins {
		return 0, false
	}
	// Neighbouring bins of slow signals are nearly the same, and count as fewer (Bartlett).
	both := max(0, stat.Correlation(xs[1:], xs[:n-1], nil)*stat.Correlation(ys[1:], ys[:n-1], nil))
	independent := float64(n) * (1 - both) / (1 + both)
	r = max(-1, min(stat.Correlation(xs, ys, nil), 1))
	return r, math.Abs(r) >= leastCorrelation && independent > 3 && math.Atanh(math.Abs(r))*math.Sqrt(independent-3) >= leastEvidence
}
