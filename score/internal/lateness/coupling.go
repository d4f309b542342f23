package lateness

import (
	"context"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"strobe/metric"
	"strobe/score/internal/calc"
	"strobe/score/internal/signals"
)

// isCoupled reports whether the job's parts wait for each other. If not, a slow one holds up only itself.
func (c *course) isCoupled() bool { return c.waitsInMPI || c.communicates || c.inStep }

// communicates tells an exchange between the job's parts from traffic to and from a file system.
func communicates(ctx context.Context, in Input, g *signals.Grid) (bool, error) {
	if len(in.Job.Nodes) == 1 {
		err := g.Load(ctx, signals.GPULinkSent)
		return typical(g, signals.GPULinkSent) >= leastTraffic, err
	}
	// Checkpoints and input move the means, but seldom the medians over time.
	usual := func(signal signals.Signal) float64 {
		values := g.Table(signal).Mean()
		var means []float64
		for part := range slices.Chunk(values, max(1, len(values)/10)) {
			means = append(means, signals.Mean(part))
		}
		return median(means)
	}
	const mostLopsided, mostlyFiles = 4, 0.8
	sent, received := usual(signals.Sent), usual(signals.Received)
	if math.IsNaN(received) {
		received = sent
	}
	isExchange := min(sent, received) >= leastTraffic && max(sent, received) <= mostLopsided*min(sent, received)
	return isExchange && !(usual(signals.IO) >= mostlyFiles*(sent+received)), nil
}

// showsCoupling reports whether the rows of a signal are in step. Each is paired with one far from it,
// which is on another node if there are several.
//
// Traces of GPUs often have no traffic, and nodes that were read at different instants or by clocks that disagree.
// There it is enough that the GPUs of a node are in step, or that nodes are once their clocks are aligned.
func (c *course) showsCoupling(g *signals.Grid, signal signals.Signal) bool {
	const mostPairs = 8
	rows := g.Table(signal).Rows
	var far, near []pair
	for i, row := range rows[:min(len(rows)/2, mostPairs)] {
		far = append(far, pair{row.Values, rows[i+len(rows)/2].Values})
	}
	if areInStep(far) {
		return true
	}
	if c.hasTraffic || !c.onGPUs || len(g.Nodes) == 1 {
		return false
	}
	for _, node := range g.Nodes {
		if gpus := g.Table(signal).Of(node); len(gpus) > 1 {
			near = append(near, pair{gpus[0].Values, gpus[len(gpus)/2].Values})
		}
	}
	if areInStep(near) {
		return true
	}
	for i := range far {
		far[i] = far[i].aligned(g.Step)
	}
	return areInStep(far)
}

// keepsItsOwnPace reports whether the one unit that seemed last rises and falls with no regard to a peer.
// Independent tasks of one speed stay in step, and so seem coupled, but nobody waits for a slower one among them.
func (j *judge) keepsItsOwnPace(ctx context.Context, d *Delay) (bool, error) {
	const mostTicks, unrelated = 1024, 0.25
	if j.communicates || j.waitsInMPI || len(d.Last) > 1 || d.Sign != BusiestOnAverage && d.Sign != BusyLongest {
		return false, nil
	}
	suspect := d.Last[0]
	other := j.survey.nodes[(slices.Index(j.survey.nodes, suspect.Node)+1)%len(j.survey.nodes)]
	period := metric.Period{From: max(d.Period.From, d.Period.To.Add(-mostTicks*j.tick)), To: d.Period.To}
	g := j.Signals.Grid(period, j.tick, slices.Compact(slices.Sorted(slices.Values([]string{suspect.Node, other}))))
	if err := g.Load(ctx, d.Signal); err != nil {
		return false, err
	}
	// A peer on its own node was read at the same instants.
	rows := slices.Concat(g.Table(d.Signal).Of(suspect.Node), g.Table(d.Signal).Of(other))
	own, peer := slices.IndexFunc(rows, suspect.has), slices.IndexFunc(rows, func(r signals.Row) bool { return !suspect.has(r) })
	if own < 0 || peer < 0 {
		return false, nil
	}
	p := pair{rows[own].Values, rows[peer].Values}.aligned(g.Step)
	// One that never waits may be flat, and so related to nothing.
	return 2*variation(p.a) >= variation(p.b) && correlation(p.a, p.b) < unrelated, nil
}

// variation is the standard deviation of the known values, as a share of their mean.
func variation(values []float32) float64 {
	mean, deviation := stat.MeanStdDev(calc.Known(values), nil)
	return deviation / mean
}

// pair is two rows of one length.
type pair struct{ a, b []float32 }

// shifted moves b earlier by some ticks, and keeps the part that both have.
func (p pair) shifted(ticks int) pair {
	if ticks < 0 {
		return pair{p.a[-ticks:], p.b[:len(p.b)+ticks]}
	}
	return pair{p.a[:len(p.a)-ticks], p.b[ticks:]}
}

// aligned returns the shift, of at most what clocks may be off by, that fits best in the middle of the rows.
func (p pair) aligned(tick time.Duration) pair {
	const mostCompared, mostClockError = 1024, 5 * time.Second
	mostTicks := min(int(mostClockError/tick), len(p.a)/8)
	best, highest := p, 0.0
	for ticks := -mostTicks; ticks <= mostTicks; ticks++ {
		s := p.shifted(ticks)
		margin := max(0, len(s.a)-mostCompared) / 2
		if fit := correlation(s.a[margin:len(s.a)-margin], s.b[margin:len(s.b)-margin]); fit > highest {
			best, highest = s, fit
		}
	}
	return best
}

// areInStep reports whether pairs rise and fall together throughout, as independent tasks do only at their start and end.
func areInStep(pairs []pair) bool {
	const parts, leastCorrelation = 7, 0.5
	var correlations []float64
	for _, p := range pairs {
		for part := range parts {
			from, to := part*len(p.a)/parts, (part+1)*len(p.a)/parts
			correlations = append(correlations, correlation(p.a[from:to], p.b[from:to]))
		}
	}
	return median(correlations) >= leastCorrelation
}

// correlation is 0 if either is flat, or little is known.
func correlation(a, b []float32) float64 {
	const leastVariation = 0.01
	pairs := calc.PairUp(a, b)
	if pairs.Count < readingsPerBlock || !pairs.VaryBy(leastVariation) {
		return 0
	}
	return pairs.Correlation()
}
