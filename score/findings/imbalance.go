package findings

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

const (
	// noticeableShare is the least difference, as a share of the limit, that is worth a finding.
	noticeableShare = 0.1
	// A node that held less of the job than this saw other stages of it than the rest.
	comparableTime = 0.8
)

// comparableUses leaves out the nodes that joined late or left early.
func comparableUses(m *measure.Resource) []*measure.Use {
	if len(m.Uses) == 0 {
		return nil
	}
	length := func(u *measure.Use) float64 { return float64(u.Period.To - u.Period.From) }
	usual := calc.Median(calc.Values(m.Uses, length))
	return calc.Filter(m.Uses, func(u *measure.Use) bool {
		return length(u) >= comparableTime*usual && comparableTime*length(u) <= usual
	})
}

// outliers returns the uses that lie far above and far below the median. On
// unlike nodes they must do so both in amount and as a share of their limit.
// Where there is no limit, the highest mean stands in for it.
func (s *examiner) outliers(uses []*measure.Use) (above, below []*measure.Use) {
	if len(uses) < 2 {
		return nil, nil
	}
	share := (*measure.Use).Share
	if slices.ContainsFunc(uses, func(u *measure.Use) bool { return u.Limit == 0 }) {
		highest := slices.Max(calc.Values(uses, (*measure.Use).Mean))
		share = func(u *measure.Use) float64 { return u.Mean() / highest }
	}
	usualMean, usualShare := calc.Median(calc.Values(uses, (*measure.Use).Mean)), calc.Median(calc.Values(uses, share))
	far := func(high, low float64) bool { return low <= high*(1-s.at.of(imbalanceGap)) }
	for _, u := range uses {
		switch {
		case !(math.Abs(share(u)-usualShare) >= noticeableShare):
		case far(u.Mean(), usualMean) && far(share(u), usualShare):
			above = append(above, u)
		case far(usualMean, u.Mean()) && far(usualShare, share(u)):
			below = append(below, u)
		}
	}
	return above, below
}

func (s *examiner) imbalance(ctx context.Context) (verdict, error) {
	const spread = "Balance the work: check how the problem is divided and how many ranks each node has, " +
		"or turn on the program's load balancing. The busiest node sets the pace."
	var v verdict
	ranNothing := s.nodesThatRanNothing()
	for _, r := range []struct{ name, words, advice string }{
		{"cpu", "CPU", spread},
		{"gpu", "GPU", spread},
		{"memory", "Memory", "The fullest node decides how much memory the job must ask for. " +
			"Look for data that one rank gathers or reads for all, and for uneven numbers of ranks."},
	} {
		m, err := s.comparableResource(ctx, r.name)
		if err != nil {
			return v, err
		}
		// A node that ran nothing has a finding of its own.
		uses := calc.Filter(comparableUses(m), func(u *measure.Use) bool { return !u.Unused && !ranNothing[u.Node] && u.Limit > 0 })
		if len(uses) < 2 || !s.MostNodes(len(m.Uses)) {
			continue
		}
		v.checked = true
		above, below := s.outliers(uses)
		odd := slices.Concat(above, below)
		if len(odd) == 0 {
			continue
		}
		isOdd := byNode(odd)
		rest := calc.Filter(uses, func(u *measure.Use) bool { return isOdd[u.Node] == nil })
		shares := calc.Values(uses, (*measure.Use).Share)
		level := func(uses []*measure.Use) string {
			return units.FormatShare(calc.Mean(calc.Values(uses, (*measure.Use).Share)))
		}
		var clauses []string
		for _, side := range [][]*measure.Use{above, below} {
			if len(side) > 0 {
				clauses = append(clauses, fmt.Sprintf("%s on %s", level(side), nameUses(side)))
			}
		}
		others := "the other " + words.Count(len(rest), "node")
		if len(rest) == 1 {
			// Of two nodes, neither is the rule.
			odd, others = uses, rest[0].Node
		}
		if len(rest) > 0 {
			clauses = append(clauses, fmt.Sprintf("against %s on %s", level(rest), others))
		}
		f := findingOn(r.name, odd, evidence{"lowest_pct": 100 * slices.Min(shares), "median_pct": 100 * calc.Median(shares), "highest_pct": 100 * slices.Max(shares)}).
			saying("%s use averaged %s.", r.words, strings.Join(clauses, ", "))
		if r.name == "memory" {
			v.add(f.advising("%s Spread evenly, it would be %s on each.", r.advice, units.FormatShare(calc.Mean(shares))))
			continue
		}
		// With even work every node is as busy as the busiest is now, and the job ends that much sooner.
		saved := 1 - calc.Mean(shares)/slices.Max(shares)
		v.add(f.costing(s.costOn(uses, func(*measure.Use) float64 { return saved * slices.Max(shares) })).
			advising("%s Even work could save up to %s of its %s.", r.advice, units.FormatSeconds(saved*s.Seconds()), units.FormatSeconds(s.Seconds())))
	}
	return v, nil
}

