package findings

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

// outOfMemory needs no coverage, since a kill that was counted has happened.
func (s *examiner) outOfMemory(ctx context.Context) (verdict, error) {
	tracks, err := s.readKills(ctx)
	if err != nil {
		return verdict{}, err
	}
	v := verdict{checked: s.MostNodes(len(s.Uses(tracks, nil)))}
	kills, when := map[string]float64{}, metric.Period{}
	for _, t := range tracks {
		for i := range t.Tallies {
			tally := &t.Tallies[i]
			// A fraction is a kill in an interval that the job shares with the one before or after.
			if whole := math.Floor(tally.Total + 1e-6); whole > 0 && !t.Mixed(&tally.Span) && !tally.Span.Unused {
				kills[t.Node] += whole
				when = when.Widen(tally.Active)
			}
		}
	}
	if s.IsWhole() {
		tracks, err = s.ReadFirst(ctx, s.Nodes, s.Probes(quantity.OOMKillsSoFar())...)
		if err != nil {
			return v, err
		}
		for _, t := range tracks {
			for i := range t.Tallies {
				if tally := &t.Tallies[i]; tally.Peak > kills[t.Node] && !t.Reduced {
					kills[t.Node] = math.Ceil(tally.Peak)
					when = when.Widen(metric.Period{From: tally.Span.From, To: tally.PeakAt})
				}
			}
		}
	}
	nodes := calc.Filter(s.Nodes, func(node string) bool { return kills[node] > 0 })
	figures := evidence{}
	var message string
	switch {
	case len(nodes) > 0:
		figures["killed_processes"] = calc.Sum(calc.Values(nodes, func(node string) float64 { return kills[node] }))
		message = fmt.Sprintf("The kernel killed %s on %s for lack of memory.", words.Count(int(figures["killed_processes"]), "process"), words.Nodes(nodes))
	case s.IsWhole() && s.Part.RanOutOfMemory():
		nodes, when, message = s.Nodes, s.Period(), "The scheduler says that the job ran out of memory, but not on which node."
		if s.Part.CountNodes() == 1 {
			message = "The scheduler says that the job ran out of memory."
		}
	default:
		return v, nil
	}
	details, err := s.explainKill(ctx, nodes, when, figures)
	f := newFinding("memory", nodes, when, figures)
	// A job that completes may have done without the process.
	if !hasState(s.Run, "COMPLETED") {
		f = f.costing(s.costOfJob(1))
	}
	v.add(f.saying("%s%s", message, details).
		advising("Ask for more memory, run fewer ranks on each node, or spread the job over more nodes."))
	return v, err
}

// explainKill returns sentences about the node that came nearest to its limit: its peak, its step and its largest process.
func (s *examiner) explainKill(ctx context.Context, nodes []string, when metric.Period, figures evidence) (string, error) {
	if len(nodes) == 0 {
		return "", nil // the scheduler's record may give only a number of nodes
	}
	node, text := nodes[0], ""
	var peak float64
	if uses := calc.Filter(s.memoryPeaks(), func(u *measure.Use) bool { return slices.Contains(nodes, u.Node) }); len(uses) > 0 {
		u := calc.Greatest(uses, func(u *measure.Use) float64 { return u.PeakShare })
		node, peak = u.Node, u.Peak
		figures["memory_peak_bytes"], figures["memory_limit_bytes"] = u.Peak, u.Limit
		reached := "Its memory reached"
		if figures["killed_processes"] == 0 {
			reached = "Its last readings show"
		}
		text = fmt.Sprintf(" %s %s of %s, on %s.", reached, units.FormatAmount(u.Peak, units.Bytes), units.FormatAmount(u.Limit, units.Bytes), u.Node)
	} else if len(nodes) > 1 {
		return "", nil
	}
	steps, err := s.nameKilledSteps(ctx, node, when)
	if err != nil {
		return "", err
	}
	largest, err := s.nameLargest(ctx, node, when, peak, figures)
	return text + steps + largest, err
}

