// Package jobindex keeps all that has been said of jobs, finds it again by name
// or by period, and merges it into runs.
//
// Records go to a log that only grows. Sorted tables point into it; they are
// derived, so a reader that finds one gone or damaged reads the log instead.
// docs/contributing/formats.md has the format.
package jobindex

import (
	"maps"
	"slices"

	"strobe/metric"
	"strobe/store/internal/journal"
)

// Sizes maps each file of the index to its committed length. The manifest
// holds it, so other files and bytes are ignored by readers, and overwritten by
// the next attempt. It has an entry for each 256 MiB of log, and about a dozen more.
type Sizes map[string]int64

// Changes is what some of the journal adds to the index, in the order of arrival.
type Changes struct {
	Spans      []metric.Span
	Accounting []metric.Accounting
	Scored     []metric.Scored
	imports    []imported
	// packed follows Spans, in an index.
	packed   []journal.Span
	live     LiveSpans
	lastTick func(node string) metric.Time
}

// imported says that rows were imported, which puts earlier scores out of date.
type imported struct {
	From  metric.Time `json:"from"`
	To    metric.Time `json:"to"`
	Nodes []string    `json:"nodes"`
	// At is when they reached the index.
	At metric.Time `json:"at"`
}

// Add takes a segment's records, with the given spans in place of its own.
func (c *Changes) Add(segment *journal.Segment, spans []journal.Span) {
	c.packed = append(c.packed, spans...)
	c.Accounting = append(c.Accounting, segment.Accounting...)
	c.Scored = append(c.Scored, segment.Scored...)
	if !segment.IsImport() {
		return
	}
	rows, nodes := imported{From: metric.MaxTime}, map[string]bool{}
	for stream := range segment.Streams {
		if stream.Schema.Set == metric.GapSet {
			continue // a repair's gaps must not have jobs scored again from fewer rows
		}
		rows.From, rows.To, nodes[stream.Node] = min(rows.From, stream.Day.Start()), max(rows.To, (stream.Day+1).Start()-1), true
	}
	rows.Nodes = slices.Sorted(maps.Keys(nodes))
	if len(nodes) > 0 {
		c.imports = append(c.imports, rows)
	}
}

// records groups the changes as the log holds them, but for the LiveSpans. Reports are still in their scores.
func (c *Changes) records() []*record {
	var records []*record
	// A record has the spans of one job that began on one day.
	type group struct {
		job string
		day journal.Day
	}
	groups := map[group]*record{}
	add := func(span journal.Span) {
		key := group{span.Job(), journal.DayOf(span.From)}
		if groups[key] == nil {
			groups[key] = &record{}
			records = append(records, groups[key])
		}
		groups[key].packed = append(groups[key].packed, span)
	}
	for i := range c.Spans {
		add(journal.PackSpan(c.Spans[i]))
	}
	for _, span := range c.packed {
		add(span)
	}
	for i := range c.Accounting {
		records = append(records, &record{Accounting: &c.Accounting[i]})
	}
	for i := range c.Scored {
		records = append(records, &record{Scored: &c.Scored[i]})
	}
	for i := range c.imports {
		records = append(records, &record{Imported: &c.imports[i]})
	}
	return records
}

func changesOf(records map[int64]*record) Changes { return changesIn(nil, records) }

// changesIn puts the spans in the memory of spare.
func changesIn(spare []metric.Span, records map[int64]*record) (c Changes) {
	var spans, accounting, scored int
	for _, r := range records {
		spans += r.spanCount()
		if r.Accounting != nil {
			accounting++
		} else if r.Scored != nil {
			scored++
		}
	}
	c.Spans, c.Accounting, c.Scored = slices.Grow(spare[:0], spans), slices.Grow(c.Accounting, accounting), slices.Grow(c.Scored, scored)
	// In the log's order, a job's spans are mostly sorted already.
	for _, position := range slices.Sorted(maps.Keys(records)) {
		r := records[position]
		for span := range r.spans {
			c.Spans = append(c.Spans, *span)
		}
		if r.Accounting != nil {
			c.Accounting = append(c.Accounting, *r.Accounting)
		}
		if r.Scored != nil {
			c.Scored = append(c.Scored, *r.Scored)
		}
	}
	return c
}

// Subject is for an index that is kept elsewhere. The changes must hold one
// record. It returns the names to list it under, and the period in which a
// listing must find it.
func (c *Changes) Subject() (names []string, from, to metric.Time) {
	about := c.records()[0].subject()
	return about.names, max(0, about.from.Add(-margin)), min(metric.MaxTime, about.to.Add(margin))
}
