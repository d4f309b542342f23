// Package suggest finds the valid name that a user most likely meant.
package suggest

import "strings"

// Nearest returns the candidate closest to word, the first of them in a tie,
// or "" if there are none.
func Nearest(word string, candidates []string) string {
	const longest = 200 // the cost is the product of the lengths
	word = strings.ToLower(word[:min(len(word), longest)])
	best, bestCost := "", 0
	for _, candidate := range candidates {
		cost := 2 * distance(word, candidate)
		if len(word) > 2 && strings.Contains(candidate, word) {
			cost = min(cost, 3) // worse than one slip, better than two
		}
		if best == "" || cost < bestCost {
			best, bestCost = candidate, cost
		}
	}
	return best
}

// distance counts the insertions, deletions and replacements that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
