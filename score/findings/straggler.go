package findings

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"strobe/internal/hostlist"
	"strobe/internal/units"
	"strobe/metric"
	"strobe/score/internal/calc"
	"strobe/score/internal/lateness"
	"strobe/score/internal/measure"
)

// straggler names the node or GPU for which the others wait, step after step.
func (s *examiner) straggler(ctx context.Context) (verdict, error) {
	// A phase is not the same time on all nodes, so they cannot be laid over one another.
	if s.Phase != nil || len(s.Nodes) == 0 {
		return verdict{}, nil
	}
	hangs, err := s.check(ctx, hang)
	if err != nil {
		return verdict{}, err
	}
	in := lateness.Input{
		Job: s.Job, Signals: s.signals, Least: s.at.of(stragglerDelay), Limits: s.limits,
		FirstNode: s.firstNode(), LastNode: slices.MaxFunc(s.Nodes, hostlist.Compare), Hints: s.oddByTotals(),
	}
	for _, f := range hangs.findings {
		in.Stopped = append(in.Stopped, metric.Period{From: f.From, To: f.To})
	}
	found, err := lateness.Judge(ctx, in)
	v := verdict{checked: found.Checked}
	// Of a job that hung, nobody asks why it was slow.
	if len(hangs.findings) == 0 {
		v.unjudged = cannotTellOfStraggler(found)
	}
	if err == nil && found.Delay != nil {
		v.add(s.describeDelay(found))
	}
	return v, err
}

// oddByTotals returns the few nodes whose totals or faults most suggest that they held the job up.
func (s *examiner) oddByTotals() []string {
	const fromEach = 4
	var nodes []string
	addHighest := func(uses []*measure.Use, value func(*measure.Use) float64) {
		sorted := slices.SortedStableFunc(slices.Values(uses), func(a, b *measure.Use) int { return cmp.Compare(value(b), value(a)) })
		for _, u := range sorted[:min(len(sorted), fromEach)] {
			if value(u) > value(sorted[len(sorted)/2]) {
				nodes = append(nodes, u.Node)
			}
		}
	}
	for _, uses := range [][]*measure.Use{s.waits, s.hotCPUs, s.hotGPUs, s.pressures[cpuWait], s.pressures[memoryWait]} {
		addHighest(uses, (*measure.Use).Mean)
	}
	for _, uses := range s.clocks {
		addHighest(uses, func(u *measure.Use) float64 { return -u.Mean() })
	}
	addHighest(limited(s.Resource("network_rx")), func(u *measure.Use) float64 { return -u.Limit })

	for _, f := range s.hardware.Faults[:min(len(s.hardware.Faults), 2*fromEach)] {
		nodes = append(nodes, f.Node)
	}

	ranks := calc.Filter(s.Ranks, func(r measure.Rank) bool { return r.Seconds > 0 })
	slices.SortStableFunc(ranks, func(a, b measure.Rank) int { return cmp.Compare(a.Share(), b.Share()) })
	var leastWaiting []string
	for _, r := range ranks {
		if len(leastWaiting) < 2*fromEach && !slices.Contains(leastWaiting, r.Node) {
			leastWaiting = append(leastWaiting, r.Node)
		}
	}
	return append(nodes, leastWaiting...)
}

func cannotTellOfStraggler(v lateness.Verdict) *Unjudged {
	const timer = "put a Strobe timer named wait around the collective calls"
	first, second := "Preload Strobe's MPI library, which times each rank's waits", timer
	if v.OnGPUs {
		// Collectives between GPUs seldom go through MPI.
		first = "Ask the site's staff to sample the GPUs' SM activity (sm_active_pct)"
	}
	var reason string
	switch v.Obstacle {
	case lateness.NoTraffic:
		reason = "No network traffic was counted, and nothing else shows when the job's nodes waited for each other."
		second = "ask the site's staff to sample the fabric"
		if v.OnGPUs {
			first, second = "Ask the site's staff to sample the fabric", "to read the GPUs several times in a step"
		}
	case lateness.NoSteps:
		reason = fmt.Sprintf("The job's steps cannot be made out in readings %s apart, as they are too short, too few or irregular, and nothing else shows who waited.", units.FormatDuration(v.Interval))
	case lateness.HiddenWaits:
		reason = "The job has steps, but its nodes or GPUs look as busy while they wait as while they work."
	case lateness.ClocksApart:
		reason = "A node's traffic seems to come later in each step than the others', but a clock that is wrong would look the same."
		second = "have the nodes' clocks checked (strobe tree)"
	default:
		return nil
	}
	return &Unjudged{Reason: reason, Remedy: first + ", or " + second + "."}
}
