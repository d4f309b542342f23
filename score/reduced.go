package score

import (
	"context"
	"fmt"
	"slices"

	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

// explainReductions says what to configure if nothing was measured because a
// set that could measure it is stored only as reductions that cannot be scored. A
// family that would be left out is then listed.
func (s *scorer) explainReductions(ctx context.Context, scored []Resource, f family) ([]Resource, error) {
	if slices.ContainsFunc(scored, func(r Resource) bool { return r.ActivityPct != nil }) {
		return scored, nil
	}
	var sources []quantity.Source
	for _, q := range f.quantities {
		sources = append(sources, q.ForJob(s.Run, s.Step).Sources...)
	}
	// The last set is the most general, so that its rule serves every job.
	for len(sources) > 0 {
		set := sources[len(sources)-1].Set
		inSet := func(source quantity.Source) bool { return source.Set == set }
		away, err := measure.ReducedAway(ctx, s.Source, s.Part, set, calc.Filter(sources, inSet))
		if err != nil {
			return nil, err
		}
		if away {
			return s.rateUnknown(f, fmt.Sprintf("set %s is stored only as reductions that lack each node's means: "+
				`add a [[reduce]] rule for all its metrics with by = "node" and op "mean"`, set)), nil
		}
		sources = slices.DeleteFunc(sources, inSet)
	}
	return scored, nil
}

func (s *scorer) rateUnknown(f family, reason string) []Resource {
	var resources []Resource
	for _, q := range f.quantities {
		resources = append(resources, s.rate(definition{Quantity: q, noData: reason}, nil))
	}
	return resources
}

func (r *Resource) setResolution(tracks []*measure.Track) {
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
