package store

import (
	"context"
	"fmt"
	"time"

	"strobe/metric"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/merge"
)

// stageNewRows stages those of rows that existing lacks, with the spans that
// their job IDs imply. Both are walked in order, a day at a time.
func stageNewRows(ctx context.Context, rows, existing *Reader, set string, staging *stager) (ImportResult, error) {
	if rows.Schema(set) == nil {
		return ImportResult{}, nil
	}
	d := differ{staging: staging, spans: spanFinder{open: map[[2]string]*metric.Span{}}}
	days, err := rows.days(merge.All(rows.Schema(set)))
	if err != nil {
		return ImportResult{}, err
	}
	q := Query{Set: set}
	for _, m := range rows.Schema(set).Metrics {
		q.Metrics = append(q.Metrics, m.Name)
	}
	for _, day := range days {
		q.From, q.To = day.Start(), (day+1).Start()-1
		if err := d.addDay(rows.Scan(ctx, q), existing.Scan(ctx, q), rows.Schema(set)); err != nil {
			return ImportResult{}, err
		}
	}
	for _, span := range d.spans.finish() {
		staging.segment.AddSpan(span)
	}
	return d.result, nil
}

type differ struct {
	staging *stager
	spans   spanFinder
	result  ImportResult
	// last is the row before the current one, and lastNode its node.
	last, current metric.Table
	lastNode      string
}

func (d *differ) addDay(rows, existing merge.Source, schema *metric.Schema) error {
	stored := merge.NewCursor(existing)
	defer stored.Close()
	for series, err := range rows {
		for i := 0; err == nil && i < series.Len(); i++ {
			for stored.Series != nil && stored.Compare(series, i) < 0 {
				stored.Advance(1)
			}
			if err = stored.Err; err == nil {
				err = d.addRow(series, i, stored, schema)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *differ) addRow(s *metric.Series, i int, stored *merge.Cursor, schema *metric.Schema) error {
	d.last, d.current = d.current, d.last
	d.current.Reset(schema)
	d.current.Time, d.current.Offset = s.Times[i], s.Offsets[i]
	row := d.current.Add(s.Instance)
	row.Job = s.Jobs[i]
	for column := range s.Columns {
		row.Set(column, s.Value(i, column))
	}
	repeatsLast := d.lastNode == s.Node && d.last.Time == s.Times[i] && d.last.Rows[0].Instance == s.Instance
	d.lastNode = s.Node
	d.spans.observe(s.Node, s.Instance, s.Times[i], row.Job)

	switch {
	case repeatsLast:
		d.result.Repeated++
		last := &d.last.Rows[0]
		return conflict(s, i, "an earlier row in the files", last.Job, func(column int) metric.Value {
			return last.Get(column, schema.Metrics[column].Type)
		})
	case stored.Series != nil && stored.Compare(s, i) == 0:
		d.result.Repeated++
		return conflict(s, i, "the store", stored.Series.Jobs[stored.Row], func(column int) metric.Value {
			return stored.Series.Value(stored.Row, column)
		})
	}
	d.result.Added++
	return d.staging.addTable(s.Node, &d.current)
}

// conflict reports what row i of s says that its twin does not, and so would be lost.
func conflict(s *metric.Series, i int, twin, twinJob string, twinValue func(column int) metric.Value) error {
	differs := func(name, mine, theirs string) error {
		return fmt.Errorf("nothing was imported: the row of node %s, instance %q at %s has %s %q, and %s has %q",
			s.Node, s.Instance, s.Times[i], name, mine, twin, theirs)
	}
	if s.Jobs[i] != "" && s.Jobs[i] != twinJob {
		return differs("job_id", s.Jobs[i], twinJob)
	}
	for column, m := range s.Schema.Metrics {
		mine, theirs := s.Value(i, column), twinValue(column)
		if wide := mine.Type().Widen(theirs.Type()); !mine.IsNull() && mine.As(wide).String() != theirs.As(wide).String() {
			return differs(m.Name, mine.String(), theirs.String())
		}
	}
	return nil
}

// spanFinder infers spans from rows that come in time order for each series.
type spanFinder struct {
	// open is keyed by node and instance.
	open   map[[2]string]*metric.Span
	closed []metric.Span
}

// observe extends a span over untagged rows, which may only mean that the node
// was shared. Another job, or a day without this one, ends it.
func (f *spanFinder) observe(node, instance string, at metric.Time, job string) {
	if job == "" {
		return
	}
	key := [2]string{node, instance}
	if span := f.open[key]; span != nil {
		if span.Job == job && at.Sub(span.To) <= 24*time.Hour {
			span.To = at
			return
		}
		f.closed = append(f.closed, *span)
	}
	f.open[key] = &metric.Span{Job: job, Node: node, From: at, To: at, Inferred: true}
}

// finish returns the spans, those of a node's instances joined.
func (f *spanFinder) finish() []metric.Span {
	for _, span := range f.open {
		f.closed = append(f.closed, *span)
	}
	var spans []metric.Span
	for _, job := range jobindex.Join(f.closed, "") {
		spans = append(spans, job.Spans...)
	}
	return spans
}
