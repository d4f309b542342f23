package reduce

import (
	"math"

	"strobe/metric"
)

// previousTable is a copy of the table before the one being folded. Rates come
// from it alone, never from anything older, so that a NodeReducer that was primed
// with one table gives the same rates as one that saw them all.
type previousTable struct {
	table metric.Table
	// rows finds an instance that has moved. It is filled on first use, and
	// has nil for an instance that is in several rows.
	rows map[string]*metric.Row
	// positions has the table's column for each metric of the schema that follows.
	positions []int
	// from and to are the schemas that positions is for.
	from, to *metric.Schema
}

func (p *previousTable) set(t *metric.Table) {
	p.table.CopyFrom(t)
	clear(p.rows)
}

// precede prepares for the rates of a table with the given schema.
func (p *previousTable) precede(schema *metric.Schema) {
	if p.table.Schema != nil && (p.from != p.table.Schema || p.to != schema) {
		p.from, p.to, p.positions = p.table.Schema, schema, schema.Positions(p.table.Schema)
	}
}

// find returns the earlier row of the instance in row i of t, or nil.
func (p *previousTable) find(t *metric.Table, i int) *metric.Row {
	row, rows := &t.Rows[i], p.table.Rows
	if i < len(rows) && rows[i].Instance == row.Instance && rows[i].Job == row.Job {
		return &rows[i]
	}
	if len(p.rows) == 0 && len(rows) > 0 {
		p.index()
	}
	return p.rows[row.Instance]
}

func (p *previousTable) index() {
	if p.rows == nil {
		p.rows = map[string]*metric.Row{}
	}
	for i := range p.table.Rows {
		row := &p.table.Rows[i]
		if _, repeated := p.rows[row.Instance]; repeated {
			p.rows[row.Instance] = nil
		} else {
			p.rows[row.Instance] = row
		}
	}
}

// rate returns how fast the counter in a column of t rose to value, or NaN.
func (p *previousTable) rate(earlier *metric.Row, t *metric.Table, column int, value metric.Value) float64 {
	if earlier == nil || p.positions[column] < 0 {
		return math.NaN()
	}
	at := p.positions[column]
	tracker := metric.CounterTracker{Slack: t.Schema.Metrics[column].Slack}
	tracker.Observe(p.table.Time.At(p.table.Offset), earlier.Get(at, p.table.Schema.Metrics[at].Type))
	increase, known := tracker.Observe(t.Time.At(t.Offset), value)
	if !known {
		return math.NaN()
	}
	return finite(increase.Rate())
}
