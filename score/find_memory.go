package score

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/score/internal/measure"
)

func (s *scorer) oomKills() []measure.Probe { return s.ownProbes(metric.Counter, 1, "oom_kills") }

// oomKillsSoFar reads the count itself, which also has the kills before the first sample.
func (s *scorer) oomKillsSoFar() []measure.Probe { return s.ownProbes(metric.Gauge, 1, "oom_kills") }

func (s *scorer) memoryStalls() []measure.Probe {
	return s.ownProbes(metric.Counter, usPerSecond, "memory_stall_us")
}

func counterOf(set string, divisor float64, columns ...string) measure.Probe {
	return measure.Probe{Set: set, Kind: metric.Counter, Terms: terms(columns...), Divisor: divisor}
}

// outOfMemory needs no coverage, since a kill that was counted has happened.
func (s *scorer) outOfMemory(ctx context.Context) (verdict, error) {
	tracks, err := s.readKills(ctx)
	if err != nil {
		return verdict{}, err
	}
	v := verdict{checked: s.mostNodes(len(s.uses(tracks, nil)))}
	kills, when := map[string]float64{}, measure.Period{}
	for _, t := range tracks {
		for i := range t.Tallies {
			tally := &t.Tallies[i]
			// A fraction is a kill in an interval that the job shares with the one before or after.
			if whole := math.Floor(tally.Total + 1e-6); whole > 0 && !t.mixed(&tally.Span) && !tally.Span.Unused {
				kills[t.Node] += whole
				when = widen(when, tally.Active)
			}
		}
	}
	if s.isWhole() {
		if tracks, err = s.readFirst(ctx, s.nodes, s.oomKillsSoFar()...); err != nil {
			return v, err
		}
		for _, t := range tracks {
			for i := range t.Tallies {
				if tally := &t.Tallies[i]; tally.Peak > kills[t.Node] && !t.Reduced {
					kills[t.Node] = math.Ceil(tally.Peak)
					when = widen(when, measure.Period{From: tally.Span.From, To: tally.PeakAt})
				}
			}
		}
	}
	nodes := filter(s.nodes, func(node string) bool { return kills[node] > 0 })
	figures := evidence{}
	var message string
	switch {
	case len(nodes) > 0:
		figures["killed_processes"] = sum(valuesOf(nodes, func(node string) float64 { return kills[node] }))
		message = fmt.Sprintf("The kernel killed %s on %s for lack of memory.", words.Count(int(figures["killed_processes"]), "process"), words.Nodes(nodes))
	case s.isWhole() && strings.HasPrefix(s.job.State, "OUT_OF_ME"):
		nodes, when, message = s.nodes, s.period(), "The scheduler says that the job ran out of memory, but not on which node."
	default:
		return v, nil
	}
	if uses := filter(s.resource("memory").limited(), func(u *use) bool { return len(kills) == 0 || kills[u.node] > 0 }); len(uses) > 0 {
		u := greatest(uses, func(u *use) float64 { return u.peakShare })
		figures["memory_peak_bytes"], figures["memory_limit_bytes"] = u.peak, u.limit
		message += fmt.Sprintf(" The highest sample was %s of %s, on %s.", units.FormatAmount(u.peak, units.Bytes), units.FormatAmount(u.limit, units.Bytes), u.node)
	}
	v.add(newFinding("memory", nodes, when, figures).saying("%s", message).
		advising("Ask for more memory (--mem), run fewer ranks on each node, or spread the job over more nodes."))
	return v, nil
}

// readKills takes a whole node's count only where the job is not tracked by itself.
func (s *scorer) readKills(ctx context.Context) ([]*track, error) {
	own, err := s.readFirst(ctx, s.nodes, s.oomKills()...)
	if err != nil {
		return nil, err
	}
	tracked := map[string]bool{}
	for _, t := range slices.Concat(own, s.resource("cpu").tracks) {
		tracked[t.Node] = tracked[t.Node] || t.own
	}
	whole, err := s.readFirst(ctx, filter(s.nodes, func(node string) bool { return !tracked[node] }), counterOf("vmstat", 1, "oom_kill_events"))
	return append(own, whole...), err
}

