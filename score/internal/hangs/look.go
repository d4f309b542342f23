package hangs

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"strobe/metric"
	"strobe/score/internal/calc"
	"strobe/score/internal/signals"
)

// idleShare is the share of its earlier use below which a CPU does nothing.
const idleShare = 0.15

// lead is the time before a stall that shows the job at work.
func (st *stall) lead() metric.Period {
	return metric.Period{From: st.From.Add(-max(30*time.Second, 3*st.step, 4*st.interval)), To: st.From}
}

// settled is the last of a stall, without its edges. Averaged power lags at the start, and processes exit or resume at the end.
func (st *stall) settled() metric.Period {
	edge := max(3*time.Second, st.interval)
	to := st.To.Add(-edge)
	return metric.Period{From: max(st.From.Add(edge), to.Add(-max(time.Minute, 4*st.interval))), To: to}
}

// change is a signal on a node or GPU, before a stall and in it. What is unknown is NaN.
type change struct {
	node, instance string
	// before and during are means, and peak is the level of the busiest tenth of the time before.
	before, peak, during float64
	// ripple is the standard deviation in the stall. It takes two samples.
	ripple float64
	// set is the one that it was read from.
	set string
}

// closeLook has every node's changes, by signal, in order of node and instance.
type closeLook map[signals.Signal][]change

func lookedAt() []signals.Signal {
	return []signals.Signal{
		signals.Sent, signals.Received, signals.EthernetSent, signals.IO, signals.Metadata, signals.IOStall, signals.MemoryStall, signals.BlockedThreads,
		signals.CPU, signals.UserCPU, signals.Processes, signals.Memory, signals.Power, signals.MemoryBandwidth,
		signals.GPUInUse, signals.SMActivity, signals.GPUPower, signals.GPUMemoryBusy, signals.GPULinkSent, signals.GPUMemory,
		signals.MPICalls, signals.AppCounts, signals.AppCalls,
	}
}

func (s *Search) lookClosely(ctx context.Context, st stall) (closeLook, error) {
	const nodesAtOnce, ticks = 512, 120
	look := closeLook{}
	grid := func(p metric.Period, nodes []string) *signals.Grid {
		step := signals.StepFor(p, st.interval, ticks)
		// A grid begins on a multiple of its step, which must not reach back before the period.
		p.From = p.From.Add(step - time.Microsecond)
		return s.Signals.Grid(p, step, nodes)
	}
	for nodes := range slices.Chunk(s.Nodes, nodesAtOnce) {
		before, during := grid(st.lead(), nodes), grid(st.settled(), nodes)
		for _, g := range []*signals.Grid{before, during} {
			if err := g.Load(ctx, lookedAt()...); err != nil {
				return nil, err
			}
		}
		for _, signal := range lookedAt() {
			look[signal] = append(look[signal], changesOf(before.Table(signal), during.Table(signal), nodes)...)
		}
	}
	return look, nil
}

func changesOf(before, during *signals.Table, nodes []string) (changes []change) {
	nan := math.NaN()
	for _, node := range nodes {
		first := len(changes)
		changeOf := func(row signals.Row) *change {
			i := slices.IndexFunc(changes[first:], func(c change) bool { return c.instance == row.Instance })
			if i < 0 {
				i = len(changes) - first
				changes = append(changes, change{node: node, instance: row.Instance, set: row.Set, before: nan, peak: nan, during: nan, ripple: nan})
			}
			return &changes[first+i]
		}
		for _, row := range before.Of(node) {
			c, values := changeOf(row), calc.Known(row.Values)
			c.before, c.peak = calc.Mean(values), calc.Quantile(values, 0.9)
		}
		for _, row := range during.Of(node) {
			c := changeOf(row)
			// A job's own rows end with its processes, and the node's that stand in for them measure something else.
			if row.Set == c.set {
				c.during, c.ripple = stat.MeanStdDev(calc.Known(row.Values), nil)
			}
		}
	}
	return changes
}

// seen returns a signal's changes that have a value in the stall.
func (l closeLook) seen(signal signals.Signal) []change {
	return calc.Filter(l[signal], func(c change) bool { return !math.IsNaN(c.during) })
}

// byNode indexes a signal that has one row for each node.
func (l closeLook) byNode(signal signals.Signal) map[string]change {
	index := map[string]change{}
	for _, c := range l.seen(signal) {
		index[c.node] = c
	}
	return index
}

// anyAbove reports whether a signal's mean in the stall is over a limit anywhere.
func (l closeLook) anyAbove(signal signals.Signal, limit float64) bool {
	return slices.ContainsFunc(l[signal], func(c change) bool { return c.during > limit })
}

// most reports whether something holds for more than half of the changes.
func most(changes []change, holds func(change) bool) bool {
	return 2*len(calc.Filter(changes, holds)) > len(changes)
}

func during(c change) float64 { return c.during }

// outliers returns the changes that lie below the others in the stall, or above them if sign is 1, and did not before.
// They must differ by a margin, which is a function of the others' median, and by far more than the others do among themselves.
func outliers(changes []change, sign float64, margin func(median float64) float64) []change {
	const deviations = 6
	if len(changes) < 2 {
		return nil
	}
	// Of two nodes, the one that is not suspected sets the standard.
	q := upperMedian
	if sign > 0 {
		q = lowerMedian
	}
	usual := calc.Quantile(calc.Values(changes, during), q)
	scatter := calc.Quantile(calc.Values(changes, func(c change) float64 { return math.Abs(c.during - usual) }), lowerMedian)
	least := max(margin(usual), deviations*scatter)
	var usualBefore float64
	if known := calc.Filter(changes, func(c change) bool { return !math.IsNaN(c.before) }); len(known) > 0 {
		usualBefore = calc.Quantile(calc.Values(known, func(c change) float64 { return c.before }), q)
	}
	found := calc.Filter(changes, func(c change) bool {
		gap := sign * (c.during - usual)
		// A node with fewer ranks differs all along, in proportion. One with no earlier value may be such a node.
		gapBefore := sign * (c.before - usualBefore)
		return gap > least && gap-gapBefore*max(1, usual/usualBefore) > least/2
	})
	slices.SortStableFunc(found, func(a, b change) int { return cmp.Compare(sign*b.during, sign*a.during) })
	return found
}
