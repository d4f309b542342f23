package findings

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

// mpiImbalance names the ranks that wait least: the others are waiting for them.
func (s *examiner) mpiImbalance(context.Context) (verdict, error) {
	if len(s.Ranks) < 2 {
		return verdict{}, nil
	}
	// MPI may run for only some of a job, so ranks are held against each other's time, not against the job's.
	longest := calc.Greatest(s.Ranks, func(r measure.Rank) float64 { return r.Seconds }).Seconds
	ranks := calc.Filter(s.Ranks, func(r measure.Rank) bool { return r.Seconds >= s.MinCoverage*longest })
	mpi := s.Resource("mpi")
	v := verdict{checked: len(ranks) >= 2 && float64(len(ranks)) >= s.MinCoverage*float64(len(s.Ranks)) && s.isDense(mpi)}
	if !v.checked {
		return v, nil
	}
	usual := calc.Median(calc.Values(ranks, measure.Rank.Share))
	slow := calc.Filter(ranks, func(r measure.Rank) bool { return usual-r.Share() >= s.at.of(mpiWait) })
	if len(slow) == 0 {
		return v, nil
	}
	slices.SortStableFunc(slow, func(a, b measure.Rank) int { return cmp.Compare(a.Share(), b.Share()) })
	const mostListed, mostNamed = 100, 5
	var nodes, named []string
	var numbers []int
	for _, r := range slow {
		nodes, numbers, named = append(nodes, r.Node), append(numbers, r.Number), append(named, strconv.Itoa(r.Number))
	}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	subject, pronoun := "rank "+named[0], "It"
	if len(slow) > mostNamed {
		named = append(named[:mostNamed], fmt.Sprintf("%d more", len(slow)-mostNamed))
	}
	if len(slow) > 1 {
		subject, pronoun = "ranks "+words.Join(named), "They"
	}
	var period metric.Period
	for _, t := range mpi.Tracks {
		for i := range t.Tallies {
			period = period.Widen(t.Tallies[i].Active)
		}
	}
	own := calc.Mean(calc.Values(slow, measure.Rank.Share))
	// With even work, no rank would wait longer than the slowest does now.
	savedSeconds := longest * (calc.Mean(calc.Values(ranks, measure.Rank.Share)) - slow[0].Share())
	saved := savedSeconds / s.Seconds()
	f := newFinding("mpi", nodes, period, evidence{"slow_ranks": float64(len(slow)), "slow_in_mpi_pct": 100 * own, "median_in_mpi_pct": 100 * usual}).
		costing(s.costOfJob(saved)).
		saying("The other ranks waited for %s, on %s. %s spent %s of the time in MPI, and a typical rank %s.",
			subject, words.Nodes(nodes), pronoun, units.FormatShare(own), units.FormatShare(usual)).
		advising("Give the slow ranks less work, or see what only they do, such as I/O. If they share a node, check it and their pinning. "+
			"Even work could save up to %s.", units.FormatSeconds(savedSeconds))
	f.Ranks = numbers[:min(len(numbers), mostListed)]
	v.add(f)
	return v, nil
}

// isDense reports whether every node has enough samples, over the time from its first activity to its last.
func (s *examiner) isDense(m *measure.Resource) bool {
	for _, t := range m.Tracks {
		var samples, seconds, due float64
		for i := range t.Tallies {
			tally := &t.Tallies[i]
			samples, seconds = samples+float64(tally.Samples), seconds+tally.Seconds
			if active := tally.Active; s.Phase == nil {
				due += s.RunningSeconds(active)
			}
		}
		if samples < s.MinSamples || seconds < s.MinCoverage*due {
			return false
		}
	}
	return len(m.Tracks) > 0
}
