package summary

import "slices"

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
