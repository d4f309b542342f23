package lateness

import (
	"context"
	"math"
	"math/cmplx"
	"slices"
	"time"

	"strobe/score/internal/calc"
	"strobe/score/internal/rhythm"
	"strobe/score/internal/signals"
)

// window is a part of the job, on a few nodes.
type window struct {
	*signals.Grid
	rhythm rhythm.Rhythm
	steps  []rhythm.Step
}

// beat is the signal that shows a job's steps best.
type beat struct {
	found  bool
	signal signals.Signal
	// step is in ticks, and cover is the share of time that has it.
	step, cover float64
	// isCertain means that no faster rhythm could look like this one.
	isCertain bool
}

// findBeat tries the signals in turn, until one has a rhythm for most of the time.
func (c *course) findBeat(ctx context.Context, grids []*signals.Grid) ([]window, error) {
	const leastCover, enoughCover = 0.25, 0.6
	candidates := []signals.Signal{signals.Sent, signals.InMPI, signals.UserCPU, signals.CPU, signals.Power, signals.MemoryBandwidth}
	if c.onGPUs {
		candidates = []signals.Signal{signals.Sent, signals.SMActivity, signals.GPUPower, signals.GPUInUse}
	}
	c.tick, c.beat = grids[0].Step, beat{}
	best := make([]window, len(grids))
	for i, g := range grids {
		best[i].Grid = g
	}
	for _, signal := range candidates {
		for _, g := range grids {
			if err := g.Load(ctx, signal, signals.Sent, signals.IO); err != nil {
				return nil, err
			}
		}
		if signal != signals.Sent {
			c.inStep = c.inStep || c.showsCoupling(grids[len(grids)/2], signal)
		}
		if b, windows := beatOf(grids, signal); b.cover >= max(leastCover, c.beat.cover) {
			c.beat, best = b, windows
		}
		if c.beat.cover >= enoughCover && c.isCoupled() {
			break
		}
	}
	return best, nil
}

func beatOf(grids []*signals.Grid, signal signals.Signal) (beat, []window) {
	const fewestSteps = 8
	b := beat{found: true, signal: signal}
	var windows []window
	var all rhythm.Rhythm
	ticks := 0
	for _, g := range grids {
		r, values := rhythmOf(g.Table(signal))
		// Values that are held over several ticks repeat by themselves.
		isTooFast := time.Duration(r.Period()*float64(g.Step)) < rhythm.FewestTicks*g.Table(signal).Interval
		if isTooFast || isOfCheckpoints(g, r) {
			r = nil
		}
		b.isCertain = b.isCertain || len(r) > 0 && isNoAlias(g, signal, values, r)
		windows, all, ticks = append(windows, window{g, r, r.Steps(values)}), append(all, r...), ticks+g.Len
	}
	b.step = all.Period()
	if b.step > 0 && float64(all.Ticks()) >= fewestSteps*b.step {
		b.cover = float64(all.Ticks()) / float64(ticks)
	}
	return b, windows
}

// rhythmOf goes by the mean of the rows or, if their clocks disagree too much for that, by one of them.
func rhythmOf(t *signals.Table) (rhythm.Rhythm, []float64) {
	if len(t.Rows) == 0 {
		return nil, nil
	}
	values := widened(t.Mean())
	r := rhythm.Find(values)
	if 2*r.Ticks() < len(values) {
		one := widened(t.Rows[len(t.Rows)/2].Values)
		if alone := rhythm.Find(one); alone.Ticks() > r.Ticks() {
			return alone, one
		}
	}
	// If one node sends in the middle of the others' step, the mean has two bursts to a step, and that node has one.
	if lag := int(math.Round(r.Period())); lag > 0 {
		least := calc.Greatest(t.Rows, func(row signals.Row) float64 { return -correlation(row.Values[lag:], row.Values[:len(values)-lag]) })
		one := widened(least.Values)
		alone := rhythm.Find(one)
		if times := alone.Period() / r.Period(); times > 1.7 && times < 3.3 && 4*alone.Ticks() >= 3*r.Ticks() {
			return alone, one
		}
	}
	return r, values
}

func widened(values []float32) []float64 {
	return calc.Values(values, func(x float32) float64 { return float64(x) })
}

// isOfCheckpoints reports whether the job's I/O has the rhythm too, and the traffic goes on between: then the steps are shorter.
func isOfCheckpoints(g *signals.Grid, r rhythm.Rhythm) bool {
	io, sent := g.Table(signals.IO).Mean(), calc.Known(g.Table(signals.Sent).Mean())
	// A job that reads its input in each step has that rhythm too, but seldom checkpoints so often.
	const alike, closest, trickle = 0.15, 30 * time.Second, 0.02
	if io == nil || time.Duration(r.Period()*float64(g.Step)) < closest || len(sent) > 0 && calc.Median(sent) < max(leastTraffic, trickle*calc.Mean(sent)) {
		return false
	}
	return math.Abs(rhythm.Find(widened(io)).Period()/r.Period()-1) < alike
}

// isNoAlias rules out that the rhythm is only the beat of faster steps against the ticks. A rate is a mean over its tick,
// which damps such a beat: for a period of P ticks, its amplitude is at most 2 sin(π/P) / (π - π/P) of the mean.
// A GPU's gauges are means over a tenth of a second or more, so only they need to be read about that often.
func isNoAlias(g *signals.Grid, signal signals.Signal, values []float64, r rhythm.Rhythm) bool {
	if slices.Contains([]signals.Signal{signals.GPUPower, signals.GPUInUse}, signal) {
		return g.Table(signal).Interval <= 250*time.Millisecond
	}
	longest := calc.Greatest(r, func(s rhythm.Stretch) float64 { return float64(s.To - s.From) })
	part := values[longest.From:longest.To]
	angle := math.Pi / longest.Period
	const margin = 1.1
	return median(calc.Values(waves(part, longest.Period), cmplx.Abs)) > margin*mean(part)*2*math.Sin(angle)/(math.Pi-angle)
}

// waves returns the amplitude and phase of the signal at a period, for each two periods of it in turn. That is short
// enough for a period that is only about right. A wave is 0 if one of its values is unknown.
func waves[T float32 | float64](values []T, period float64) []complex128 {
	length := min(len(values), int(math.Round(stepsPerBlock*period)))
	turn := cmplx.Rect(1, -2*math.Pi/period)
	var all []complex128
	for ; length > 0 && len(values) >= length; values = values[length:] {
		var sum float64
		var wave, ofConstant complex128
		phase := complex(1, 0)
		for _, x := range values[:length] {
			sum += float64(x)
			wave += complex(float64(x), 0) * phase
			ofConstant += phase
			phase *= turn
		}
		wave = (wave - complex(sum/float64(length), 0)*ofConstant) * complex(2/float64(length), 0)
		if cmplx.IsNaN(wave) {
			wave = 0
		}
		all = append(all, wave)
	}
	return all
}
