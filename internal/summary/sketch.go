package summary

import (
	"cmp"
	"math"
	"slices"

	"github.com/DataDog/sketches-go/ddsketch/mapping"
)

const (
	// sketchAccuracy leaves room for rounding within the promised 1%. It is
	// part of the encoding.
	sketchAccuracy = 0.0099
	// keyBias lifts the index of every normal float above zero.
	keyBias = 1 << 16
	maxKey  = 2 * keyBias
)

// Sketch is a DDSketch: a count of samples for each bin of a logarithmic scale,
// sorted by key. The library's own stores would not do: the dense ones take
// memory by the range of their keys, the collapsing ones lose accuracy, and
// the sparse one encodes in the order of a map.
type Sketch []bin

type bin struct {
	// key has the sign and the order of the values in the bin.
	key   int
	count uint64
}

// scale maps between values and the keys of bins.
var scale, _ = mapping.NewLogarithmicMapping(sketchAccuracy) // fails only outside (0, 1)

func keyOf(x float64) int {
	switch {
	case x < 0:
		return -keyOf(-x)
	case x < scale.MinIndexableValue():
		return 0
	}
	return keyBias + scale.Index(min(x, scale.MaxIndexableValue()))
}

func valueOf(key int) float64 {
	switch {
	case key < 0:
		return -valueOf(-key)
	case key == 0:
		return 0
	}
	return scale.Value(key - keyBias)
}

func (s Sketch) add(key int) Sketch {
	i, found := slices.BinarySearchFunc(s, key, func(b bin, key int) int { return cmp.Compare(b.key, key) })
	if !found {
		s = slices.Insert(s, i, bin{key: key})
	}
	s[i].count++
	return s
}

func (s Sketch) merge(other Sketch) Sketch {
	return MergeSorted(s, other,
		func(a, b *bin) int { return cmp.Compare(a.key, b.key) },
		func(into, from *bin) { *into = bin{from.key, into.count + from.count} })
}

// percentile estimates the least sample that at least rank/rankScale of the
// count do not exceed.
func (s Sketch) percentile(rank, count uint64) float64 {
	position := (count*rank + rankScale - 1) / rankScale
	for _, b := range s {
		if b.count >= position {
			return valueOf(b.key)
		}
		position -= b.count
	}
	return math.NaN()
}

// MergeSorted merges b into a, in a's memory if there is room. Both are sorted
// and free of repeats. An element that only b has is combined into a zero T.
func MergeSorted[T any](a, b []T, compare func(x, y *T) int, combine func(into, from *T)) []T {
	missing := 0
	for i, j := 0, 0; j < len(b); j++ {
		order := 1
		for ; i < len(a); i++ {
			order = compare(&a[i], &b[j])
			if order >= 0 {
				break
			}
		}
		if order == 0 {
			combine(&a[i], &b[j])
			i++
		} else {
			missing++
		}
	}

	// Fill from the back, so that nothing is overwritten before it has moved.
	i, j := len(a)-1, len(b)-1
	a = slices.Grow(a, missing)[:len(a)+missing]
	for to := len(a) - 1; to > i; to-- {
		order := -1
		if i >= 0 {
			order = compare(&a[i], &b[j])
		}
		if order >= 0 {
			a[to] = a[i]
			i--
		} else {
			clear(a[to : to+1])
			combine(&a[to], &b[j])
		}
		if order <= 0 {
			j--
		}
	}
	return a
}
