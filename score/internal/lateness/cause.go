package lateness

import (
	"context"
	"math"
	"slices"

	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/score/faults"
	"strobe/score/internal/calc"
	"strobe/score/internal/signals"
)

// Cause is a signal in which a unit differed from the typical one, in a way that slows it.
// For NodeCPU, the figures are the CPUs that other work kept busy. CPU means that another job shared the node.
type Cause struct {
	Signal     signals.Signal
	Own, Usual float64
	// GPU is the one that it is about, if any.
	GPU string
	// isWeak means that a unit which is last by design may well show it too.
	isWeak bool
}

// comparison holds units against the others, over the blocks of an episode.
type comparison struct {
	*judge
	from, to int
}

func (j *judge) compareOver(ctx context.Context, e *episode) (comparison, error) {
	wanted := []signals.Signal{
		signals.CPU, signals.NodeCPU, signals.CPUStall, signals.MemoryStall, signals.IOStall, signals.SwapIn, signals.CPUClock, signals.CPUsTooHot, signals.SocketsTooHot,
		signals.LinkRate, signals.LinkErrors, signals.Memory, signals.Processes, signals.MemoryBandwidth, signals.IO, signals.InLustre,
	}
	if j.onGPUs {
		wanted = append(wanted, signals.GPUClock, signals.GPUTooHot, signals.GPUTemperature, signals.GPUPower, signals.GPUMemory, signals.GPUMemoryBusy)
	}
	return comparison{j, e.from, e.to}, j.survey.load(ctx, wanted...)
}

// difference is a figure of a unit, and the median and the highest of the others'. Each may be NaN.
type difference struct {
	signal              signals.Signal
	own, usual, highest float64
}

func (d difference) asCause(gpu string) Cause {
	return Cause{Signal: d.signal, Own: d.own, Usual: d.usual, GPU: gpu}
}

// exceeds reports whether the figure is twice the usual one, and above that by some amount.
func (d difference) exceeds(amount float64) bool { return d.own >= 2*d.usual+amount }

// differ takes the mean over a node's GPUs, if the unit is a node and the signal one of GPUs.
func (c comparison) differ(signal signals.Signal, figure func(*series) []float64, u Unit) difference {
	return c.differBy(mean, signal, figure, u)
}

// differBy is differ with another summary of the blocks than their mean.
func (c comparison) differBy(summary func([]float64) float64, signal signals.Signal, figure func(*series) []float64, u Unit) difference {
	var own, others []float64
	for _, r := range c.survey.tables[signal] {
		value := summary(figure(r)[c.from:c.to])
		if r.node == u.Node && (u.GPU == "" || r.instance == "" || r.instance == u.GPU) {
			own = append(own, value)
		} else if calc.IsFinite(value) {
			others = append(others, value)
		}
	}
	if len(others) == 0 {
		return difference{signal, math.NaN(), math.NaN(), math.NaN()}
	}
	return difference{signal, mean(own), median(others), slices.Max(others)}
}

// slower is the share of the usual clock below which one is a cause. Healthy parts differ by less.
const slower = 0.92

// causes returns a unit's, the weightiest first.
func (c comparison) causes(u Unit) []Cause {
	var all []Cause
	for _, r := range c.survey.tables[signals.GPUPower] {
		if r.node == u.Node && (u.GPU == "" || r.instance == u.GPU) {
			all = append(all, c.causesOnGPU(Unit{r.node, r.instance})...)
		}
	}
	if len(c.survey.tables[signals.GPUPower]) == 0 && u.GPU != "" {
		all = c.causesOnGPU(u)
	}
	all = append(all, c.causesOnNode(u.Node)...)
	return slices.Concat(calc.Filter(all, Cause.isStrong), calc.Filter(all, func(x Cause) bool { return x.isWeak }))
}

func (x Cause) isStrong() bool { return !x.isWeak }

func (c comparison) causesOnGPU(u Unit) []Cause {
	const hotter, hot = 10, 80
	var all []Cause
	clock, lowClock := c.differ(signals.GPUClock, means, u), c.differ(signals.GPUClock, lows, u)
	// At its power cap, a GPU's clock falls with the work that it does, and those that wait run faster. It then draws more than they do.
	power := c.differ(signals.GPUPower, highs, u)
	isAtCap := power.own > power.usual*(1+(1-clock.own/clock.usual)/2)
	isSlow := clock.own < slower*clock.usual && lowClock.own < slower*lowClock.usual && !isAtCap
	if d := c.differ(signals.GPUTooHot, means, u); d.exceeds(c.Limits.Throttled) {
		all = append(all, d.asCause(u.GPU))
	} else if d := c.differ(signals.GPUTemperature, means, u); isSlow && d.own >= max(hot, d.usual+hotter) {
		all = append(all, d.asCause(u.GPU))
	}
	if isSlow {
		all = append(all, clock.asCause(u.GPU))
	}
	return all
}

