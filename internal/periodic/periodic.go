// Package periodic finds the period of a signal by its autocorrelation. A signal is evenly
// spaced values, with NaN for what is unknown.
package periodic

import (
	"math"
	"math/bits"
	"slices"
	"sync"

	"gonum.org/v1/gonum/dsp/fourier"
	"gonum.org/v1/gonum/stat"
)

// LeastVariation is a share of the value. Rates wobble by less with the moment of reading.
const LeastVariation = 0.02

const (
	leastRepeats = 4
	// A peak of the autocorrelation must be this high, and this far above the trough before it.
	leastStrength = 0.4
	// Of several peaks, the first that is nearly as high as the best is the period, and the rest its multiples.
	nearlyAsHigh = 0.75
)

// transform is what an autocorrelation of some length works with.
type transform struct {
	fft      *fourier.FFT
	values   []float64
	spectrum []complex128
}

// spareTransforms goes by the logarithm of the length. Making one costs about as much as using it.
var spareTransforms [bits.UintSize]sync.Pool

// autocorrelation returns that of each lag up to half the length, taking what is unknown as the mean.
func autocorrelation(residuals []float64) []float64 {
	n := len(residuals)
	order := bits.Len(uint(n))
	t, found := spareTransforms[order].Get().(*transform)
	if !found {
		length := 2 << order
		t = &transform{fourier.NewFFT(length), make([]float64, length), make([]complex128, length/2+1)}
	}
	defer spareTransforms[order].Put(t)
	clear(t.values)
	for i, x := range residuals {
		if !math.IsNaN(x) {
			t.values[i] = x
		}
	}
	for i, c := range t.fft.Coefficients(t.spectrum, t.values) {
		t.spectrum[i] = complex(real(c)*real(c)+imag(c)*imag(c), 0)
	}
	products := t.fft.Sequence(t.values, t.spectrum)
	correlations := make([]float64, n/2+2)
	for lag := range correlations {
		correlations[lag] = products[lag] / float64(n-lag) / (products[0] / float64(n))
	}
	return correlations
}

// SortedKnown returns the values that are not NaN, the lowest first.
func SortedKnown(values []float64) []float64 {
	known := slices.DeleteFunc(slices.Clone(values), math.IsNaN)
	slices.Sort(known)
	return known
}

// FindDespiteOutliers tries again with more and more of the extremes cut off,
// since one great burst, as at a job's start, outweighs all that repeats. It also
// returns the values that it found the period in.
func FindDespiteOutliers(values []float64) (period, strength float64, clipped []float64) {
	known := SortedKnown(values)
	clipped = slices.Clone(values)
	for _, share := range []float64{0, 0.01, 0.05} {
		cut := int(share * float64(len(known)))
		low, high := known[cut], known[len(known)-1-cut]
		if high-low <= LeastVariation*max(math.Abs(low), math.Abs(high)) {
			break
		}
		for i, x := range clipped {
			clipped[i] = max(low, min(x, high))
		}
		period, strength = Find(clipped)
		if period > 0 {
			break
		}
	}
	return period, strength, clipped
}

// Find returns the period in bins, and its autocorrelation; or 0.
func Find(values []float64) (period, strength float64) {
	residuals := Detrend(values)
	// What only grows, as a count of steps does, leaves the saw teeth of its rounding.
	if Spread(residuals) <= LeastVariation*Spread(values) {
		return 0, 0
	}
	r := autocorrelation(residuals)
	// Noise alone gives correlations of about 1/√n, at very many lags.
	least := max(leastStrength, 4/math.Sqrt(float64(len(values))))
	var peaks []int
	best, trough := 0.0, 1.0
	for lag := 2; lag <= len(values)/leastRepeats; lag++ {
		trough = min(trough, r[lag-1])
		// A burst of one bin that falls now in this bin and now in the next spreads its peak over two lags.
		height := r[lag] + max(0, min(max(r[lag-1], r[lag+1]), 1-r[lag])-max(0, r[1]))
		if r[lag] > r[lag-1] && r[lag] >= r[lag+1] && height >= least && height-trough >= least {
			peaks, best = append(peaks, lag), max(best, height)
		}
	}
	for _, lag := range peaks {
		lag = highest(r, float64(lag), float64(lag)/4)
		if r[lag]+max(0, r[lag-1], r[lag+1]) >= nearlyAsHigh*best && (r[lag] >= nearlyAsHigh*best || r[1] < 0.5) {
			if period, echoes := refine(r, lag); echoes {
				return period, min(1, r[lag])
			}
		}
	}
	return 0, 0
}

// highest returns the lag of the greatest correlation near a given one.
func highest(r []float64, near, reach float64) int {
	from, to := max(1, int(math.Floor(near-reach))), min(len(r)-2, int(math.Ceil(near+reach)))
	return from + slices.Index(r[from:to+1], slices.Max(r[from:to+1]))
}

// refine measures the period by its multiples, each of which is that many times
// as exact. Chance seldom makes a peak that has such an echo.
func refine(r []float64, lag int) (period float64, echoes bool) {
	period = float64(lag)
	for multiple := 2.0; multiple*period < float64(len(r)-2); multiple *= 2 {
		peak := highest(r, multiple*period, max(1, period/4))
		if r[peak] < r[lag]/2 {
			break
		}
		period, echoes = float64(peak)/multiple, true
	}
	return period, echoes
}

// Detrend takes the best straight line out, since any two metrics that grow would
// otherwise seem related. What is unknown stays NaN.
func Detrend(values []float64) []float64 {
	xs, ys := make([]float64, 0, len(values)), make([]float64, 0, len(values))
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

// Spread returns the highest value less the lowest. One must be known.
func Spread(values []float64) float64 {
	low, high := math.Inf(1), math.Inf(-1)
	for _, x := range values {
		if !math.IsNaN(x) {
			low, high = min(low, x), max(high, x)
		}
	}
	return high - low
}
