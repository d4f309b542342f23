package hangs

import (
	"cmp"
	"context"
	"slices"
	"time"

	"strobe/metric"
	"strobe/score/internal/calc"
	"strobe/score/internal/signals"
)

// ending is the last cell in which a node or GPU was active.
type ending struct {
	signals.Row
	cell int
}

// stoppedFirst returns the node whose traffic, or whose GPU's work, ended clearly before every other's, if there is one.
func (c *scene) stoppedFirst(ctx context.Context) ([]Suspect, error) {
	if c.gpus.count() > 1 {
		if found, err := c.firstToEnd(ctx, signals.GPUPower, c.gpus.count()); found != nil || err != nil {
			return found, err
		}
	}
	if len(c.Nodes) < 2 {
		return nil, nil
	}
	return c.firstToEnd(ctx, signals.Sent, len(c.Nodes))
}

func (c *scene) firstToEnd(ctx context.Context, signal signals.Signal, rows int) ([]Suspect, error) {
	const ticks = 600
	interval, err := c.Signals.Interval(ctx, signal)
	if err != nil || interval == 0 {
		return nil, err
	}
	if signal == signals.GPUPower {
		interval = max(interval, time.Second/2) // boards average their power over up to a second
	}
	period := metric.Period{From: c.lead().From, To: c.From.Add(max(10*time.Second, c.step, 3*interval))}
	g := c.Signals.Grid(period, signals.StepFor(period, interval, min(ticks, signals.MaxCells/rows)), c.Nodes)
	if err := g.Load(ctx, signal); err != nil {
		return nil, err
	}
	endings := endingsOf(g.Table(signal).Rows, signal)
	if len(endings) < 2 {
		return nil, nil
	}
	first, usual := endings[0], endings[len(endings)/2]
	next := slices.IndexFunc(endings, func(e ending) bool { return e.Node != first.Node })
	if next < 0 {
		next = 1
	}
	// One cell can part those that stop at the same moment, and the others must agree better among themselves.
	lead := endings[next].cell - first.cell
	if lead < 2 || lead < usual.cell-endings[next].cell {
		return nil, nil
	}
	// Nodes that went on sending for several steps were not waiting for it.
	if signal == signals.Sent && time.Duration(lead)*g.Step > max(10*time.Second, 2*c.step, 3*interval) {
		return nil, nil
	}
	// A clock that is behind would look the same. But then all else on that node would have ended early too.
	sameClock := calc.Filter(endings, func(e ending) bool { return e.Node == first.Node })
	if signal == signals.Sent {
		if err := g.Load(ctx, signals.Received); err != nil {
			return nil, err
		}
		sameClock = endingsOf(g.Table(signals.Received).Of(first.Node), signals.Received)
	}
	wentOn := slices.ContainsFunc(sameClock, func(e ending) bool { return e.cell >= first.cell+2 })
	if !wentOn && !wasInStep(first.Values[:first.cell+1], usual.Values, lead) {
		return nil, nil
	}
	seconds := float64(usual.cell-first.cell) * g.Step.Seconds()
	return []Suspect{{Node: first.Node, Sign: StoppedFirst, GPU: first.Instance, Own: seconds}}, nil
}

// endingsOf returns those of the rows that fall quiet with no value missing just then, the earliest first.
func endingsOf(rows []signals.Row, signal signals.Signal) (endings []ending) {
	for _, row := range rows {
		known := calc.Known(row.Values)
		quiet, peak := calc.Median(known[max(0, len(known)-3):]), calc.Quantile(known, 0.95)
		// A little traffic is more than the background, but power must be halfway to that of work.
		limit := 3*quiet + peak/20
		if signal == signals.GPUPower {
			limit = max(1.2*quiet, (quiet+peak)/2)
		}
		cell := len(row.Values) - 1
		for cell >= 0 && (!signals.Known(row.Values[cell]) || float64(row.Values[cell]) <= limit) {
			cell--
		}
		if cell >= 0 && len(calc.Known(row.Values[cell:])) == len(row.Values)-cell {
			endings = append(endings, ending{row, cell})
		}
	}
	slices.SortStableFunc(endings, func(a, b ending) int { return cmp.Compare(a.cell, b.cell) })
	return endings
}

// wasInStep reports whether one's bursts coincided with another's, and no worse than if its clock were behind by lead cells.
func wasInStep(own, other []float32, lead int) bool {
	const fewestCells, alike, slack = 10, 0.6, 0.1
	correlation := func(shift int) float64 {
		pairs := calc.PairUp(own, other[min(shift, len(other)):])
		if pairs.Count < fewestCells {
			return 0
		}
		return pairs.Correlation()
	}
	// A node that misses the last burst is a whole step ahead, and that shift fits as well as none.
	return correlation(0) > alike && correlation(0) > correlation(lead)-slack
}