// memoryPeaks returns the uses of memory that have a limit, and the peaks of the job's own
// memory on the other nodes: a high-water mark holds however few samples there are.
func (s *examiner) memoryPeaks() []*measure.Use {
	memory := s.Resource("memory")
	uses := slices.Clone(limited(memory))
	judged := map[string]bool{}
	for _, u := range uses {
		judged[u.Node] = true
	}
	for _, t := range memory.Tracks {
		for i := range t.Tallies {
			tally := &t.Tallies[i]
			if limit := float64(tally.Span.MemoryBytes); t.Own && !judged[t.Node] && limit > 0 && tally.Peak > 0 {
				uses = append(uses, &measure.Use{Node: t.Node, Peak: tally.Peak, Limit: limit, PeakShare: tally.Peak / limit})
			}
		}
	}
	return uses
}

// readKills takes a whole node's count only where the job is not tracked by itself.
func (s *examiner) readKills(ctx context.Context) ([]*measure.Track, error) {
	if s.NoRows {
		return nil, nil
	}
	own, err := s.ReadFirst(ctx, s.Nodes, s.Probes(quantity.OOMKills().Own())...)
	if err != nil {
		return nil, err
	}
	tracked := map[string]bool{}
	for _, t := range slices.Concat(own, s.Resource("cpu").Tracks) {
		tracked[t.Node] = tracked[t.Node] || t.Own
	}
	whole, err := s.ReadFirst(ctx, calc.Filter(s.Nodes, func(node string) bool { return !tracked[node] }), s.Probes(quantity.OOMKills().OfNodes())...)
	return append(own, whole...), err
}

func (s *examiner) memoryPressure(ctx context.Context) (verdict, error) {
	const advice = "Ask for more memory or run fewer ranks on each node. Files in /tmp or /dev/shm may count as memory too."
	nodes := calc.Filter(s.Nodes, func(node string) bool {
		return slices.ContainsFunc(s.Spans[node], func(span metric.Span) bool { return !span.Unused })
	})
	stalls, err := s.readUses(ctx, nodes, quantity.MemoryStall())
	if err != nil {
		return verdict{}, err
	}
	swaps, err := s.readUses(ctx, without(nodes, stalls), quantity.SwapIn())
	v := verdict{checked: len(stalls)+len(swaps) > 0}
	if stalled := calc.Filter(stalls, func(u *measure.Use) bool { return u.Mean() >= s.at.of(memoryStall) }); len(stalled) > 0 {
		worst := calc.Greatest(stalled, (*measure.Use).Mean).Mean()
		v.add(findingWhileActive("memory", stalled, evidence{"stalled_pct": 100 * worst}).costing(s.costOfJob(worst)).
			saying("On %s the job waited for the kernel to free memory, or to fetch it from swap, for up to %s of the time.", nameUses(stalled), units.FormatShare(worst)).
			advising(advice))
	}
	if swapping := calc.Filter(swaps, func(u *measure.Use) bool { return u.Mean() >= s.at.of(swapRate) }); len(swapping) > 0 {
		worst := calc.Greatest(swapping, (*measure.Use).Mean).Mean()
		v.add(findingWhileActive("memory", swapping, evidence{"swapped_in_pages_per_second": worst}).
			saying("On %s memory was fetched back from swap, at up to %s pages a second.", nameUses(swapping), units.FormatNumber(worst)).advising(advice))
	}
	return v, err
}

// growth is a node's memory that was still rising at the end, or at a kill. Levels are shares of the limit.
type growth struct {
	*measure.Use
	since        metric.Period
	start, level float64
	// perSecond is the rise of late.
	perSecond float64
	// killed means that it rose until the kernel killed a process.
	killed bool
}

// leastRise is the share of the limit by which memory must rise to count as rising.
const leastRise = 0.01

func (g growth) secondsLeft() float64 { return max(0, 1-g.level) / g.perSecond }

