package clickhouse

import (
	"slices"

	"strobe/internal/rowcodec"
	"strobe/internal/summary"
	"strobe/metric"
)

// summaryPrefix begins the column in which a reduced set's table keeps a metric's
// summary.Summary: its Fields in one byte, and then its encoding.
const summaryPrefix = "_summary_"

// withSummaries returns the columns of a set's table: its own and then, if it is
// reduced, a summary for each metric of its source.
func withSummaries(schema *metric.Schema) *metric.Schema {
	columns := *schema
	columns.Metrics = slices.Clip(schema.Metrics)
	seen := map[string]bool{"": true}
	for _, m := range schema.Metrics {
		if !seen[m.Of] {
			seen[m.Of] = true
			columns.Metrics = append(columns.Metrics, metric.Metric{Name: summaryPrefix + m.Of, Type: metric.Text})
		}
	}
	return &columns
}

// rootRow is one root's row for a window.
type rootRow struct {
	store, job string
	values     []metric.Value
}

// merger makes one reduced row of several roots'.
type merger struct {
	// read has the wanted columns, and then those that merging them takes.
	read              *metric.Schema
	samples, revision int
	columns           []mergedColumn
}

type mergedColumn struct {
	op summary.Op
	// summary and mean are the positions in read of the source metric's summary and mean, or -1.
	summary, mean int
	// lacking has the stores whose rule may leave the column out, even where their nodes have samples.
	lacking []string
}

func (k *catalog) newMerger(wanted *metric.Schema) *merger {
	m := &merger{read: &metric.Schema{Set: wanted.Set, Reduces: wanted.Reduces, Metrics: slices.Clone(wanted.Metrics)}}
	table, entries := k.columns[wanted.Set], k.sets[wanted.Set]
	also := func(name string) int {
		column := metric.Metric{Name: name}
		if at := table.Index(name); at >= 0 {
			column = table.Metrics[at]
		}
		m.read.Metrics = append(m.read.Metrics, column)
		return len(m.read.Metrics) - 1
	}
	m.samples, m.revision = also(metric.SamplesColumn), also(metric.RevisionColumn)
	for _, column := range wanted.Metrics {
		c := mergedColumn{op: summary.NewOp(column.Op), summary: -1, mean: -1, lacking: lacking(column.Name, entries)}
		if len(entries) > 1 && column.Op != "" && !followsFromResults(column.Op) {
			c.summary = also(summaryPrefix + column.Of)
		}
		if column.Op == metric.OpStddev && table.ReducedColumn(column.Of, metric.OpMean) != "" {
			c.mean = also(table.ReducedColumn(column.Of, metric.OpMean))
		}
		m.columns = append(m.columns, c)
	}
	return m
}

// followsFromResults reports whether the roots' results are all that merging them takes.
func followsFromResults(op metric.Op) bool {
	return op == metric.OpMin || op == metric.OpMax || op == metric.OpSum
}

// lacking returns the stores that have never had a column. It leaves out those
// with the rule of one that has: their nodes lack the metric, and add nothing to it.
func lacking(column string, entries map[string]setEntry) (stores []string) {
	rulesWith := map[string]bool{}
	for store, e := range entries {
		if e.Schema.Index(column) < 0 {
			stores = append(stores, store)
		} else if e.Rule != "" {
			rulesWith[e.Rule] = true
		}
	}
	return slices.DeleteFunc(stores, func(store string) bool { return rulesWith[entries[store].Rule] })
}

func number(v metric.Value) float64 {
	x, _ := v.Float()
	return x
}

// merge returns a column's value. If a root's row is missing, only the counts of what was seen are known.
func (m *merger) merge(column int, rows []rootRow, incomplete bool) metric.Value {
	wanted := m.read.Metrics[column]
	switch {
	case incomplete && (!wanted.IsBookkeeping() || wanted.Name == metric.NodesExpectedColumn):
		return metric.Value{}
	case len(rows) == 1:
		return rows[0].values[column]
	case m.read.Reduces.By == metric.ByNode && (wanted.Name == metric.NodesSeenColumn || wanted.Name == metric.NodesExpectedColumn):
		return rows[0].values[column] // one node, which moved from root to root
	case wanted.IsBookkeeping() && wanted.Type == metric.Uint:
		var count uint64
		for _, row := range rows {
			count += uint64(number(row.values[column]))
		}
		return metric.UintValue(count)
	case wanted.Op == "" || wanted.Type != metric.Float:
		return metric.Value{}
	}
	var all summary.Summary
	for _, row := range rows {
		s, known := m.summaryOf(row, column)
		if !known {
			return metric.Value{}
		}
		all.Merge(&s)
	}
	return metric.FloatValue(all.Result(m.columns[column].op))
}

// summaryOf returns what one root adds to a column. A row that was sent with no
// summary has only its results, and its count of all rows stands in for the metric's.
func (m *merger) summaryOf(row rootRow, column int) (s summary.Summary, known bool) {
	c := m.columns[column]
	result, hasResult := row.values[column].Float()
	samples := number(row.values[m.samples])
	switch {
	case slices.Contains(c.lacking, row.store):
		return s, false
	case c.summary >= 0 && !row.values[c.summary].IsNull():
		r := rowcodec.NewReader([]byte(row.values[c.summary].String()))
		fields := summary.Fields(r.Byte())
		s.Read(&r, fields, summary.MaxCount)
		return s, r.Err() == nil && c.op.Needs()&^fields == 0
	case c.op.Op == metric.OpStddev:
		// A single sample has a mean, and no deviation.
		if c.mean < 0 || row.values[c.mean].IsNull() {
			return s, c.mean >= 0 && !hasResult
		}
		s.Moments = summary.Moments{Count: uint64(samples), Mean: number(row.values[c.mean]), Squares: (samples - 1) * result * result}
		return s, hasResult || samples == 1
	case !hasResult:
		return s, true // no node of that root had a sample
	case c.op.Op == metric.OpMean:
		s.Count, s.Sum = uint64(samples), samples*result
		return s, true
	}
	s.Count, s.Min, s.Max, s.Sum = 1, result, result, result
	return s, followsFromResults(c.op.Op)
}
