// Package calc has the few operations on lists and numbers that scores and findings share.
package calc

import (
	"cmp"
	"math"
	"slices"
	"strconv"
)

// Filter returns a new list of the items to keep.
func Filter[T any](list []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range list {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Values returns that of each item.
func Values[T any](list []T, value func(T) float64) []float64 {
	values := make([]float64, len(list))
	for i, item := range list {
		values[i] = value(item)
	}
	return values
}

// Sum adds up the values.
func Sum(values []float64) float64 {
	var total float64
	for _, value := range values {
		total += value
	}
	return total
}

// Mean returns the arithmetic mean.
func Mean(values []float64) float64 { return Sum(values) / float64(len(values)) }

// Quantile returns one of the values: for 0.5, the upper median.
func Quantile(values []float64, q float64) float64 { return SelectQuantile(slices.Clone(values), q) }

// SelectQuantile is Quantile, but reorders the values in place of copying them.
func SelectQuantile(values []float64, q float64) float64 {
	return Select(values, min(len(values)-1, int(q*float64(len(values)))))
}

// Select returns the value that a sort would put at an index. It reorders the values.
func Select(values []float64, rank int) float64 {
	// This is Hoare's selection. It leaves to a sort what is short, or has had too many bad pivots.
	const short, mostRounds = 12, 40
	for round := 0; len(values) > short && round < mostRounds; round++ {
		pivot, low, high := values[rank], 0, len(values)-1
		for low <= high {
			for cmp.Less(values[low], pivot) {
				low++
			}
			for cmp.Less(pivot, values[high]) {
				high--
			}
			if low <= high {
				values[low], values[high] = values[high], values[low]
				low, high = low+1, high-1
			}
		}
		switch {
		case rank <= high:
			values = values[:high+1]
		case rank >= low:
			values, rank = values[low:], rank-low
		default:
			return pivot
		}
	}
	slices.Sort(values)
	return values[rank]
}

// Median returns the upper one.
func Median(values []float64) float64 { return Quantile(values, 0.5) }

// Greatest returns the first item with the greatest value.
func Greatest[T any](list []T, value func(T) float64) T {
	best := list[0]
	for _, item := range list[1:] {
		if value(item) > value(best) {
			best = item
		}
	}
	return best
}

// Round returns nil for what JSON cannot hold. It takes ten digits at most.
func Round(x float64, significantDigits int) *float64 {
	rounded, isExact := roundByScaling(x, significantDigits)
	if !isExact {
		// What is out of range comes back as infinite.
		rounded, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', significantDigits, 64), 64)
	}
	if !IsFinite(rounded) {
		return nil
	}
	return &rounded
}

// roundByScaling gives what printing and parsing would, several times as fast, unless x is extreme or nearly a tie.
func roundByScaling(x float64, digits int) (rounded float64, isExact bool) {
	// Higher powers of ten are not exact. The error of a product of ten digits is far below the margin.
	const highestPower, margin = 22, 1e-3
	if x == 0 || !IsFinite(x) {
		return x, true
	}
	shift := digits - 1 - int(math.Floor(math.Log10(math.Abs(x))))
	if shift < 0 || shift > highestPower {
		return 0, false
	}
	scale := math.Pow10(shift)
	whole := math.Round(x * scale)
	return whole / scale, math.Abs(x*scale-whole) < 0.5-margin
}

// IsFinite reports whether x is neither infinite nor NaN.
func IsFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