// growthOf looks at the second half of a node's time, since every program grows
// as it starts. Both of its quarters must rise, which a single step does not.
func (s *examiner) growthOf(u *measure.Use) (growth, bool) {
	var levels []float64
	var periods []metric.Period
	for i := range measure.Slices {
		if level, ok := u.Timeline.Mean(i); ok {
			levels, periods = append(levels, level), append(periods, u.Timeline.Slice(i))
		}
	}
	const fewestSlices = 5
	last := len(levels) - 1
	half, late := last/2, (last/2+last)/2
	if len(levels) < fewestSlices || levels[late]-levels[half] < leastRise || levels[last]-levels[late] < leastRise {
		return growth{}, false
	}
	// A program that frees and refills its memory has been higher before.
	if slices.Max(levels) > levels[last]+leastRise {
		return growth{}, false
	}
	g := growth{Use: u, since: metric.Period{From: periods[half].From, To: u.Period.To}, start: levels[half]}
	g.perSecond = (levels[last] - levels[half]) / s.RunningSeconds(metric.Period{From: periods[half].From, To: periods[last].From})
	g.level = min(u.PeakShare, levels[last]+g.perSecond*s.RunningSeconds(periods[last])/2)
	return g, true
}

func (s *examiner) memoryGrowth(ctx context.Context) (verdict, error) {
	memory := s.Resource("memory")
	uses := limited(memory)
	v := verdict{checked: len(uses) > 0 && s.resolves(memory, measure.Slices/2)}
	if !v.checked {
		return v, nil
	}
	running := s.Part.Running && s.IsWhole()
	// A forecast reaches to the time limit, but no further than four times what has been seen.
	horizon := s.Seconds()
	if s.Part.TimeLimitSeconds > 0 {
		horizon = min(4*s.Seconds(), float64(s.Part.TimeLimitSeconds)-s.Seconds())
	}
	kills, err := s.check(ctx, outOfMemory)
	if err != nil {
		return v, err
	}
	const leastBurst = 0.25
	var growing []growth
	var killed, bursting []*measure.Use
	for _, u := range uses {
		g, rising := s.growthOf(u)
		switch {
		case len(kills.findings) > 0 && slices.Contains(kills.findings[0].Nodes, u.Node):
			killed = append(killed, u)
		case rising && (g.level >= s.at.of(memoryNear) || running && g.secondsLeft() < horizon):
			growing = append(growing, g)
		// That a job might be killed is no news to one that was.
		case len(kills.findings) == 0 && u.PeakShare >= s.at.of(memoryNear) && u.PeakShare-u.Share() >= leastBurst:
			bursting = append(bursting, u)
		}
	}
	slices.SortStableFunc(killed, func(a, b *measure.Use) int { return cmp.Compare(b.PeakShare, a.PeakShare) })
	const mostReadAgain = 4
	for _, u := range killed[:min(len(killed), mostReadAgain)] {
		g, rising, err := s.riseToKill(ctx, u)
		if err != nil {
			return v, err
		}
		if rising {
			growing = append(growing, g)
		}
	}
	if len(growing) > 0 {
		f, err := s.leakFinding(ctx, growing, running)
		if err != nil {
			return v, err
		}
		v.add(f)
	}
	if len(bursting) > 0 {
		u := calc.Greatest(bursting, func(u *measure.Use) float64 { return u.PeakShare })
		figures := evidence{"memory_peak_pct": 100 * u.PeakShare, "memory_mean_pct": 100 * u.Share(), "memory_limit_bytes": u.Limit}
		// A process keeps its mark, and shows it in its next row.
		const nextRow = 10 * time.Second
		largest, err := s.nameLargest(ctx, u.Node, metric.Period{From: u.PeakAt, To: u.PeakAt.Add(nextRow)}, u.Peak, figures)
		if err != nil {
			return v, err
		}
		v.add(newFinding("memory", nodesOf(bursting), aroundPeak(u), figures).
			saying("One stage of the job took memory close to the limit on %s. On %s it reached %s of %s, against %s on average.%s", nameUses(bursting), u.Node,
				units.FormatShare(u.PeakShare), units.FormatAmount(u.Limit, units.Bytes), units.FormatShare(u.Share()), largest).
			advising("A slightly larger problem may be killed at that point. See what the program does then, such as gathering output on one rank."))
	}
	return v, nil
}

