package score

import (
	"context"
	"slices"

	"strobe/metric"
	"strobe/score/internal/measure"
)

// zeroUnused makes the job's use 0 in the spans in which it ran nothing, for as
// long as one of the probes of the whole node shows that this was reporting.
func (s *scorer) zeroUnused(ctx context.Context, tracks []*track, ofNode ...measure.Probe) error {
	isUnused := func(span metric.Span) bool { return span.Unused }
	affected := filter(tracks, func(t *track) bool { return slices.ContainsFunc(s.spans[t.Node], isUnused) })
	witnesses := map[string]*track{}
	var unwitnessed []string
	for _, t := range affected {
		witnesses[t.Node] = t
		if t.own {
			unwitnessed = append(unwitnessed, t.Node)
		}
	}
	others, err := s.readFirst(ctx, unwitnessed, ofNode...)
	for _, t := range others {
		witnesses[t.Node] = t
	}
	for _, t := range affected {
		for i := range t.Tallies {
			// The job's own rows outrank what was inferred from the lack of a span.
			if tally := &t.Tallies[i]; tally.Span.Unused && t.own && tally.Received > tally.Missed {
				tally.Span.Unused = false
			} else if tally.Span.Unused {
				*tally = witnesses[t.Node].Tallies[i].Emptied()
			}
		}
		t.zeroed = true
	}
	return err
}
