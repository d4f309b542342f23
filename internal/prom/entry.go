package prom

import (
	"slices"
	"time"

	"strobe/metric"
)

// entry is a copy of a table. A root renews thousands each second, so it has all values in one piece, row after row.
type entry struct {
	set      string
	schema   *metric.Schema
	tick     metric.Time
	offset   metric.Offset
	interval time.Duration
	rows     []rowName
	values   metric.Vector
	kept     time.Time
}

type rowName struct{ instance, job string }

func (e *entry) keep(t *metric.Table) {
	e.schema, e.tick, e.offset, e.interval = t.Schema, t.Time, t.Offset, t.Interval
	e.rows = slices.Grow(e.rows[:0], len(t.Rows))[:len(t.Rows)]
	e.values.Reset(size(t))
	columns := len(t.Schema.Metrics)
	for i := range t.Rows {
		row, at := &t.Rows[i], i*columns
		e.rows[i] = rowName{row.Instance, row.Job}
		copy(e.values.Bits[at:at+columns], row.Bits)
		copy(e.values.Known[at:at+columns], row.Known)
		for column := range row.Texts {
			if t.Schema.Metrics[column].Type == metric.Text {
				e.values.Set(at+column, row.Get(column, metric.Text))
			}
		}
	}
}

// table returns one that shares no memory with e.
func (e *entry) table() metric.Table {
	t := metric.Table{Schema: e.schema, Time: e.tick, Offset: e.offset, Interval: e.interval, Rows: make([]metric.Row, len(e.rows))}
	var values metric.Vector
	values.CopyFrom(&e.values)
	columns := len(e.schema.Metrics)
	for i, name := range e.rows {
		from, to := i*columns, (i+1)*columns
		t.Rows[i] = metric.Row{Instance: name.instance, Job: name.job, Vector: metric.Vector{Bits: values.Bits[from:to], Known: values.Known[from:to]}}
		if len(values.Texts) > 0 {
			t.Rows[i].Texts = values.Texts[from:to]
		}
	}
	return t
}
