package score

import (
	"context"
	"fmt"
	"slices"

	"strobe/score/internal/measure"
)

// explainReductions says what to configure if nothing was measured because a
// set that was tried is stored only as reductions that cannot be scored. A
// family that would be left out is then listed.
func (s *scorer) explainReductions(ctx context.Context, scored []Resource, f family) ([]Resource, error) {
	tried := s.tried
	s.tried = nil
	if slices.ContainsFunc(scored, func(r Resource) bool { return r.ActivityPct != nil }) {
		return scored, nil
	}
	// The last set is the most general, so that its rule serves every job.
	for len(tried) > 0 {
		set := tried[len(tried)-1].Set
		otherSet := func(p measure.Probe) bool { return p.Set != set }
		away, err := measure.ReducedAway(ctx, s.src, s.job, set, slices.DeleteFunc(slices.Clone(tried), otherSet))
		if err != nil {
			return nil, err
		}
		if away {
			return s.rateUnknown(f, fmt.Sprintf("set %s is stored only as reductions that lack each node's means: "+
				`add a [[reduce]] rule for all its metrics with by = "node" and op "mean"`, set)), nil
		}
		tried = slices.DeleteFunc(tried, func(p measure.Probe) bool { return !otherSet(p) })
	}
	return scored, nil
}

func (s *scorer) rateUnknown(f family, reason string) []Resource {
	resources := make([]Resource, len(f.names))
	for i, name := range f.names {
		resources[i] = s.rate(definition{name: name, unit: f.unit, noData: reason}, nil)
	}
	return resources
}

func (r *Resource) setResolution(tracks []*track) {
	var coarsest float64
	for _, t := range tracks {
		coarsest = max(coarsest, t.Resolution().Seconds())
		r.Reduced = r.Reduced || t.Reduced || slices.ContainsFunc(t.Tallies, func(tally measure.Tally) bool { return tally.RolledUp })
	}
	if coarsest == 0 {
		r.explain(noInterval, "resolution_seconds")
		return
	}
	r.ResolutionSeconds = &coarsest
}
