package lateness

import (
	"context"
	"math"
	"slices"
	"time"

	"strobe/metric"
	"strobe/score/internal/calc"
	"strobe/score/internal/rhythm"
	"strobe/score/internal/signals"
)

const (
	// A job is judged in at most about mostBlocks, each of at least stepsPerBlock and readingsPerBlock.
	mostBlocks, stepsPerBlock, readingsPerBlock = 60, 2, 8
	// A delay must last for fewestBlocks, and for shortestDelay.
	fewestBlocks, shortestDelay = 4, 20 * time.Second
	// leastTraffic, in bytes a second each way, is more than a node's daemons make.
	leastTraffic = 20e3
)

// block is a few steps of the job.
type block struct {
	metric.Period
	// step is their length in ticks, or 0 if no rhythm shows.
	step float64
	// timed is the mean length of those that could be told apart, or NaN. It is more exact, and not always there.
	timed float64
	// traffic is the bytes a second that a typical node sent, or NaN.
	traffic float64
}

// course is what a few of a job's nodes tell of it as a whole.
type course struct {
	// tick is that of the grids. It is the interval of the rows, unless the job is too long for that.
	tick, interval time.Duration
	// blocks has those in which the job was making steps, in order.
	blocks []block
	// weight is how much of the job's time each second of the blocks stands for.
	weight float64
	beat   beat

	onGPUs, hasLibrary, waitsInMPI, hasTraffic bool
	// communicates means that the nodes or GPUs exchange data, and inStep that they rise and fall together.
	communicates, inStep bool
}

// slowdown returns the share of some blocks' time that the job would have saved at its pace in others, or NaN.
// It goes by the length of the steps, or else by the traffic, which is the same in each step.
func (c *course) slowdown(before, during []block) float64 {
	const fewest = 2
	timed := func(blocks []block) []float64 {
		return calc.Known(calc.Values(blocks, func(b block) float64 { return b.timed }))
	}
	if c.beat.isCertain && len(timed(before)) >= fewest && len(timed(during)) >= fewest {
		return 1 - median(timed(before))/median(timed(during))
	}
	// A block has a whole number of bursts, so the median will not do. One with a checkpoint is left out.
	traffic := func(blocks []block) float64 {
		all := calc.Values(blocks, func(b block) float64 { return b.traffic })
		usual := median(all)
		return calc.Mean(calc.Filter(all, func(x float64) bool { return x > usual/2 && x < 2*usual }))
	}
	return 1 - traffic(during)/traffic(before)
}

// readCourse returns nil if the job has nothing to compare, or is too short.
func readCourse(ctx context.Context, in Input) (*course, error) {
	overview, err := in.Signals.Overview(ctx)
	if err != nil || overview == nil {
		return nil, err
	}
	err = overview.Load(ctx, signals.Sent, signals.Received, signals.CPU, signals.UserCPU, signals.GPUInUse, signals.InMPI, signals.IO)
	if err != nil {
		return nil, err
	}
	const inMPI, busyCPUs = 0.02, 0.005
	c := &course{
		hasLibrary: len(overview.Table(signals.InMPI).Rows) > 0,
		waitsInMPI: len(in.Job.Nodes) > 1 && typical(overview, signals.InMPI) >= inMPI,
		hasTraffic: len(overview.Table(signals.Sent).Rows) > 0,
	}
	c.onGPUs, err = worksOnGPUs(ctx, overview)
	if err != nil {
		return nil, err
	}
	main := signals.CPU
	if c.onGPUs {
		main = signals.GPUPower
	} else if len(in.Job.Nodes) == 1 || typical(overview, signals.CPU) < busyCPUs {
		return nil, nil
	}
	c.communicates, err = communicates(ctx, in, overview)
	if err != nil {
		return nil, err
	}
	windows, err := c.findSteps(ctx, in, overview, main)
	if err != nil {
		return nil, err
	}
	c.cutBlocks(in, windows)
	if len(c.blocks) < fewestBlocks {
		return nil, nil
	}
	return c, nil
}

// worksOnGPUs goes by the best measure that there is, since an imported trace may have only one.
func worksOnGPUs(ctx context.Context, g *signals.Grid) (bool, error) {
	const inUsePct, aboveIdleWatts = 10, 100
	for _, signal := range []signals.Signal{signals.GPUInUse, signals.SMActivity} {
		if err := g.Load(ctx, signal); err != nil || len(g.Table(signal).Rows) > 0 {
			return typical(g, signal) >= inUsePct, err
		}
	}
	err := g.Load(ctx, signals.GPUPower)
	watts := typical(g, signals.GPUPower)
	return watts >= aboveIdleWatts || watts > 0 && len(g.Table(signals.CPU).Rows) == 0, err
}

