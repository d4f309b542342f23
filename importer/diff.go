package importer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"strobe/metric"
	"strobe/store"
)

// errTwins is in the message of a conflict within an import's own files.
var errTwins = errors.New("another row in the files")

// extent is the nodes and the ticks that an import has rows of. Only that part of the store is read.
type extent struct {
	nodes       map[string]bool
	first, last metric.Time
}

func (e *extent) add(node string, tick metric.Time) {
	if e.nodes == nil {
		e.nodes, e.first = map[string]bool{}, tick
	}
	if !e.nodes[node] {
		e.nodes[strings.Clone(node)] = true // the name is a part of a whole line
	}
	e.first, e.last = min(e.first, tick), max(e.last, tick)
}

// findNewRows stages those of rows that existing lacks, with the spans that
// their job IDs imply. Both are walked in order, a day at a time.
func (d *differ) findNewRows(ctx context.Context, rows, existing *store.Reader) (Result, error) {
	expired, err := existing.RawExpired()
	if err != nil {
		return Result{}, err
	}
	d.result.Sets = rows.Sets()
	nodes := slices.Sorted(maps.Keys(d.extent.nodes))
	for _, set := range d.result.Sets {
		schema := rows.Schema(set)
		days, err := rows.Days(set)
		if err != nil {
			return Result{}, err
		}
		q := store.Query{Set: set, Metrics: metric.Names(schema.Metrics)}
		d.table, d.spans = metric.Table{Schema: schema}, spanFinder{}
		added := d.result.Added
		for _, day := range days {
			next := day.Add(24 * time.Hour)
			d.closing = nil
			stored := q
			stored.Nodes = nodes
			if day < expired {
				stored.From, stored.To = next, next
				if err := d.findClosingWindows(existing.Scan(ctx, stored)); err != nil {
					return Result{}, err
				}
			}
			q.From, q.To = day, next-1
			stored.From, stored.To = q.From, q.To
			// A roll-up's window may lie around the rows.
			if day >= expired {
				stored.From, stored.To = max(q.From, d.extent.first), min(q.To, d.extent.last)
			}
			if err := d.addDay(rows.Scan(ctx, q), existing.Scan(ctx, stored)); err != nil {
				return Result{}, err
			}
		}
		if d.staging != nil && d.result.Added > added {
			for _, span := range d.spans.finish() {
				d.staging.AddSpan(span)
			}
			if err := breakSeams(ctx, d.staging, rows, existing, set, nodes, days); err != nil {
				return Result{}, err
			}
		}
	}
	return d.result, nil
}

type differ struct {
	// staging is nil in a dry run.
	staging *store.Import
	extent  *extent
	report  func(rows int)
	spans   spanFinder
	result  Result
	// closing has the roll-ups' windows that end the day, by node and instance. A scan gives them with the next day.
	closing map[[2]string]window

	// table holds one row of node until the next has another key, since the
	// files may repeat it. inStore says whether the store has that key.
	node    string
	table   metric.Table
	inStore bool
}

func (d *differ) addDay(rows, existing iter.Seq2[*metric.Series, error]) error {
	stored := metric.NewCursor(existing)
	defer stored.Close()
	for series, err := range rows {
		for i := 0; err == nil && i < series.Len(); i++ {
			err = d.addRow(series, i, stored)
		}
		if err != nil {
			return err
		}
		d.report(d.result.Added + d.result.Repeated + d.result.RolledUp)
	}
	return d.release()
}

// window is the period that a rolled-up row stands for.
type window struct {
	end    metric.Time
	length time.Duration
}

func (w window) holds(t metric.Time) bool { return t <= w.end && t > w.end.Add(-w.length) }

// isRolledUp reports whether a row is part of a roll-up already, and would count twice.
func (d *differ) isRolledUp(s *metric.Series, i int, stored *metric.Cursor) bool {
	if next := stored.Series; next != nil && next.RolledUp && next.Node == s.Node && next.Instance == s.Instance {
		if (window{next.Times[stored.Row], next.Interval}).holds(s.Times[i]) {
			return true
		}
	}
	return d.closing[[2]string{s.Node, s.Instance}].holds(s.Times[i])
}

