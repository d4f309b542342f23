package hangs

import (
	"math"
	"slices"
	"time"

	"strobe/score/internal/calc"
	"strobe/score/internal/signals"
)

// quietRule says when a pulse has paused, by shares of its level in the cells before that were not quiet.
type quietRule struct {
	// A pause begins below the share enter, and ends above the share leave. The gap between them rides out noise.
	enter, leave float64
	// background, if set, gives the most that may go on in a pause, whatever those shares allow. A burst must be well above it.
	background func(level float64) float64
	// leastLevel is that below which the pulse cannot be told from the background.
	leastLevel float64
}

// limits returns the values at which a pause begins and ends.
func (r quietRule) limits(level float64) (enter, leave float64) {
	if r.background == nil {
		return r.enter * level, r.leave * level
	}
	const burst = 5
	background := r.background(level)
	return min(r.enter*level, background), min(r.leave*level, burst*background)
}

// pause is a run of cells in which a pulse was quiet or unknown.
type pause struct {
	from, to int
	// known counts the cells that were seen to be quiet.
	known int
	// active counts all earlier cells in which the pulse was seen.
	active int
	// sinceFirst is the number of cells since the first of those.
	sinceFirst int
}

// findPauses returns those of a series, and the number of cells in which the pulse was seen.
// The level follows the last memory cells that were not quiet.
func findPauses(values []float32, rule quietRule, memory int) (pauses []pause, active int) {
	var level float64
	var seen, first int
	paused := false
	for i, cell := range values {
		if !signals.Known(cell) {
			if paused {
				pauses[len(pauses)-1].to = i + 1
			}
			continue
		}
		value := float64(cell)
		enter, leave := rule.limits(level)
		if paused {
			paused = value <= leave
		} else if level > rule.leastLevel && value <= enter {
			paused = true
			pauses = append(pauses, pause{from: i, active: active, sinceFirst: i - first})
		}
		if paused {
			last := &pauses[len(pauses)-1]
			last.to = i + 1
			last.known++
			continue
		}
		if value > 3*level {
			// The job has got to work, and what came before was only its start.
			seen = min(seen, 1)
		}
		seen++
		level += (value - level) / float64(min(seen, memory))
		if active == 0 {
			first = i
		}
		if value > rule.leastLevel {
			active++
		}
	}
	return pauses, active
}

// usualPause returns the median length in cells of the last few of some pauses, if they took up
// enough of the time to be the computing part of a step. Otherwise steps are too short to see, and it is 0.
func usualPause(earlier []pause, now int) float64 {
	const few, fewest, leastShare = 9, 2, 0.3
	earlier = earlier[max(0, len(earlier)-few):]
	if len(earlier) < fewest {
		return 0
	}
	lengths := calc.Values(earlier, func(p pause) float64 { return float64(p.known) })
	if calc.Sum(lengths) < leastShare*float64(now-earlier[0].from) {
		return 0
	}
	return calc.Quantile(lengths, 0.49)
}

// coarsen returns the means of so many cells at a time.
func coarsen(values []float32, each int) []float32 {
	if each == 1 {
		return values
	}
	means := make([]float32, len(values)/each)
	for i := range means {
		means[i] = float32(signals.Mean(values[i*each : (i+1)*each]))
	}
	return means
}

// quantileOfRows returns one in each cell. It is unknown unless half of the rows are known.
func quantileOfRows(rows []signals.Row, each int, q float64) []float32 {
	if len(rows) == 0 {
		return nil
	}
	series := make([][]float32, len(rows))
	for i, row := range rows {
		series[i] = coarsen(row.Values, each)
	}
	result := make([]float32, len(series[0]))
	var known []float64
	for cell := range result {
		known = known[:0]
		for _, values := range series {
			if signals.Known(values[cell]) {
				known = append(known, float64(values[cell]))
			}
		}
		result[cell] = signals.Unknown()
		if 2*len(known) >= len(rows) {
			result[cell] = float32(calc.SelectQuantile(known, q))
		}
	}
	return result
}

// The quantiles that pick one of the two middle values of an even number, and the highest.
const (
	lowerMedian = 0.4999
	upperMedian = 0.5
	highest     = 1
)

// cellsIn returns how many cells of some length make up a time, to the nearest and at least one.
func cellsIn(d, cell time.Duration) int { return max(1, int(math.Round(float64(d)/float64(cell)))) }

// withFirstCall adds the pause before any call has ended.
func withFirstCall(calls []float32, pauses []pause) []pause {
	first := pause{from: slices.IndexFunc(calls, signals.Known)}
	if first.from < 0 {
		return pauses
	}
	for first.to = first.from; first.to < len(calls) && (calls[first.to] == 0 || !signals.Known(calls[first.to])); first.to++ {
		if signals.Known(calls[first.to]) {
			first.known++
		}
	}
	if first.known == 0 {
		return pauses
	}
	return append([]pause{first}, pauses...)
}

// isHabitual reports whether the job came out of another pause that was nearly as long as pause i.
func isHabitual(pauses []pause, i int) bool {
	const margin = 1.5
	for k, other := range pauses {
		// The last may not have ended, and one before any work was the job's start.
		isOver := k < len(pauses)-1 && other.active > 0
		if k != i && isOver && margin*float64(other.known) > float64(pauses[i].known) {
			return true
		}
	}
	return false
}

// withoutLastDip drops up to so many of a pause's first cells, while they are well above the rest. A GPU's
// power also dips in every step, and samples that are far apart may have hit the dips of the last steps.
func withoutLastDip(values []float32, p pause, most int) pause {
	const margin = 1.25
	known := calc.Known(values[p.from:p.to])
	floor := calc.Median(known[len(known)/2:])
	for range most {
		if p.known == 1 || !signals.Known(values[p.from]) || float64(values[p.from]) <= margin*floor {
			break
		}
		p.from++
		p.known--
	}
	return p
}

// isOverdue reports whether the job came out of several pauses like checkpoints, and pause i is far longer than any.
// They last the shortest number of cells or more. Pauses that come more often than every so many cells are parts of steps.
func isOverdue(pauses []pause, i, shortest, every int) bool {
	const fewest, margin = 2, 3
	long := calc.Filter(pauses[:i], func(p pause) bool { return p.active > 0 && p.known >= shortest })
	if len(long) < fewest || long[len(long)-1].from-long[0].from < every*(len(long)-1) {
		return false
	}
	return !slices.ContainsFunc(long, func(p pause) bool { return margin*p.known > pauses[i].known })
}
