package rhythm

import (
	"math"
	"slices"

	"strobe/score/internal/calc"
)

// Step runs from one point of the signal's shape to the same point of the next. Its ends lie between ticks.
type Step struct{ From, To float64 }

const (
	// leastLikeness is the correlation with the usual shape from which some ticks are a step.
	leastLikeness = 0.5
	// A step may be shorter or longer than the period by these factors. A longer one holds a pause.
	shortestStep, longestStep = 0.7, 1.4
)

// Steps returns those of the signal in which r was found, in order. Each begins where the signal rises most
// steeply. Those that are unlike the rest, such as one with a checkpoint, are left out.
func (r Rhythm) Steps(values []float64) []Step {
	var steps []Step
	for _, s := range r {
		starts := stepStarts(values[s.From:s.To], s.Period)
		for i := 1; i < len(starts); i++ {
			if starts[i]-starts[i-1] <= longestStep*s.Period {
				steps = append(steps, Step{float64(s.From) + starts[i-1], float64(s.From) + starts[i]})
			}
		}
	}
	return steps
}

// stepStarts matches a few samples of the signal against all of it. The mean of
// the matches of the best is the usual shape, which is then matched in turn.
func stepStarts(values []float64, period float64) []float64 {
	const samples = 3
	length := int(math.Round(period))
	if len(values) < 3*length {
		return nil
	}
	var best []float64
	for i := 1; i <= samples; i++ {
		from := i * (len(values) - length) / (samples + 1)
		if starts := matches(values, values[from:from+length], period); len(starts) > len(best) {
			best = starts
		}
	}
	if len(best) == 0 {
		return nil
	}
	shape := meanShape(values, best, length)
	rise := steepestRise(shape)
	// The rise goes in the middle of the shape, where it pins the match best.
	shape = slices.Concat(shape, shape, shape)[length+rise-length/2:][:length]
	starts := matches(values, shape, period)
	for i := range starts {
		starts[i] += float64(length / 2)
	}
	return starts
}

func meanShape(values, starts []float64, length int) []float64 {
	shape := make([]float64, length)
	for i := range shape {
		at := func(start float64) float64 { return values[min(len(values)-1, int(math.Round(start))+i)] }
		shape[i] = calc.Mean(calc.Known(calc.Values(starts, at)))
	}
	return shape
}

// steepestRise returns the tick of a repeating shape that lies highest above the one before it.
func steepestRise(shape []float64) int {
	steepest, greatest := 0, 0.0
	for i := range shape {
		if rise := shape[i] - shape[(i+len(shape)-1)%len(shape)]; rise > greatest {
			steepest, greatest = i, rise
		}
	}
	return steepest
}

// matches returns the positions at which the signal is most like a shape, at least most of a period apart.
func matches(values, shape []float64, period float64) []float64 {
	likeness := make([]float64, len(values)-len(shape)+1)
	for i := range likeness {
		if pairs := calc.PairUp(values[i:], shape); 2*pairs.Count >= len(shape) {
			likeness[i] = pairs.Correlation()
		}
	}
	reach := int(shortestStep * period)
	var positions []float64
	for i := 1; i < len(likeness)-1; i++ {
		before, here, after := likeness[i-1], likeness[i], likeness[i+1]
		if here < leastLikeness || here <= before || here < after {
			continue
		}
		if here < slices.Max(likeness[max(0, i-reach):min(len(likeness), i+reach+1)]) {
			continue
		}
		// The top of the parabola through the three.
		positions = append(positions, float64(i)+(after-before)/(2*(2*here-before-after)))
		i += reach
	}
	return positions
}
