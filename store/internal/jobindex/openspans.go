package jobindex

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"strobe/metric"
	"strobe/store/internal/journal"
)

// Running is the spans that are open. It never changes, and shares the spans of each job with the Running that it
// was made from. A large cluster has too many for each reader to copy.
type Running struct {
	// byJob has each job's spans in the order of SortRunning.
	byJob map[string][]metric.Span
}

func compareRunning(a, b *metric.Span) int {
	return cmp.Or(strings.Compare(a.Job, b.Job), cmp.Compare(journal.DayOf(a.From), journal.DayOf(b.From)),
		strings.Compare(a.Step, b.Step), strings.Compare(a.Node, b.Node))
}

// SortRunning returns spans by job, day, step and node. They are the same slice if it is in that order.
func SortRunning(spans []metric.Span) []metric.Span {
	order := pointersTo(spans)
	if slices.IsSortedFunc(order, compareRunning) {
		return spans
	}
	return sortedCopy(order)
}

// pointersTo is for sorting and filtering spans, which are too large to be moved more than once.
func pointersTo(spans []metric.Span) []*metric.Span {
	pointers := make([]*metric.Span, len(spans))
	for i := range spans {
		pointers[i] = &spans[i]
	}
	return pointers
}

func sortedCopy(spans []*metric.Span) []metric.Span {
	slices.SortStableFunc(spans, compareRunning)
	sorted := make([]metric.Span, len(spans))
	for i, span := range spans {
		sorted[i] = *span
	}
	return sorted
}

// NewRunning takes open spans, which must not be changed afterward.
func NewRunning(open []metric.Span) Running {
	r := Running{byJob: map[string][]metric.Span{}}
	for rest := SortRunning(open); len(rest) > 0; {
		n := countLeading(rest, func(span *metric.Span) bool { return span.Job == rest[0].Job })
		r.byJob[rest[0].Job], rest = rest[:n:n], rest[n:]
	}
	return r
}

func countLeading(spans []metric.Span, belongs func(*metric.Span) bool) (n int) {
	for n < len(spans) && belongs(&spans[n]) {
		n++
	}
	return n
}

// With returns what is open after some more reports, each of which replaces those before it of the same span.
func (r Running) With(reports []metric.Span) Running {
	if len(reports) == 0 {
		return r
	}
	touched := map[string][]*metric.Span{}
	for i := range reports {
		touched[reports[i].Job] = append(touched[reports[i].Job], &reports[i])
	}
	next := Running{byJob: make(map[string][]metric.Span, len(r.byJob))}
	maps.Copy(next.byJob, r.byJob)
	for job, ofJob := range touched {
		if open := stillOpen(append(pointersTo(r.byJob[job]), ofJob...)); len(open) > 0 {
			next.byJob[job] = sortedCopy(open)
		} else {
			delete(next.byJob, job)
		}
	}
	return next
}

// stillOpen keeps those reports that are the last of their span, and have it open.
func stillOpen(reports []*metric.Span) []*metric.Span {
	last := make(map[metric.SpanKey]*metric.Span, len(reports))
	for _, span := range reports {
		last[span.Key()] = span
	}
	return slices.DeleteFunc(reports, func(span *metric.Span) bool { return !span.Open || last[span.Key()] != span })
}

// SetRunning adds open spans, for an index that is only read. Each reaches to its node's last tick.
func (c *Changes) SetRunning(running Running, lastTick func(node string) metric.Time) {
	c.running, c.lastTick = running, lastTick
}

// runningRecords groups the open spans as records does the others.
func (c *Changes) runningRecords() (records []*record) {
	for _, job := range slices.Sorted(maps.Keys(c.running.byJob)) {
		for rest := c.running.byJob[job]; len(rest) > 0; {
			day := journal.DayOf(rest[0].From)
			n := countLeading(rest, func(span *metric.Span) bool { return journal.DayOf(span.From) == day })
			records, rest = append(records, &record{Spans: rest[:n:n], lastTick: c.lastTick}), rest[n:]
		}
	}
	return records
}

// endOf returns how far one of the record's spans reaches.
func (r *record) endOf(span *metric.Span) metric.Time {
	if r.lastTick == nil {
		return span.To
	}
	return max(span.To, r.lastTick(span.Node))
}
