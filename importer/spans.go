package importer

import (
	"maps"
	"slices"
	"time"

	"strobe/metric"
	"strobe/store"
)

// spanFinder infers spans from rows that come in time order for each node and
// instance. The zero value is ready.
type spanFinder struct {
	// open is keyed by node and instance.
	open map[[2]string]*metric.Span
	// closed is a set, since a node's instances mostly agree.
	closed map[metric.Span]bool
}

// observe takes a row's job, which may be empty. A span extends over untagged
// rows, which may only mean that the node was shared. Another job, or a day
// without this one, ends it.
func (f *spanFinder) observe(node, instance string, at metric.Time, job string) {
	if job == "" {
		return
	}
	if f.open == nil {
		f.open, f.closed = map[[2]string]*metric.Span{}, map[metric.Span]bool{}
	}
	key := [2]string{node, instance}
	if span := f.open[key]; span != nil {
		if span.Job == job && at.Sub(span.To) <= 24*time.Hour {
			span.To = at
			return
		}
		f.closed[*span] = true
	}
	f.open[key] = &metric.Span{Job: job, Node: node, From: at, To: at, Inferred: true}
}

// finish returns the spans, those of a node's instances joined.
func (f *spanFinder) finish() []metric.Span {
	for _, span := range f.open {
		f.closed[*span] = true
	}
	var spans []metric.Span
	for _, job := range (store.JobRecords{Spans: slices.Collect(maps.Keys(f.closed))}).Merge("") {
		spans = append(spans, job.Spans...)
	}
	return spans
}
