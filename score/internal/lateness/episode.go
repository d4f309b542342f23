package lateness

import (
	"cmp"
	"math"
	"slices"

	"strobe/score/internal/calc"
)

// episode is the blocks, from one up to another, in most of which a unit was late.
type episode struct {
	account
	from, to int
	// lateBlocks is in how many of them it was, and keptUp in how many before them it was known not to be.
	lateBlocks, keptUp int
	// total is the sum of its lateness in them.
	total float64
}

const (
	// standsOut is by how many standard deviations of all units one must be late.
	standsOut = 3
	// alone is the lateness from which a unit works by itself. That is a serial stage, not a step.
	alone = 0.9
)

// episodes returns the longest of each unit that has one, the weightiest first.
func (t *testimony) episodes(least float64) []episode {
	bars := make([]float64, len(t.accounts[0].late))
	for b := range bars {
		// One block is noisy, so it need show only most of the lateness.
		bars[b] = max(0.7*least, 2*scatter(t.inBlock(b)))
	}
	var all []episode
	for _, a := range t.accounts {
		highestBar := math.Inf(1)
		isLate := func(b int) bool { return a.late[b] >= min(bars[b], highestBar) && a.late[b] < alone }
		e := episode{account: a}
		e.from, e.to = longestRun(a.late, isLate)
		if e.widen() {
			highestBar = max(0.7*least, e.level(e.from, e.to)/2)
		}
		for b := range e.to {
			switch {
			case b >= e.from && isLate(b):
				e.lateBlocks++
				e.total += a.late[b]
			case b < e.from && a.late[b] < bars[b]:
				e.keptUp++
			}
		}
		if e.lateBlocks >= fewestBlocks-1 && e.total >= least*float64(e.lateBlocks) {
			all = append(all, e)
		}
	}
	slices.SortStableFunc(all, func(a, b episode) int { return cmp.Compare(b.total, a.total) })
	return all
}

// widen takes in all the blocks before the episode, and all those after it, if the unit was about as late
// in most of them. Gauges that are read a few times in a block are so noisy that they break a run.
// It reports whether it did.
func (e *episode) widen() bool {
	const fewest = fewestBlocks - 1
	from, to, half := e.from, e.to, e.level(e.from, e.to)/2
	if from >= fewest && e.level(0, from) >= half {
		e.from = 0
	}
	if len(e.late)-to >= fewest && e.level(to, len(e.late)) >= half {
		e.to = len(e.late)
	}
	return e.length() > to-from
}

// level returns the median lateness in some blocks, other than serial stages, or NaN.
func (a account) level(from, to int) float64 {
	return median(calc.Filter(a.late[from:to], func(late float64) bool { return late < alone }))
}

// longestRun returns the blocks in which the late ones most outnumber the rest, of which each counts double.
func longestRun(late []float64, isLate func(int) bool) (from, to int) {
	start, score, best := 0, 0, 0
	for b := range late {
		if score <= 0 {
			start, score = b, 0
		}
		switch {
		case isLate(b):
			score++
		case !math.IsNaN(late[b]):
			score -= 2
		}
		if score > best {
			from, to, best = start, b+1, score
		}
	}
	return from, to
}

func (e *episode) length() int { return e.to - e.from }

// overlaps reports whether most of the shorter of two lies within the other.
func (e *episode) overlaps(other *episode) bool {
	return 2*(min(e.to, other.to)-max(e.from, other.from)) > min(e.length(), other.length())
}

// unitMean is a unit's lateness over some blocks.
type unitMean struct {
	Unit
	late float64
	// noise is the standard error of that.
	noise float64
}

// means returns those of the units that are known in half of some blocks, the latest first.
func (t *testimony) means(from, to int) []unitMean {
	var all []unitMean
	for _, a := range t.accounts {
		if known := calc.Known(a.late[from:to]); 2*len(known) >= to-from {
			all = append(all, unitMean{a.Unit, calc.Mean(known), deviation(known) / math.Sqrt(float64(len(known)))})
		}
	}
	slices.SortStableFunc(all, func(a, b unitMean) int { return cmp.Compare(b.late, a.late) })
	return all
}

// nodesOf keeps the order.
func nodesOf(units []unitMean) []string {
	var nodes []string
	seen := map[string]bool{}
	for _, u := range units {
		if !seen[u.Node] {
			nodes = append(nodes, u.Node)
		}
		seen[u.Node] = true
	}
	return nodes
}
