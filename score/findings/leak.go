package findings

import (
	"context"
	"slices"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

// riseToKill looks for a steady rise in a node's memory up to a kill. The slices of the whole
// job hide one that is brief or is followed by a long wait, so this reads the node again, finely.
func (s *examiner) riseToKill(ctx context.Context, u *measure.Use) (growth, bool, error) {
	var tracks []*measure.Track
	for _, probe := range measure.Traced(s.Probes(quantity.Memory())...) {
		each, err := s.ReadEach(ctx, []string{u.Node}, probe)
		if err != nil {
			return growth{}, false, err
		}
		tracks = calc.Filter(each[0], (*measure.Track).Measured)
		if len(tracks) > 0 {
			break
		}
	}
	trace := s.TraceOf(tracks)
	var levels []float64
	var periods []metric.Period
	for i := range measure.TraceSlices {
		if bytes, ok := trace.Mean(i); ok {
			levels, periods = append(levels, bytes/u.Limit), append(periods, trace.Slice(i))
		}
	}
	if len(levels) == 0 {
		return growth{}, false, nil
	}
	// Memory may stay at the limit for a while, as the kernel frees what it can.
	const nearTop = 0.99
	highest := slices.Max(levels)
	top := slices.IndexFunc(levels, func(level float64) bool { return level >= nearTop*highest })
	const fewestSamples, leastSeconds, shrink = 6, 5, 0.75
	shortest := max(leastSeconds, fewestSamples*s.Resource("memory").Resolution)
	for length := top; length >= risingParts; length = int(shrink * float64(length)) {
		from := top - length
		since := metric.Period{From: periods[from].From, To: periods[top].To}
		if s.RunningSeconds(since) < shortest {
			break
		}
		if perPart, steady := steadyRise(levels[from : top+1]); steady {
			g := growth{Use: u, since: since, start: levels[from], level: max(levels[top], u.PeakShare), killed: true}
			g.perSecond = perPart * risingParts / s.RunningSeconds(since)
			return g, true, nil
		}
	}
	return growth{}, false, nil
}

// risingParts is how many equal parts of a rise must each lie above the last. A step lifts two at most.
const risingParts = 4

// steadyRise reports whether levels rose at much the same rate throughout, and by how much from one part to the next.
func steadyRise(levels []float64) (perPart float64, steady bool) {
	part := func(i int) float64 {
		return calc.Mean(levels[i*len(levels)/risingParts : (i+1)*len(levels)/risingParts])
	}
	var steps []float64
	for i := 1; i < risingParts; i++ {
		steps = append(steps, part(i)-part(i-1))
	}
	const unevenness = 2
	return calc.Median(steps), slices.Min(steps) >= leastRise && slices.Max(steps) <= unevenness*slices.Min(steps)
}
