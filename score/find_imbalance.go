package score

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"strobe/internal/units"
	"strobe/internal/words"
)

const (
	// noticeableShare is the least difference, as a share of the limit, that is worth a finding.
	noticeableShare = 0.1
	// A node that held less of the job than this saw other stages of it than the rest.
	comparableTime = 0.8
)

// comparable leaves out the nodes that joined late or left early.
func (m *measured) comparable() []*use {
	if len(m.uses) == 0 {
		return nil
	}
	length := func(u *use) float64 { return float64(u.period.To - u.period.From) }
	usual := median(valuesOf(m.uses, length))
	return filter(m.uses, func(u *use) bool { return length(u) >= comparableTime*usual && comparableTime*length(u) <= usual })
}

// outliers returns the uses that lie far above and far below the median. On
// unlike nodes they must do so both in amount and as a share of their limit.
// Where there is no limit, the highest mean stands in for it.
func (s *scorer) outliers(uses []*use) (above, below []*use) {
	if len(uses) < 2 {
		return nil, nil
	}
	share := (*use).share
	if slices.ContainsFunc(uses, func(u *use) bool { return u.limit == 0 }) {
		highest := slices.Max(valuesOf(uses, (*use).mean))
		share = func(u *use) float64 { return u.mean() / highest }
	}
	usualMean, usualShare := median(valuesOf(uses, (*use).mean)), median(valuesOf(uses, share))
	far := func(high, low float64) bool { return low <= high*(1-s.at[imbalanceGap]) }
	for _, u := range uses {
		switch {
		case !(math.Abs(share(u)-usualShare) >= noticeableShare):
		case far(u.mean(), usualMean) && far(share(u), usualShare):
			above = append(above, u)
		case far(usualMean, u.mean()) && far(usualShare, share(u)):
			below = append(below, u)
		}
	}
	return above, below
}

func (s *scorer) imbalance(context.Context) (verdict, error) {
	const spread = "Spread the work more evenly: check how the problem is divided and how many ranks each node has, " +
		"or turn on the program's load balancing. The busiest node sets the pace."
	var v verdict
	for _, r := range []struct{ name, words, advice string }{
		{"cpu", "CPU", spread},
		{"gpu", "GPU", spread},
		{"memory", "Memory", "The fullest node decides how much memory the job must ask for. " +
			"Look for data that one rank gathers or reads for all, and for uneven numbers of ranks."},
	} {
		m := s.resource(r.name)
		// A node that ran nothing has a finding of its own.
		uses := filter(m.comparable(), func(u *use) bool { return !u.unused && u.limit > 0 })
		if len(uses) < 2 || !s.mostNodes(len(m.uses)) {
			continue
		}
		v.checked = true
		above, below := s.outliers(uses)
		odd := slices.Concat(above, below)
		if len(odd) == 0 {
			continue
		}
		isOdd := byNode(odd)
		rest := filter(uses, func(u *use) bool { return isOdd[u.node] == nil })
		shares := valuesOf(uses, (*use).share)
		level := func(uses []*use) string { return units.FormatShare(average(valuesOf(uses, (*use).share))) }
		var clauses []string
		for _, side := range [][]*use{above, below} {
			if len(side) > 0 {
				clauses = append(clauses, fmt.Sprintf("%s on %s", level(side), nameUses(side)))
			}
		}
		others := "the other " + words.Count(len(rest), "node")
		if len(rest) == 1 {
			// Of two nodes, neither is the rule.
			odd, others = uses, rest[0].node
		}
		if len(rest) > 0 {
			clauses = append(clauses, fmt.Sprintf("against %s on %s", level(rest), others))
		}
		v.add(findingOn(r.name, odd, evidence{"lowest_pct": 100 * slices.Min(shares), "median_pct": 100 * median(shares), "highest_pct": 100 * slices.Max(shares)}).
			saying("%s use averaged %s.", r.words, strings.Join(clauses, ", ")).advising("%s", r.advice))
	}
	return v, nil
}

func (s *scorer) fewerNodes(ctx context.Context) (verdict, error) {
	cpus, memory := s.resource("cpu").limited(), s.resource("memory").limited()
	v := verdict{checked: len(s.nodes) > 1 && s.mostNodes(len(cpus)) && s.mostNodes(len(memory))}
	peakShare := func(u *use) float64 { return u.peakShare }
	if !v.checked || slices.Max(valuesOf(slices.Concat(memory, s.resource("gpu_memory").limited()), peakShare)) >= s.at[lowMemory] {
		return v, nil
	}
	suspects := filter(cpus, func(u *use) bool { return u.share() < s.at[busyLevel] })
	threads, err := s.threadsPerCore(ctx, nodesOf(suspects))
	if err != nil || slices.ContainsFunc(suspects, func(u *use) bool { return u.share()*threads[u.node] < s.at[busyLevel] }) {
		return v, err
	}
	fullest := greatest(memory, peakShare)
	const comfortable = 0.8
	enough := max(1, int(math.Ceil(fullest.peakShare*float64(len(s.nodes))/comfortable)))
	if enough >= len(s.nodes) {
		return v, nil
	}
	busy := average(valuesOf(cpus, (*use).share))
	v.add(findingOn("memory", cpus, evidence{"cpu_mean_pct": 100 * busy, "memory_peak_pct": 100 * fullest.peakShare, "sufficient_nodes": float64(enough)}).
		saying("The CPUs were %s busy, and no node used more than %s of its memory (%s). By memory, the job would fit on %d of its %d nodes.",
			units.FormatShare(busy), units.FormatShare(fullest.peakShare), units.FormatAmount(fullest.peak, units.Bytes), enough, len(s.nodes)).
		advising("If you have many such runs, give each fewer nodes and run more at once. Each takes longer, but less is lost to communication."))
	return v, nil
}
