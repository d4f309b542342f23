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
	rank := min(len(values)-1, int(q*float64(len(values))))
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

// Round returns nil for what JSON cannot hold.
func Round(x float64, significantDigits int) *float64 {
	var text [32]byte
	rounded, err := strconv.ParseFloat(string(strconv.AppendFloat(text[:0], x, 'g', significantDigits, 64)), 64)
	if err != nil || !IsFinite(rounded) {
		return nil
	}
	return &rounded
}

// IsFinite reports whether x is neither infinite nor NaN.
func IsFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
