package score

import (
	"slices"

	"strobe/metric"
	"strobe/score/internal/measure"
)

const noInterval = "no node has two rows, so the sampling interval is unknown"

func (r *Resource) setCoverage(job *metric.Job, tracks []*measure.Track) {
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
	case len(intervals) == 0 && slices.ContainsFunc(job.Spans, func(s metric.Span) bool { return s.To > s.From }):
		r.explain(noInterval, "coverage_pct")
		return
	}
	// A silent node is taken to sample as often as the others.
	var usual metric.Time
	if len(intervals) > 0 {
		slices.Sort(intervals)
		usual = intervals[(len(intervals)-1)/2]
	}
	for _, span := range job.Spans {
		if !heard[span.Node] {
			missed += measure.Due(span, usual)
		}
	}
	r.CoveragePct = percent(float64(received) / float64(received+missed))
}