// leakFinding describes the node that was, or will be, the first to run out.
func (s *examiner) leakFinding(ctx context.Context, growing []growth, running bool) (Finding, error) {
	var grown []*measure.Use
	for _, g := range growing {
		grown = append(grown, g.Use)
	}
	g := calc.Greatest(growing, func(g growth) float64 {
		if g.killed {
			return g.level
		}
		return -g.secondsLeft()
	})
	figures := evidence{"memory_pct": 100 * g.level, "growth_bytes_per_second": g.perSecond * g.Limit, "memory_limit_bytes": g.Limit}
	end, stopgap := ".", fmt.Sprintf("As it is, the job would be killed if it ran %s longer.", units.FormatSeconds(g.secondsLeft()))
	var cost *float64
	switch {
	case g.killed:
		end, cost = ", until a process was killed.", s.costOfJob(1)
		stopgap = fmt.Sprintf("Until then, write checkpoints: each further hour takes %s more.", units.FormatAmount(g.perSecond*g.Limit*time.Hour.Seconds(), units.Bytes))
	case running:
		figures["left_seconds"] = g.secondsLeft()
		end, cost = fmt.Sprintf(". At that rate it runs out in about %s.", units.FormatSeconds(g.secondsLeft())), s.costOfJob(1)
		stopgap = "Have the job write a checkpoint now, if it can."
	}
	culprit, err := s.nameGrowing(ctx, g, figures)
	return newFinding("memory", nodesOf(grown), g.since, figures).costing(cost).
		saying("Memory kept growing on %s, as it does with a leak. On %s it rose by %s a second for %s, from %s to %s of %s%s%s", nameUses(grown), g.Node,
			units.FormatAmount(g.perSecond*g.Limit, units.Bytes), units.FormatSeconds(s.RunningSeconds(g.since)),
			units.FormatShare(g.start), units.FormatShare(g.level), units.FormatAmount(g.Limit, units.Bytes), end, culprit).
		advising("Look for a leak, or for results that pile up in memory. %s", stopgap), err
}

// aroundPeak returns the slice of a use's peak, and those next to it that are high too.
func aroundPeak(u *measure.Use) metric.Period {
	peak := 0
	for peak < measure.Slices-1 && u.Timeline.Slice(peak).To < u.PeakAt {
		peak++
	}
	period := u.Timeline.Slice(peak)
	for _, step := range []int{-1, 1} {
		for i := peak + step; i >= 0 && i < measure.Slices; i += step {
			if level, ok := u.Timeline.Mean(i); !ok || level < (u.PeakShare+u.Share())/2 {
				break
			}
			period = period.Widen(u.Timeline.Slice(i))
		}
	}
	return period
}

func (s *examiner) bandwidthBound(context.Context) (verdict, error) {
	uses := limited(s.Resource("memory_bandwidth"))
	v := verdict{checked: s.MostNodes(len(uses))}
	bound := calc.Filter(uses, func(u *measure.Use) bool { return u.Share() >= s.at.of(bandwidthNear) })
	if v.checked && len(bound) > 0 {
		rate, share := calc.Mean(calc.Values(bound, (*measure.Use).Mean)), calc.Mean(calc.Values(bound, (*measure.Use).Share))
		v.add(findingOn("memory_bandwidth", bound, evidence{"mean_bytes_per_second": rate, "mean_pct": 100 * share}).
			saying("Memory traffic on %s averaged %s, %s of what a node can deliver, so the CPUs were mostly waiting for data.",
				nameUses(bound), units.FormatAmount(rate, units.BytesPerSecond), units.FormatShare(share)).
			advising("More cores on a node will not help. Try fewer ranks on each of more nodes, or loops that reuse data while it is in cache."))
	}
	return v, nil
}