// comparableResource gives GPUs by their utilisation if only some have an SM activity, since the two measures cannot be compared.
func (s *examiner) comparableResource(ctx context.Context, name string) (*measure.Resource, error) {
	m := *s.Resource(name)
	if name != "gpu" || !s.MixedGPUMeasures {
		return &m, nil
	}
	whole := s.Probes(quantity.GPUInUse())[:len(quantity.Makes())]
	tracks, err := s.ReadFirst(ctx, s.Nodes, whole...)
	m.Tracks, m.Uses = tracks, s.Uses(tracks, inUseLimit)
	return &m, err
}

func (s *examiner) fewerNodes(context.Context) (verdict, error) {
	cpus, memory := limited(s.Resource("cpu")), limited(s.Resource("memory"))
	v := verdict{checked: len(s.Nodes) > 1 && s.MostNodes(len(cpus)) && s.MostNodes(len(memory))}
	// GPUs that are unknown may be full.
	v.checked = v.checked && !slices.ContainsFunc(s.Nodes, func(node string) bool { return quantity.UnknownGPUs(s.GPUs, node) != "" })
	peakShare := func(u *measure.Use) float64 { return u.PeakShare }
	if !v.checked || slices.Max(calc.Values(slices.Concat(memory, limited(s.Resource("gpu_memory"))), peakShare)) >= s.at.of(lowMemory) {
		return v, nil
	}
	if slices.ContainsFunc(cpus, func(u *measure.Use) bool { return u.Share()*s.ThreadsPerCore(u) < s.at.of(busyLevel) }) {
		return v, nil
	}
	fullest := calc.Greatest(memory, peakShare)
	const comfortable = 0.8
	enough := max(1, int(math.Ceil(fullest.PeakShare*float64(len(s.Nodes))/comfortable)))
	if enough >= len(s.Nodes) {
		return v, nil
	}
	busy := calc.Mean(calc.Values(cpus, (*measure.Use).Share))
	v.add(findingOn("memory", cpus, evidence{"cpu_mean_pct": 100 * busy, "memory_peak_pct": 100 * fullest.PeakShare, "sufficient_nodes": float64(enough)}).
		saying("The CPUs were %s busy, and no node used more than %s of its memory (%s). By memory, the job would fit on %d of its %d nodes.",
			units.FormatShare(busy), units.FormatShare(fullest.PeakShare), units.FormatAmount(fullest.Peak, units.Bytes), enough, len(s.Nodes)).
		advising("If you have many such runs, give each fewer nodes and run more at once, so that less is lost to communication. "+
			"On %s it would need up to %s times the time and the memory of each node, so lower neither request as well.",
			words.Count(enough, "node"), units.FormatNumber(float64(len(s.Nodes))/float64(enough))))
	return v, nil
}
