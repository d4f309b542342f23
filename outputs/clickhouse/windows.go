package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"time"

	"strobe/metric"
	"strobe/store"
)

// retiredAfter is how long a root that has stopped sending still counts as missing.
const retiredAfter = 24 * time.Hour

// reducedRows reads more columns than were selected, since merging needs them.
func (k *catalog) reducedRows(ctx context.Context, selection *store.Selection, first, last metric.Time, emit func(*metric.Series) error) error {
	m := k.newMerger(selection.Schema)
	wide := *selection
	wide.Schema = m.read
	lacksRoot, err := k.missingRoots(ctx, selection, first, last)
	if err != nil {
		return err
	}
	w := windows{merger: m, lacksRoot: lacksRoot, out: metric.Series{Schema: selection.Schema, Columns: make([]metric.Vector, len(selection.Schema.Metrics))}}
	err = k.scan(ctx, &wide, first, last, func(p part) (err error) {
		for i := 0; err == nil && i < p.Len(); i++ {
			err = w.add(p, i, emit)
		}
		return err
	})
	w.closeWindow()
	if err != nil || w.out.Len() == 0 {
		return err
	}
	return emit(&w.out)
}

// missingRoots returns a function that tells whether a window lacks the part of
// a root that writes the set.
func (k *catalog) missingRoots(ctx context.Context, selection *store.Selection, first, last metric.Time) (func(metric.Time) bool, error) {
	set, by := selection.Schema.Set, selection.Schema.Reduces.By
	if len(k.sets[set]) < 2 || by == metric.ByNode {
		return func(metric.Time) bool { return false }, nil
	}
	// A root may have no job or no node of a group, so there it is enough that it has got so far.
	sent := func(store string, end metric.Time) bool { return k.stores[store].Latest >= end }
	var err error
	if by == metric.ByCluster {
		all, stores := *selection, map[metric.Time][]string{}
		all.Nodes, all.Instances = nil, nil
		listing := fmt.Sprintf("(SELECT DISTINCT time, _store FROM %s WHERE %s)", k.client.table(set), k.where(&all, first, last))
		err = k.client.eachRow(ctx, anyServer, []field{keyFields[atTime], keyFields[atStore]}, listing, func(b block, row int) error {
			end := metric.Time(b[0].Bits[row])
			stores[end] = append(stores[end], b[1].Texts[row])
			return nil
		})
		sent = func(store string, end metric.Time) bool { return slices.Contains(stores[end], store) }
	}
	return func(end metric.Time) bool {
		for store, e := range k.sets[set] {
			if end >= e.Since && end <= max(e.Since, k.stores[store].Latest).Add(retiredAfter) && !sent(store, end) {
				return true
			}
		}
		return false
	}, err
}

// windows gathers the rows of one series and time, and merges them.
type windows struct {
	*merger
	lacksRoot func(metric.Time) bool
	out       metric.Series

	end    metric.Time
	offset metric.Offset
	// rows is keyed by job in a rule by job. Elsewhere, late data may change a row's job.
	rows map[string][]rootRow
	keys []string
}

func (w *windows) add(p part, i int, emit func(*metric.Series) error) error {
	const mostRows = 1024
	out := &w.out
	if other := p.Node != out.Node || p.Instance != out.Instance; other || p.Times[i] != w.end || w.rows == nil {
		w.closeWindow()
		if out.Len() > 0 && (other || p.Interval != out.Interval || out.Len() >= mostRows) {
			if err := emit(out); err != nil {
				return err
			}
			out.Reset()
		}
		out.Node, out.Instance, out.Interval, w.end, w.offset = p.Node, p.Instance, p.Interval, p.Times[i], p.Offsets[i]
	}
	row, key := rootRow{store: p.stores[i], job: p.Jobs[i], values: make([]metric.Value, len(p.Columns))}, ""
	for c := range row.values {
		row.values[c] = p.Value(i, c)
	}
	if out.Schema.Reduces.By == metric.ByJob {
		key = row.job
	}
	rows := w.rows[key]
	if rows == nil {
		w.keys = append(w.keys, key)
	}
	if at := slices.IndexFunc(rows, func(other rootRow) bool { return other.store == row.store }); at < 0 {
		w.rows[key] = append(rows, row)
	} else if number(row.values[w.revision]) >= number(rows[at].values[w.revision]) {
		rows[at] = row
	}
	return nil
}

func (w *windows) closeWindow() {
	out := &w.out
	for _, key := range w.keys {
		rows, incomplete := w.rows[key], w.lacksRoot(w.end)
		job := rows[0].job
		if slices.ContainsFunc(rows, func(p rootRow) bool { return p.job != job }) {
			job = ""
		}
		out.AddRow(w.end, w.offset, job)
		for c := range out.Columns {
			out.Columns[c].Append(w.merge(c, rows, incomplete))
		}
	}
	w.keys, w.rows = w.keys[:0], map[string][]rootRow{}
}
