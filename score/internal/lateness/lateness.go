// Package lateness finds the node or GPU for which the rest of a job waits, step after step.
//
// In a step each works, and then waits for the slowest. So the one that is last is the one that waits least.
// Waiting ranks often spin, and look as busy as any, so several witnesses are heard. Each tells, for each
// block of a few steps, by what share of the time a unit was later than the typical one. None compares
// clocks of different nodes, or levels that differ between healthy parts, unless it has other evidence too.
//
// Being last is not being slow: it may have been given more work. A unit is blamed if its own rows
// show a cause, or if it alone is last and nothing suggests that the program meant it to be.
package lateness

import (
	"context"
	"math"
	"slices"
	"time"

	"strobe/metric"
	"strobe/score/faults"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
	"strobe/score/internal/signals"
)

// Input is a job, and how to judge it.
type Input struct {
	Job     *measure.Job
	Signals *signals.Reader
	// Least is the share of time from which lateness counts.
	Least  float64
	Limits faults.Limits
	// FirstNode is the one that serial work falls to, and LastNode that of the highest ranks.
	FirstNode, LastNode string
	// Hints are nodes of a wide job that deserve a look, by their totals.
	Hints []string
	// Stopped is the time in which the job hung.
	Stopped []metric.Period
}

// Unit is a node or, if it has an address, one of its GPUs.
type Unit struct{ Node, GPU string }

// Verdict is the outcome of Judge.
type Verdict struct {
	// Checked means that a straggler would have shown. If not, Obstacle may say why.
	Checked  bool
	Obstacle Obstacle
	// Interval is that of the rows.
	Interval time.Duration
	// OnGPUs means that the job does its work there.
	OnGPUs bool
	// Delay is nil if nothing was last often enough to matter.
	Delay *Delay
}

// Obstacle is what keeps a job from being judged.
type Obstacle int

// The obstacles.
const (
	NoObstacle Obstacle = iota
	// NoTraffic means that no traffic was counted, and nothing else shows the waits.
	NoTraffic
	// NoSteps means that the nodes communicate, but too often for steps to show.
	NoSteps
	// HiddenWaits means that the steps show, and yet every node looks the same throughout.
	HiddenWaits
	// ClocksApart means that a node seems late in a way that a wrong clock would also explain.
	ClocksApart
)

// Delay is a time in which a job waited for some of its units.
type Delay struct {
	// Last are those units, the latest first. They are to blame only if Design is NotByDesign.
	Last   []Suspect
	Design Design
	// Sign and Signal say what showed it.
	Sign   Sign
	Signal signals.Signal
	Period metric.Period
	// Began means that the first of Last had kept up until the Period.
	Began bool
	// WorksMoreSlowly means that, while at work, it drew far less power or moved far less memory than the others.
	WorksMoreSlowly bool
	// Late is the share of time by which it was later than the typical unit, and Held the share of the Period in which it was.
	Late, Held float64
	// LostSeconds is how much sooner the job would have ended.
	LostSeconds float64
	Bound       Bound
	// StepSeconds is 0 if the steps cannot be seen, or may be shorter than they seem.
	StepSeconds float64
	// Overlay is nil if no signal shows the delay to the eye.
	Overlay *Overlay

	blocks []block
}

// Suspect is a unit that was last, with what its rows show of the reason, the weightiest first.
type Suspect struct {
	Unit
	Causes []Cause
}

// judge is the state of one call to Judge.
type judge struct {
	Input
	*course
	survey *survey
}

// Judge reads a job's rows, or those of a part.
func Judge(ctx context.Context, in Input) (Verdict, error) {
	if in.Least >= alone || in.Job.Undated() || in.Job.Seconds() < shortestDelay.Seconds() || !hasSeveralUnits(in) {
		return Verdict{}, nil
	}
	if flat, err := isLongAndFlat(ctx, in); flat || err != nil {
		return Verdict{Obstacle: NoTraffic}, err
	}
	c, err := readCourse(ctx, in)
	if err != nil || c == nil {
		return Verdict{}, err
	}
	j := &judge{Input: in, course: c}
	if !c.isCoupled() {
		return j.withoutDelay(false), nil
	}
	nodes, err := j.shortlist(ctx)
	if err != nil {
		return Verdict{}, err
	}
	j.survey = newSurvey(in.Signals, c.tick, nodes, c.blocks)
	heard, err := j.hear(ctx, j.survey, c.witnesses())
	if err != nil {
		return Verdict{}, err
	}
	v, err := j.weigh(ctx, heard)
	v.OnGPUs = j.onGPUs
	if err == nil && v.Delay != nil {
		v.Delay.Overlay, err = j.overlay(ctx, v.Delay)
	}
	return v, err
}