func (s *scorer) memoryPressure(ctx context.Context) (verdict, error) {
	const advice = "Ask for more memory or run fewer ranks on each node. Files in /tmp or /dev/shm may count as memory too."
	ofNode := counterOf("pressure", usPerSecond, "some_us")
	ofNode.Instances = []string{"memory"}
	nodes := filter(s.nodes, func(node string) bool {
		return slices.ContainsFunc(s.spans[node], func(span metric.Span) bool { return !span.Unused })
	})
	stalls, err := s.readUses(ctx, nodes, append(s.memoryStalls(), ofNode)...)
	if err != nil {
		return verdict{}, err
	}
	swaps, err := s.readUses(ctx, without(nodes, stalls), counterOf("vmstat", 1, "pswpin_pages"))
	v := verdict{checked: len(stalls)+len(swaps) > 0}
	if stalled := filter(stalls, func(u *use) bool { return u.mean() >= s.at[memoryStall] }); len(stalled) > 0 {
		worst := greatest(stalled, (*use).mean).mean()
		v.add(findingWhileActive("memory", stalled, evidence{"stalled_pct": 100 * worst}).
			saying("On %s the job waited for the kernel to free memory, or to fetch it from swap, for up to %s of the time.", nameUses(stalled), units.FormatShare(worst)).
			advising(advice))
	}
	if swapping := filter(swaps, func(u *use) bool { return u.mean() >= s.at[swapRate] }); len(swapping) > 0 {
		worst := greatest(swapping, (*use).mean).mean()
		v.add(findingWhileActive("memory", swapping, evidence{"swapped_in_pages_per_second": worst}).
			saying("On %s memory was fetched back from swap, at up to %.0f pages a second.", nameUses(swapping), worst).advising(advice))
	}
	return v, err
}

// growth is a node's memory that was still rising at the end. Levels are shares of the limit.
type growth struct {
	*use
	since        measure.Period
	start, level float64
	// perSecond is the rise of late.
	perSecond float64
}

func (g growth) secondsLeft() float64 { return max(0, 1-g.level) / g.perSecond }

// growthOf looks at the second half of a node's time, since every program grows
// as it starts. Both of its quarters must rise, which a single step does not.
func (s *scorer) growthOf(u *use) (growth, bool) {
	var levels []float64
	var periods []measure.Period
	for i := range measure.Slices {
		if level, ok := u.timeline.Mean(i); ok {
			levels, periods = append(levels, level), append(periods, measure.SliceOf(s.job, i))
		}
	}
	const fewestSlices, leastRise = 5, 0.01
	last := len(levels) - 1
	half, late := last/2, (last/2+last)/2
	if len(levels) < fewestSlices || levels[late]-levels[half] < leastRise || levels[last]-levels[late] < leastRise {
		return growth{}, false
	}
	// A program that frees and refills its memory has been higher before.
	if slices.Max(levels) > levels[last]+leastRise {
		return growth{}, false
	}
	g := growth{use: u, since: measure.Period{From: periods[half].From, To: u.period.To}, start: levels[half]}
	g.perSecond = (levels[last] - levels[half]) / periods[last].From.Sub(periods[half].From).Seconds()
	g.level = min(u.peakShare, levels[last]+g.perSecond*periods[last].To.Sub(periods[last].From).Seconds()/2)
	return g, true
}

