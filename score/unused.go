package score

import (
	"context"
	"slices"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

// zeroUnused makes the job's use 0 in the spans in which it ran nothing, for as
// long as the same quantity of the whole node shows that this was reporting.
func (s *scorer) zeroUnused(ctx context.Context, tracks []*measure.Track, q quantity.Quantity) error {
	isUnused := func(span metric.Span) bool { return span.Unused }
	affected := calc.Filter(tracks, func(t *measure.Track) bool { return slices.ContainsFunc(s.Spans[t.Node], isUnused) })
	witnesses := map[string]*measure.Track{}
	var unwitnessed []string
	for _, t := range affected {
		witnesses[t.Node] = t
		if t.Own {
			unwitnessed = append(unwitnessed, t.Node)
		}
	}
	others, err := s.ReadFirst(ctx, unwitnessed, s.Probes(q.OfNodes())...)
	for _, t := range others {
		witnesses[t.Node] = t
	}
	for _, t := range affected {
		for i := range t.Tallies {
			// The job's own rows outrank what was inferred from the lack of a span.
			if tally := &t.Tallies[i]; tally.Span.Unused && t.Own && tally.Received > tally.Missed {
				tally.Span.Unused = false
			} else if tally.Span.Unused {
				*tally = witnesses[t.Node].Tallies[i].Emptied()
			}
		}
		t.Zeroed = true
	}
	return err
}
