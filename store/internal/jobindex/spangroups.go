package jobindex

import (
	"errors"

	"strobe/metric"
	"strobe/store/internal/journal"
)

// SpanGroup is a span, and those that differ from it only in the node and the times, as a job's mostly do.
// The log and the manifest have spans in this form. The first release has a group for each span.
type SpanGroup struct {
	metric.Span
	OtherNodes []string `json:"other_nodes,omitempty"`
	// OtherTimes has two for each: how much later it begins, and how much later it ends.
	OtherTimes []int64 `json:"other_times_us,omitempty"`
}

// GroupSpans returns groups in the order of their first spans.
func GroupSpans(spans []journal.Span) (groups []SpanGroup) {
	places := map[journal.Span]int{}
	for _, span := range spans {
		rest := span
		rest.Node, rest.From, rest.To = "", 0, 0
		at, known := places[rest]
		if !known {
			places[rest], groups = len(groups), append(groups, SpanGroup{Span: span.Unpack()})
			continue
		}
		g := &groups[at]
		g.OtherNodes = append(g.OtherNodes, span.Node)
		g.OtherTimes = append(g.OtherTimes, int64(span.From-g.From), int64(span.To-g.To))
	}
	return groups
}

// UngroupSpans is the inverse of GroupSpans, but for the order.
func UngroupSpans(groups []SpanGroup) (spans []journal.Span, _ error) {
	if err := checkGroups(groups); err != nil {
		return nil, err
	}
	for i := range groups {
		span := journal.PackSpan(groups[i].Span)
		for n := range groups[i].count() {
			span.Node, span.From, span.To = groups[i].at(n)
			spans = append(spans, span)
		}
	}
	return spans, nil
}

func checkGroups(groups []SpanGroup) error {
	for i := range groups {
		if len(groups[i].OtherTimes) != 2*len(groups[i].OtherNodes) {
			return errors.New("a job's nodes and times do not match")
		}
	}
	return nil
}

func (g *SpanGroup) count() int { return 1 + len(g.OtherNodes) }

func (g *SpanGroup) at(n int) (node string, from, to metric.Time) {
	if n == 0 {
		return g.Node, g.From, g.To
	}
	return g.OtherNodes[n-1], g.From + metric.Time(g.OtherTimes[2*n-2]), g.To + metric.Time(g.OtherTimes[2*n-1])
}

// spans yields those of a record, each good until the next. An open one reaches to its node's last tick.
func (r *record) spans(yield func(*metric.Span) bool) {
	if len(r.Groups)+len(r.packed) == 0 {
		return
	}
	var span metric.Span
	for i := range r.Groups {
		span = r.Groups[i].Span
		for n := range r.Groups[i].count() {
			span.Node, span.From, span.To = r.Groups[i].at(n)
			if !yield(&span) {
				return
			}
		}
	}
	for _, packed := range r.packed {
		span = packed.Unpack()
		if r.lastTick != nil {
			span.To = max(span.To, r.lastTick(span.Node))
		}
		if !yield(&span) {
			return
		}
	}
}

func (r *record) spanCount() int {
	count := len(r.packed)
	for i := range r.Groups {
		count += r.Groups[i].count()
	}
	return count
}

// firstSpan returns the job and the start of the first span, which the record must have.
func (r *record) firstSpan() (job string, from metric.Time) {
	if len(r.packed) > 0 {
		return r.packed[0].Job(), r.packed[0].From
	}
	return r.Groups[0].Job, r.Groups[0].From
}

// editSpans replaces each span with what edit makes of it, or drops it.
func (r *record) editSpans(edit func(*metric.Span) (keep bool)) {
	var kept []journal.Span
	for span := range r.spans {
		edited := *span
		if edit(&edited) {
			kept = append(kept, journal.PackSpan(edited))
		}
	}
	r.Groups, r.packed = nil, kept
}
