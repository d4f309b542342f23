package calc

// This file has the operations on values of which some are unknown, and so NaN.

import "math"

type float interface{ float32 | float64 }

// Known returns a new list of the values that are finite.
func Known[T float](values []T) []float64 {
	known := make([]float64, 0, len(values))
	for _, value := range values {
		if x := float64(value); IsFinite(x) {
			known = append(known, x)
		}
	}
	return known
}

// Pairs sums up two series, over the positions at which both are known.
type Pairs struct {
	Count int

	sumA, sumB, squaresA, squaresB, products float64
}

// PairUp takes as much of two series as the shorter has.
func PairUp[T float](a, b []T) Pairs {
	var count int
	var sumA, sumB, squaresA, squaresB, products float64
	for i := range min(len(a), len(b)) {
		if x, y := float64(a[i]), float64(b[i]); !math.IsNaN(x + y) {
			count, sumA, sumB = count+1, sumA+x, sumB+y
			squaresA, squaresB, products = squaresA+x*x, squaresB+y*y, products+x*y
		}
	}
	return Pairs{count, sumA, sumB, squaresA, squaresB, products}
}

// spreads returns the variance of each series, times the square of the count.
func (p Pairs) spreads() (a, b float64) {
	n := float64(p.Count)
	return n*p.squaresA - p.sumA*p.sumA, n*p.squaresB - p.sumB*p.sumB
}

// VaryBy reports whether the sample standard deviation of each series is above a share of its mean.
func (p Pairs) VaryBy(share float64) bool {
	n := float64(p.Count)
	a, b := p.spreads()
	return math.Sqrt(a*n/(n-1)) > share*p.sumA && math.Sqrt(b*n/(n-1)) > share*p.sumB
}

// Correlation is Pearson's. It is 0 if either series is flat.
func (p Pairs) Correlation() float64 {
	const rounding = 1e-9
	n := float64(p.Count)
	a, b := p.spreads()
	if a <= rounding*n*p.squaresA || b <= rounding*n*p.squaresB {
		return 0
	}
	return (n*p.products - p.sumA*p.sumB) / math.Sqrt(a*b)
}
