// Package rhythm finds the steps of a job in one of its signals. A step's length drifts, and checkpoints
// and changes of phase break the rhythm, so it is measured in windows, and each step is then found by its shape.
//
// A signal has a value for each tick, which is NaN if unknown. All lengths and positions are in ticks.
package rhythm

import (
	"cmp"
	"slices"

	"strobe/internal/periodic"
	"strobe/score/internal/calc"
)

const (
	// FewestTicks is the shortest step that can be told. Shorter ones beat against the ticks,
	// and may pass for any length.
	FewestTicks = 3
	// The windows grow by a factor of windowGrowth, from shortestWindow to the whole signal.
	shortestWindow, windowGrowth = 48, 3
	// leastCover is the share of a signal in which short steps must be found for longer ones not to be preferred.
	leastCover = 0.3
	// Windows whose periods differ by less than this factor have the same rhythm.
	sameRhythm = 1.15
)

// Stretch is the ticks from From up to To, in which the signal repeats every Period.
type Stretch struct {
	From, To int
	Period   float64
	// Strength is the autocorrelation at that lag.
	Strength float64
}

// Rhythm is the stretches of a signal that have one, in order.
type Rhythm []Stretch

// Find returns the rhythm of a signal, which is empty if nothing repeats. Of several,
// such as steps and checkpoints, it takes the fastest that holds for a good part of the time.
func Find(values []float64) Rhythm {
	var best Rhythm
	for length := shortestWindow; ; length *= windowGrowth {
		found := inWindows(values, min(length, len(values)))
		if best.Ticks() < int(leastCover*float64(len(values))) {
			if found.Ticks() > best.Ticks() {
				best = found
			}
		} else {
			// Steps that have grown longer in mid-job may need the longer windows.
			return best.filledFrom(found)
		}
		if length >= len(values) {
			return best
		}
	}
}

// inWindows divides the signal evenly, into windows of at least the given length.
func inWindows(values []float64, length int) Rhythm {
	var found Rhythm
	count := len(values) / max(1, length)
	for i := range count {
		from, to := i*len(values)/count, (i+1)*len(values)/count
		window := values[from:to]
		if known := len(calc.Known(window)); known < max(4*FewestTicks, len(window)/2) {
			continue
		}
		if period, strength, _ := periodic.FindDespiteOutliers(window); period >= FewestTicks {
			found = found.joined(Stretch{From: from, To: to, Period: period, Strength: strength})
		}
	}
	return found
}

// joined adds a stretch at the end, as a part of the last one if it continues that.
func (r Rhythm) joined(next Stretch) Rhythm {
	if len(r) == 0 {
		return Rhythm{next}
	}
	last := &r[len(r)-1]
	if last.To != next.From || max(last.Period, next.Period) > sameRhythm*min(last.Period, next.Period) {
		return append(r, next)
	}
	weight := float64(next.To-next.From) / float64(next.To-last.From)
	last.To = next.To
	last.Period += weight * (next.Period - last.Period)
	last.Strength += weight * (next.Strength - last.Strength)
	return r
}

// filledFrom adds the parts of another rhythm that lie in the gaps of r, where their steps are of a like length.
func (r Rhythm) filledFrom(other Rhythm) Rhythm {
	const mostLonger = 3
	all := slices.Clone(r)
	for _, s := range calc.Filter(other, func(s Stretch) bool { return s.Period <= mostLonger*r.Period() }) {
		for _, taken := range r {
			if taken.To <= s.From || taken.From >= s.To {
				continue
			}
			if taken.From > s.From {
				all = append(all, Stretch{From: s.From, To: taken.From, Period: s.Period, Strength: s.Strength})
			}
			s.From = taken.To
		}
		if s.From < s.To {
			all = append(all, s)
		}
	}
	slices.SortFunc(all, func(a, b Stretch) int { return a.From - b.From })
	var filled Rhythm
	for _, s := range all {
		filled = filled.joined(s)
	}
	return filled
}

// Ticks returns how many have a rhythm.
func (r Rhythm) Ticks() int {
	total := 0
	for _, s := range r {
		total += s.To - s.From
	}
	return total
}

// Period returns the median over time, or 0 if there is no rhythm.
func (r Rhythm) Period() float64 {
	byPeriod := slices.SortedFunc(slices.Values(r), func(a, b Stretch) int { return cmp.Compare(a.Period, b.Period) })
	left := r.Ticks() / 2
	for _, s := range byPeriod {
		left -= s.To - s.From
		if left < 0 {
			return s.Period
		}
	}
	return 0
}

// Within returns the parts of r that lie between two ticks.
func (r Rhythm) Within(from, to int) Rhythm {
	var within Rhythm
	for _, s := range r {
		s.From, s.To = max(s.From, from), min(s.To, to)
		if s.From < s.To {
			within = append(within, s)
		}
	}
	return within
}
