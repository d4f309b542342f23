package findings

import (
	"cmp"
	"slices"

	"strobe/metric"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

// isEnding reports whether a kind of finding says how the job ended.
func isEnding(kind string) bool {
	return kind == nodeFault || kind == outOfMemory || kind == timeout || kind == failed
}

// Sort puts findings in the order in which they are reported: how the job ended,
// then the costliest first, and last those whose cost is unknown.
func Sort(found []Finding) {
	if len(found) < 2 {
		return
	}
	kinds := Kinds()
	rank := func(f *Finding) (group int, cost float64) {
		switch {
		case isEnding(f.Kind):
			return 0, 0
		case f.CostNodeHours != nil:
			return 1, *f.CostNodeHours
		default:
			return 2, 0
		}
	}
	slices.SortStableFunc(found, func(a, b Finding) int {
		groupA, costA := rank(&a)
		groupB, costB := rank(&b)
		return cmp.Or(cmp.Compare(groupA, groupB), cmp.Compare(costB, costA), cmp.Compare(slices.Index(kinds, a.Kind), slices.Index(kinds, b.Kind)))
	})
}

// costing takes node-hours, or nil if they are unknown.
func (f Finding) costing(nodeHours *float64) Finding {
	if nodeHours != nil {
		const digits = 6
		f.CostNodeHours = calc.Round(*nodeHours, digits)
	}
	return f
}

// costOfJob is a share of all that the job held. It suits what holds up one node, since the others wait for it.
func (s *examiner) costOfJob(share float64) *float64 {
	if len(s.Nodes) == 0 {
		// The scheduler's record may give only a number of nodes.
		if billed := s.Part.HoursWithin(metric.Period{To: metric.MaxTime}).Node; billed != nil {
			return new(*billed * clampShare(share))
		}
	}
	var total float64
	for _, node := range s.Nodes {
		held, known := s.HeldNodeHours[node]
		if !known {
			return nil
		}
		total += held
	}
	if total == 0 {
		return nil
	}
	return new(total * clampShare(share))
}

// costOn adds up a share of what the job held of each of some nodes.
func (s *examiner) costOn(uses []*measure.Use, share func(*measure.Use) float64) *float64 {
	var total float64
	for _, u := range uses {
		held, known := s.HeldNodeHours[u.Node]
		if !known {
			return nil
		}
		total += held * clampShare(share(u))
	}
	return &total
}

func clampShare(share float64) float64 { return min(max(share, 0), 1) }

// busyShare is the share of a node's physical cores that the job kept busy. The use's limit must be known.
func (s *examiner) busyShare(cpu *measure.Use) float64 {
	return min(1, cpu.Share()*s.ThreadsPerCore(cpu))
}

// unusedShare is the rest.
func (s *examiner) unusedShare(cpu *measure.Use) float64 {
	if cpu.Limit == 0 {
		return 1 // only a node that ran nothing is judged without a limit
	}
	return 1 - s.busyShare(cpu)
}