func (c comparison) causesOnNode(node string) []Cause {
	const leastStall, leastPages, leastCPUs = 0.02, 100, 0.5
	var all []Cause
	of := func(signal signals.Signal) difference { return c.differ(signal, means, Unit{Node: node}) }
	add := func(d difference, holds, isWeak bool) {
		if holds {
			all = append(all, Cause{Signal: d.signal, Own: d.own, Usual: d.usual, isWeak: isWeak})
		}
	}
	hot := of(signals.CPUsTooHot)
	if !hot.exceeds(c.Limits.Throttled) {
		hot = of(signals.SocketsTooHot)
	}
	add(hot, hot.exceeds(c.Limits.Throttled), false)

	memory, swap := of(signals.MemoryStall), of(signals.SwapIn)
	add(memory, memory.exceeds(leastStall), false)
	add(swap, swap.exceeds(leastPages) && !memory.exceeds(leastStall), false)

	queue, others, processes := of(signals.CPUStall), c.othersCPUs(node), of(signals.Processes)
	isShared, got := c.isShared(node), c.differ(signals.CPU, highs, Unit{Node: node})
	add(others, others.exceeds(leastCPUs), isShared && !queue.exceeds(leastStall))
	add(got, isShared && got.own < slower*got.usual && !(processes.own < processes.usual), 2*len(calc.Filter(c.survey.nodes, c.isShared)) > len(c.survey.nodes))
	add(queue, queue.exceeds(leastStall), processes.own > processes.highest)

	// The first node reads and writes for all, and so waits more.
	io, moved := of(signals.IOStall), of(signals.IO)
	if !io.exceeds(leastStall) {
		io = of(signals.InLustre)
	}
	add(io, io.exceeds(leastStall), node == c.FirstNode && !(moved.own < 1.5*moved.usual))

	rate, errors := of(signals.LinkRate), of(signals.LinkErrors)
	add(rate, faults.IsSlowLink(rate.own, rate.usual), false)
	add(errors, errors.exceeds(0) && c.Limits.IsDamaged(errors.own*c.seconds(c.from, c.to)), false)

	// An idle CPU lowers its clock, and is read only now and then. So this goes by the higher readings, of a node that is as busy as any.
	const fewestReadings, asBusy = 2, 0.9
	clock, busy := c.differBy(upperQuartile, signals.CPUClock, means, Unit{Node: node}), of(signals.CPU)
	add(clock, clock.own < slower*clock.usual && c.readings(signals.CPUClock) >= fewestReadings && !(busy.own < asBusy*busy.usual), c.onGPUs)
	return all
}

// isShared reports whether another job was on a node for most of the time.
func (c comparison) isShared(node string) bool {
	var shared metric.Time
	period := metric.Period{From: c.blocks[c.from].From, To: c.blocks[c.to-1].To}
	for _, s := range c.Job.Spans[node] {
		if s.Shared {
			shared += period.Overlap(s.From, s.To)
		}
	}
	return 2*shared > period.To-period.From
}

// readings returns about how many each unit has of a signal.
func (c comparison) readings(signal signals.Signal) float64 {
	rows := c.survey.tables[signal]
	if len(rows) == 0 {
		return 0
	}
	return c.seconds(c.from, c.to) / c.weight / rows[0].interval.Seconds()
}

func upperQuartile(values []float64) float64 {
	known := calc.Known(values)
	if len(known) == 0 {
		return math.NaN()
	}
	return calc.Quantile(known, 0.75)
}

// othersCPUs is the node's busy CPUs less the job's, where those are counted apart.
func (c comparison) othersCPUs(node string) difference {
	own := map[string]float64{}
	for _, r := range c.survey.tables[signals.CPU] {
		if r.set == jobset.Jobs.Set {
			own[r.node] = mean(r.mean[c.from:c.to])
		}
	}
	d := difference{signal: signals.NodeCPU, own: math.NaN()}
	var elsewhere []float64
	for _, r := range c.survey.tables[signals.NodeCPU] {
		ofJob, known := own[r.node]
		others := max(0, mean(r.mean[c.from:c.to])-ofJob)
		if known && r.node == node {
			d.own = others
		} else if known {
			elsewhere = append(elsewhere, others)
		}
	}
	d.usual = median(elsewhere)
	return d
}
