// Package smallsort sorts in little code, for strobed, whose program is most of its resident memory.
// Package slices compiles its sorts anew for each type of element, at about 20 kB each.
package smallsort

import "sort"

// Stable is slices.SortStableFunc for what is short or seldom sorted. It allocates.
func Stable[E any](list []E, compare func(a, b E) int) {
	sort.SliceStable(list, func(i, j int) bool { return compare(list[i], list[j]) < 0 })
}
