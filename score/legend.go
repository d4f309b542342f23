package score

// levelScore turns a usage or peak percentage into 1 to 10.
func levelScore(pct float64) int { return int(min(pct, 90)/10) + 1 }

// balanceScore turns the spread between nodes into 10, for even, down to 1.
func balanceScore(sigmaPct float64) int {
	score := 10
	for _, bound := range [...]float64{1, 4, 7, 10, 15, 20, 25, 30, 35} {
		if sigmaPct >= bound {
			score--
		}
	}
	return score
}