// isLongAndFlat spares the reading of a long job whose rows can show nothing: they
// have no traffic, timers or GPUs, and its CPUs are steadily busy in a look at its middle.
func isLongAndFlat(ctx context.Context, in Input) (bool, error) {
	const nodes, ticks, longJob, steady = 3, 256, 16, 0.02
	interval, err := in.Signals.Interval(ctx, signals.CPU)
	whole, length := in.Job.Period(), ticks*interval
	if err != nil || interval == 0 || whole.To.Sub(whole.From) < longJob*length {
		return false, err
	}
	middle := (whole.From + whole.To) / 2
	g := in.Signals.Grid(metric.Period{From: middle, To: middle.Add(length)}, interval, in.Signals.Spread(nodes))
	telling := []signals.Signal{signals.Sent, signals.InMPI, signals.AppTime, signals.GPUInUse, signals.SMActivity, signals.GPUPower}
	activity := []signals.Signal{signals.UserCPU, signals.CPU, signals.Power, signals.MemoryBandwidth}
	if err := g.Load(ctx, telling...); err != nil || slices.ContainsFunc(telling, func(s signals.Signal) bool { return len(g.Table(s).Rows) > 0 }) {
		return false, err
	}
	err = g.Load(ctx, activity...)
	varies := func(r signals.Row) bool { return variation(r.Values) > steady }
	return typical(g, signals.CPU) > 0 && !slices.ContainsFunc(activity, func(s signals.Signal) bool { return slices.ContainsFunc(g.Table(s).Rows, varies) }), err
}

func hasSeveralUnits(in Input) bool {
	gpus := 0
	for _, ofMake := range in.Job.GPUs {
		for node, devices := range ofMake.Devices {
			gpus += len(calc.Filter(devices, func(address string) bool { return ofMake.IsOwn(node, address) }))
		}
	}
	return len(in.Job.Nodes) > 1 || gpus > 1
}

// typical returns the median of the rows' means, or NaN.
func typical(g *signals.Grid, signal signals.Signal) float64 {
	return median(calc.Values(g.Table(signal).Rows, func(r signals.Row) float64 { return signals.Mean(r.Values) }))
}

// findSteps returns the windows in which to judge the job. A long job's overview is too coarse for
// short steps, so some windows of it are read at the rows' own interval.
func (c *course) findSteps(ctx context.Context, in Input, overview *signals.Grid, main signals.Signal) ([]window, error) {
	const count, ticks = 12, 2048
	if err := overview.Load(ctx, main); err != nil {
		return nil, err
	}
	c.interval = overview.Table(main).Interval
	if c.interval == 0 {
		c.interval = overview.Step
	}
	if length := ticks * c.interval; overview.Step >= 2*c.interval && time.Duration(overview.Len)*overview.Step > count*length {
		var grids []*signals.Grid
		for i := range count {
			end := overview.Time((i + 1) * overview.Len / count)
			grids = append(grids, in.Signals.Grid(metric.Period{From: end.Add(-length), To: end}, c.interval, overview.Nodes))
		}
		windows, err := c.findBeat(ctx, grids)
		c.weight = float64(overview.Len) * overview.Step.Seconds() / (count * length.Seconds())
		if err != nil || c.beat.found {
			return windows, err
		}
	}
	c.weight = 1
	return c.findBeat(ctx, []*signals.Grid{overview})
}

// cutBlocks leaves out the time in which the job hung, or had next to no traffic, as in its start or a serial stage.
func (c *course) cutBlocks(in Input, windows []window) {
	for _, w := range windows {
		sent := w.Table(signals.Sent).Mean()
		length := max(w.Len*len(windows)/mostBlocks, int(math.Ceil(stepsPerBlock*c.beat.step)), int(readingsPerBlock*max(c.interval, c.tick)/c.tick))
		count := w.Len / length
		for i := range count {
			from, to := i*w.Len/count, (i+1)*w.Len/count
			b := block{Period: metric.Period{From: w.Time(from), To: w.Time(to)}, step: w.rhythm.Within(from, to).Period(), traffic: math.NaN()}
			within := calc.Filter(w.steps, func(s rhythm.Step) bool { return s.To > float64(from) && s.To <= float64(to) })
			b.timed = mean(calc.Values(within, func(s rhythm.Step) float64 { return s.To - s.From }))
			if b.step == 0 {
				b.step = c.beat.step
			}
			if sent != nil && len(in.Job.Nodes) > 1 {
				b.traffic = typicalIn(w.Table(signals.Sent), from, to)
			}
			if !slices.ContainsFunc(in.Stopped, func(p metric.Period) bool { return p.Overlap(b.From, b.To) > 0 }) {
				c.blocks = append(c.blocks, b)
			}
		}
	}
	known := calc.Known(calc.Values(c.blocks, func(b block) float64 { return b.traffic }))
	if len(known) > 0 {
		const nextToNone = 0.1
		least := nextToNone * calc.Quantile(known, 0.6)
		c.blocks = slices.DeleteFunc(c.blocks, func(b block) bool { return b.traffic < least })
	}
}

func typicalIn(t *signals.Table, from, to int) float64 {
	return median(calc.Values(t.Rows, func(r signals.Row) float64 { return signals.Mean(r.Values[from:to]) }))
}
