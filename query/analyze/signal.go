package analyze

import (
	"math"
	"time"

	"gonum.org/v1/gonum/stat"

	"strobe/metric"
)

// leastVariation is a share of the value. Rates wobble by less with the moment of reading.
const leastVariation = 0.02

// grid divides a job's time into equal bins.
type grid struct {
	from metric.Time
	step time.Duration
	bins int
}

// signal is a metric's mean over a job's nodes, bin by bin. A node that has no
// data for a bin is left out of it, and so does not look like a dip.
type signal struct{ sums, weights []float64 }

// add takes a value that stands for the time from one moment to another.
func (s *signal) add(g grid, from, to metric.Time, value float64) {
	step := float64(g.step.Microseconds())
	start, end := max(0, float64(from-g.from)/step), min(float64(g.bins), float64(to-g.from)/step)
	for bin := math.Floor(start); bin < end; bin++ {
		weight := min(end, bin+1) - max(start, bin)
		s.sums[int(bin)] += weight * value
		s.weights[int(bin)] += weight
	}
}

// values has NaN for what is unknown. It is nil if too little is known, or nothing varies.
func (s *signal) values() []float64 {
	values, known := make([]float64, len(s.sums)), 0
	low, high := math.Inf(1), math.Inf(-1)
	for i := range values {
		values[i] = s.sums[i] / s.weights[i]
		if s.weights[i] > 0 {
			known, low, high = known+1, min(low, values[i]), max(high, values[i])
		}
	}
	if known < max(minBins, len(values)/2) || high-low <= leastVariation*max(math.Abs(low), math.Abs(high)) {
		return nil
	}
	return values
}

// detrend takes the best straight line out, since any two metrics that grow would
// otherwise seem related. What is unknown stays NaN.
func detrend(values []float64) []float64 {
	var xs, ys []float64
	for i, y := range values {
		if !math.IsNaN(y) {
			xs, ys = append(xs, float64(i)), append(ys, y)
		}
	}
	intercept, slope := stat.LinearRegression(xs, ys, nil, false)
	residuals := make([]float64, len(values))
	for i, y := range values {
		residuals[i] = y - intercept - slope*float64(i)
	}
	return residuals
}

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