func (d *differ) findClosingWindows(midnight iter.Seq2[*metric.Series, error]) error {
	d.closing = map[[2]string]window{}
	for s, err := range midnight {
		if err != nil {
			return err
		}
		if s.RolledUp && s.Len() > 0 {
			d.closing[[2]string{s.Node, s.Instance}] = window{s.Times[0], s.Interval}
		}
	}
	return nil
}

func (d *differ) addRow(s *metric.Series, i int, stored *metric.Cursor) error {
	for stored.Series != nil && stored.Compare(s, i) < 0 {
		stored.Advance(1)
	}
	if stored.Err != nil {
		return stored.Err
	}
	if d.isRolledUp(s, i, stored) {
		d.result.RolledUp++
		return nil
	}
	inStore := stored.Series != nil && stored.Compare(s, i) == 0
	for field := -keyFields; inStore && field < len(s.Columns); field++ {
		// What the store lacks cannot be added to its row, and would be lost.
		if mine, theirs := fieldOf(s, i, field), fieldOf(stored.Series, stored.Row, field); !mine.IsNull() && !equal(mine, theirs) {
			return conflict(s, i, field, errors.New("the store"), theirs)
		}
	}
	t := &d.table
	if len(t.Rows) > 0 && t.Time == s.Times[i] && d.node == s.Node && t.Rows[0].Instance == s.Instance {
		d.result.Repeated++
		return d.fillIn(s, i)
	}
	if err := d.release(); err != nil {
		return err
	}
	d.node, d.inStore, t.Time, t.Offset = s.Node, inStore, s.Times[i], s.Offsets[i]
	row := t.Add(s.Instance)
	row.Job = s.Jobs[i]
	for column := range s.Columns {
		row.Set(column, s.Value(i, column))
	}
	return nil
}

// fillIn completes the held row from a repeat of it, so that their order does not matter.
func (d *differ) fillIn(s *metric.Series, i int) error {
	t, row := &d.table, &d.table.Rows[0]
	if row.Job == "" {
		row.Job = s.Jobs[i]
	} else if s.Jobs[i] != "" && s.Jobs[i] != row.Job {
		return conflict(s, i, jobField, errTwins, metric.TextValue(row.Job))
	}
	if t.Offset == metric.NoOffset {
		t.Offset = s.Offsets[i]
	} else if s.Offsets[i] != metric.NoOffset && s.Offsets[i] != t.Offset {
		return conflict(s, i, offsetField, errTwins, t.Offset.Value())
	}
	for column, m := range s.Schema.Metrics {
		if mine, held := s.Value(i, column), row.Get(column, m.Type); held.IsNull() {
			row.Set(column, mine)
		} else if !mine.IsNull() && mine != held {
			return conflict(s, i, column, errTwins, held)
		}
	}
	return nil
}

// release counts the held row, and passes it on if it is new.
func (d *differ) release() error {
	t := &d.table
	if len(t.Rows) == 0 {
		return nil
	}
	defer t.Reset(t.Schema)
	d.spans.observe(d.node, t.Rows[0].Instance, t.Time, t.Rows[0].Job)
	if d.inStore {
		d.result.Repeated++
		return nil
	}
	d.result.Added++
	if d.staging == nil {
		return nil
	}
	return d.staging.AddTable(d.node, t)
}

// A row's fields are its metrics, numbered from 0, and these.
const (
	jobField    = -2
	offsetField = -1
	keyFields   = 2
)

func fieldOf(s *metric.Series, i, field int) metric.Value {
	switch {
	case field >= 0:
		return s.Value(i, field)
	case field == jobField:
		return metric.TextValue(s.Jobs[i])
	}
	return s.Offsets[i].Value()
}

func equal(a, b metric.Value) bool {
	wide := a.Type().Widen(b.Type())
	return a == b || a.As(wide) == b.As(wide)
}

func conflict(s *metric.Series, i, field int, twin error, theirs metric.Value) error {
	name := map[int]string{jobField: "job_id", offsetField: "offset_us"}[field]
	if field >= 0 {
		name = s.Schema.Metrics[field].Name
	}
	return fmt.Errorf("nothing was imported: the row of set %s, node %s, instance %q at %s has %s %q, and %w has %q",
		s.Schema.Set, s.Node, s.Instance, s.Times[i], name, fieldOf(s, i, field), twin, theirs)
}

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