func (s *scorer) memoryGrowth(context.Context) (verdict, error) {
	memory := s.resource("memory")
	uses := memory.limited()
	v := verdict{checked: len(uses) > 0 && s.resolves(memory, measure.Slices/2)}
	if !v.checked {
		return v, nil
	}
	running := s.job.Running && s.isWhole()
	// A forecast reaches to the time limit, but no further than four times what has been seen.
	horizon := s.seconds()
	if s.job.TimeLimitSeconds > 0 {
		horizon = min(4*s.seconds(), float64(s.job.TimeLimitSeconds)-s.seconds())
	}
	const leastBurst = 0.25
	var growing []growth
	var grown, bursting []*use
	for _, u := range uses {
		if g, ok := s.growthOf(u); ok && (g.level >= s.at[memoryNear] || running && g.secondsLeft() < horizon) {
			growing, grown = append(growing, g), append(grown, u)
		} else if u.peakShare >= s.at[memoryNear] && u.peakShare-u.share() >= leastBurst {
			bursting = append(bursting, u)
		}
	}
	if len(growing) > 0 {
		g := greatest(growing, func(g growth) float64 { return -g.secondsLeft() })
		figures := evidence{"memory_pct": 100 * g.level, "growth_bytes_per_second": g.perSecond * g.limit, "memory_limit_bytes": g.limit}
		var forecast string
		if running {
			figures["left_seconds"] = g.secondsLeft()
			forecast = fmt.Sprintf(" At that rate it runs out in about %s.", units.FormatSeconds(g.secondsLeft()))
		}
		v.add(newFinding("memory", nodesOf(grown), g.since, figures).
			saying("Memory kept growing on %s. On %s it rose from %s to %s of %s in the last %s.%s", nameUses(grown), g.node,
				units.FormatShare(g.start), units.FormatShare(g.level), units.FormatAmount(g.limit, units.Bytes), units.FormatSeconds(g.since.To.Sub(g.since.From).Seconds()), forecast).
			advising("Look for a leak, or for results that pile up in memory. Until then, write checkpoints, or ask for more memory."))
	}
	if len(bursting) > 0 {
		u := greatest(bursting, func(u *use) float64 { return u.peakShare })
		v.add(newFinding("memory", nodesOf(bursting), s.aroundPeak(u), evidence{"memory_peak_pct": 100 * u.peakShare, "memory_mean_pct": 100 * u.share(), "memory_limit_bytes": u.limit}).
			saying("One stage of the job took memory close to the limit on %s. On %s it reached %s of %s, against %s on average.", nameUses(bursting), u.node,
				units.FormatShare(u.peakShare), units.FormatAmount(u.limit, units.Bytes), units.FormatShare(u.share())).
			advising("A slightly larger problem may be killed at that point. See what the program does then, such as gathering output on one rank."))
	}
	return v, nil
}

// aroundPeak returns the slice of a use's peak, and those next to it that are high too.
func (s *scorer) aroundPeak(u *use) measure.Period {
	peak := 0
	for peak < measure.Slices-1 && measure.SliceOf(s.job, peak).To < u.peakAt {
		peak++
	}
	period := measure.SliceOf(s.job, peak)
	for _, step := range []int{-1, 1} {
		for i := peak + step; i >= 0 && i < measure.Slices; i += step {
			if level, ok := u.timeline.Mean(i); !ok || level < (u.peakShare+u.share())/2 {
				break
			}
			period = widen(period, measure.SliceOf(s.job, i))
		}
	}
	return period
}

func (s *scorer) bandwidthBound(context.Context) (verdict, error) {
	uses := s.resource("memory_bandwidth").limited()
	v := verdict{checked: s.mostNodes(len(uses))}
	bound := filter(uses, func(u *use) bool { return u.share() >= s.at[bandwidthNear] })
	if v.checked && len(bound) > 0 {
		rate, share := average(valuesOf(bound, (*use).mean)), average(valuesOf(bound, (*use).share))
		v.add(findingOn("memory_bandwidth", bound, evidence{"mean_bytes_per_second": rate, "mean_pct": 100 * share}).
			saying("Memory traffic on %s averaged %s, %s of what a node can deliver, so the CPUs were mostly waiting for data.",
				nameUses(bound), units.FormatAmount(rate, units.BytesPerSecond), units.FormatShare(share)).
			advising("More cores on a node will not help. Try fewer ranks on each of more nodes, or loops that reuse data while it is in cache."))
	}
	return v, nil
}