// withoutDelay takes whether any witness could have seen one.
func (j *judge) withoutDelay(couldSee bool) Verdict {
	v := Verdict{Interval: j.interval, OnGPUs: j.onGPUs}
	switch {
	case couldSee, j.hasTraffic && !j.isCoupled():
		v.Checked = true
	case j.hasTraffic && !j.communicates && len(j.Job.Nodes) > 1:
	case j.hasLibrary && !j.waitsInMPI && !j.onGPUs:
		// Its ranks hardly wait in MPI, so the question does not arise.
	case !j.hasTraffic && len(j.Job.Nodes) > 1 && (!j.onGPUs || !j.isCoupled()):
		v.Obstacle = NoTraffic
	case !j.isCoupled():
	case j.beat.isCertain:
		v.Obstacle = HiddenWaits
	default:
		v.Obstacle = NoSteps
	}
	return v
}

// shortlist returns the nodes to look at throughout. Of a wide job, those are a sample,
// and the latest by each witness in a few short looks at all.
func (j *judge) shortlist(ctx context.Context) ([]string, error) {
	const mostNodes, sample, fromEach = 40, 24, 6
	if len(j.Job.Nodes) <= mostNodes {
		return j.Job.Nodes, nil
	}
	screen := newSurvey(j.Signals, j.tick, j.Job.Nodes, j.blocksToScreen())
	heard, err := j.hear(ctx, screen, calc.Filter(j.witnesses(), func(w witness) bool { return w.isCheap() }))
	nodes := slices.Concat(j.Signals.Spread(sample), j.Hints)
	for _, t := range heard {
		for b := range screen.blocks {
			late := calc.Filter(t.means(b, b+1), func(m unitMean) bool { return m.late >= j.Least/2 })
			named := nodesOf(late)
			nodes = append(nodes, named[:min(len(named), fromEach)]...)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes), err
}

// blocksToScreen returns one in the middle and one near the end. A delay that covers neither
// has slowed the job for a time, so one is added from the slowest stretch, if that is slower than both.
func (j *judge) blocksToScreen() []block {
	const reach = 2
	around := func(b int) []block { return j.blocks[max(0, b-reach):min(b+reach+1, len(j.blocks))] }
	middle, late := len(j.blocks)/2, len(j.blocks)*9/10
	slowest, most := middle, j.Least
	for b := reach; b < len(j.blocks)-reach; b++ {
		if by := min(j.slowdown(around(middle), around(b)), j.slowdown(around(late), around(b))); by > most {
			slowest, most = b, by
		}
	}
	chosen := []int{middle, late, slowest}
	slices.Sort(chosen)
	var blocks []block
	for _, b := range slices.Compact(chosen) {
		blocks = append(blocks, j.blocks[b])
	}
	return blocks
}

// median returns the lower one of the values that are known, so that of two units the later stands out. It is NaN if none is.
func median(values []float64) float64 {
	known := calc.Known(values)
	if len(known) == 0 {
		return math.NaN()
	}
	return calc.Select(known, (len(known)-1)/2)
}

// deviation estimates the standard deviation from the median's distances, which a few outliers do not move.
func deviation(values []float64) float64 {
	const perMedianDistance = 1.48
	centre := median(values)
	return perMedianDistance * median(calc.Values(values, func(x float64) float64 { return math.Abs(x - centre) }))
}

// scatter is the deviation of units' lateness. Of a few units that means little, so it is a quarter of the range of all but the latest.
func scatter(late []float64) float64 {
	const few = 4
	known := calc.Known(late)
	if len(known) < 2 || len(known) > few {
		return deviation(known)
	}
	slices.Sort(known)
	return (known[len(known)-2] - known[0]) / 4
}

// mean returns that of the values that are known, or NaN.
func mean(values []float64) float64 { return calc.Mean(calc.Known(values)) }
