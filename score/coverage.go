package score

import (
	"context"
	"slices"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

const noInterval = "no node has two rows, so the sampling interval is unknown"

func (r *Resource) setCoverage(job *measure.Job, tracks []*measure.Track) {
	var received, missed int64
	var intervals []metric.Time
	heard := make(map[string]bool, len(tracks))
	for _, t := range tracks {
		heard[t.Node] = true
		if t.Interval > 0 {
			intervals = append(intervals, t.Interval)
		}
		for i := range t.Tallies {
			received += t.Tallies[i].Received
			missed += t.Tallies[i].Missed
		}
	}
	switch {
	case received == 0:
		r.CoveragePct = new(0.0)
		return
	case len(intervals) == 0 && slices.ContainsFunc(job.Part.Spans, func(s metric.Span) bool { return s.To > s.From }):
		r.explain(noInterval, "coverage_pct")
		return
	}
	// A silent node is taken to sample as often as the others.
	var usual metric.Time
	if len(intervals) > 0 {
		slices.Sort(intervals)
		usual = intervals[(len(intervals)-1)/2]
	}
	for _, span := range job.Part.Spans {
		if !heard[span.Node] {
			missed += job.Due(span, usual)
		}
	}
	r.CoveragePct = percent(float64(received) / float64(received+missed))
}

// explainReductions says what to configure if nothing was measured because a
// set that could measure it is stored only as reductions that cannot be scored. A
// family that would be left out is then listed.
func (s *scorer) explainReductions(ctx context.Context, scored []Resource, f family) ([]Resource, error) {
	if !s.HasReductions() || slices.ContainsFunc(scored, func(r Resource) bool { return r.ActivityPct != nil }) {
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
			reason := "set " + set + " is stored only as reductions that lack each node's means: " +
				`add a [[reduce]] rule for all its metrics with by = "node" and op "mean"`
			var unknown []Resource
			for _, q := range f.quantities {
				unknown = append(unknown, s.rate(definition{Quantity: q, noData: reason}, nil))
			}
			return unknown, nil
		}
		sources = slices.DeleteFunc(sources, inSet)
	}
	return scored, nil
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
