package score

import (
	"context"
	"slices"

	"strobe/metric"
	"strobe/score/internal/measure"
)

// use is a quantity on one node, as findings may rely on it: it is well covered,
// and leaves out the time in which other jobs' use was mixed in.
type use struct {
	node, instance string
	// span is the latest of those that were measured.
	span   *metric.Span
	period measure.Period
	// active runs from the first nonzero value to the last.
	active         measure.Period
	total, seconds float64
	// limit is the mean over time, or 0 if unknown.
	limit, peak float64
	peakAt      metric.Time
	// peakShare and timeline are fractions of the limit, or plain values if that is unknown.
	peakShare float64
	timeline  measure.Timeline
	// unused means that the node ran nothing of the job.
	unused bool
	own    bool
}

func (u *use) mean() float64 { return u.total / u.seconds }

// share returns the mean as a fraction of the limit, which must be known.
func (u *use) share() float64 { return u.mean() / u.limit }

// uses returns those of the tracks that can be judged. The limit may be nil.
func (s *scorer) uses(tracks []*track, limit func(*track, *metric.Span) float64) []*use {
	if limit == nil {
		limit = fixedLimit(0)
	}
	var uses []*use
	for _, t := range tracks {
		u := &use{node: t.Node, instance: t.Instance, own: t.own, unused: true}
		var received, missed, samples float64
		limited := true
		for i := range t.Tallies {
			tally := &t.Tallies[i]
			if t.mixed(&tally.Span) {
				continue
			}
			received, missed = received+float64(tally.Received), missed+float64(tally.Missed)
			if tally.Samples > 0 {
				spanLimit := limit(t, &tally.Span)
				u.add(tally, spanLimit)
				samples, limited = samples+float64(tally.Samples), limited && spanLimit > 0
			}
		}
		if samples < s.at[minSamples] || received < s.at[minCoverage]*(received+missed) || !isFinite(u.total) {
			continue
		}
		u.limit /= u.seconds
		if !limited {
			u.limit = 0
		}
		uses = append(uses, u)
	}
	return uses
}

func (u *use) add(tally *measure.Tally, limit float64) {
	u.span, u.unused = &tally.Span, u.unused && tally.Span.Unused
	u.period = widen(u.period, measure.Period{From: tally.Span.From, To: tally.Span.To})
	u.active = widen(u.active, tally.Active)
	u.total, u.seconds, u.limit = u.total+tally.Total, u.seconds+tally.Seconds, u.limit+limit*tally.Seconds
	if limit == 0 {
		limit = 1
	}
	if tally.Peak/limit > u.peakShare {
		u.peak, u.peakShare, u.peakAt = tally.Peak, tally.Peak/limit, tally.PeakAt
	}
	u.timeline.Merge(&tally.Timeline, limit)
}

// widen returns the period that holds both. A zero one holds nothing.
func widen(a, b measure.Period) measure.Period {
	switch {
	case a == measure.Period{}:
		return b
	case b == measure.Period{}:
		return a
	}
	return measure.Period{From: min(a.From, b.From), To: max(a.To, b.To)}
}

// readUses is readFirst for a quantity that has no limit.
func (s *scorer) readUses(ctx context.Context, nodes []string, probes ...measure.Probe) ([]*use, error) {
	tracks, err := s.readFirst(ctx, nodes, probes...)
	return s.uses(tracks, nil), err
}

// measured is what a Resource was rated from.
type measured struct {
	name, instance, unit string
	tracks               []*track
	uses                 []*use
	// resolution is in seconds.
	resolution float64
}

// resource returns a resource with no instance, which is empty if it was not measured.
func (s *scorer) resource(name string) *measured {
	for _, m := range s.measured {
		if m.name == name && m.instance == "" {
			return m
		}
	}
	return &measured{name: name}
}

// limited returns the uses whose limit is known.
func (m *measured) limited() []*use {
	return filter(m.uses, func(u *use) bool { return u.limit > 0 })
}

// mostNodes reports whether n of the job's nodes are enough to speak for it.
func (s *scorer) mostNodes(n int) bool {
	return n > 0 && float64(n) >= s.at[minCoverage]*float64(len(s.nodes))
}

func filter[T any](list []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range list {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func byNode(uses []*use) map[string]*use {
	index := make(map[string]*use, len(uses))
	for _, u := range uses {
		index[u.node] = u
	}
	return index
}

func nodesOf(uses []*use) []string {
	nodes := make([]string, len(uses))
	for i, u := range uses {
		nodes[i] = u.node
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// without returns the nodes that have none of the uses.
func without(nodes []string, uses []*use) []string {
	has := byNode(uses)
	return filter(nodes, func(node string) bool { return has[node] == nil })
}

func valuesOf[T any](list []T, value func(T) float64) []float64 {
	values := make([]float64, len(list))
	for i, item := range list {
		values[i] = value(item)
	}
	return values
}

func sum(values []float64) float64 {
	var total float64
	for _, value := range values {
		total += value
	}
	return total
}

func average(values []float64) float64 { return sum(values) / float64(len(values)) }

// quantile returns one of the values: for 0.5, the upper median.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[min(len(sorted)-1, int(q*float64(len(sorted))))]
}

func median(values []float64) float64 { return quantile(values, 0.5) }

// greatest returns the first item with the greatest value.
func greatest[T any](list []T, value func(T) float64) T {
	best := list[0]
	for _, item := range list[1:] {
		if value(item) > value(best) {
			best = item
		}
	}
	return best
}
