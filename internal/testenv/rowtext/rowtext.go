// Package rowtext has the text in which tests declare schemas, and compare the rows that were sent and stored.
package rowtext

import (
	"slices"
	"strings"

	"strobe/metric"
)

// Line returns a row as text, without its nulls.
func Line(when metric.Time, node, instance, job, offset string, values map[string]string) string {
	fields := []string{when.String(), node, instance, job, offset}
	for name, value := range values {
		if value != "" {
			fields = append(fields, name+"="+value)
		}
	}
	slices.Sort(fields[5:])
	return strings.Join(fields, "|")
}

// OfTable returns a Line for each row of a node's table.
func OfTable(node string, t *metric.Table) (lines []string) {
	for _, row := range t.Rows {
		values := map[string]string{}
		for i, m := range t.Schema.Metrics {
			values[m.Name] = row.Get(i, m.Type).String()
		}
		lines = append(lines, Line(t.Time, node, row.Instance, row.Job, t.Offset.Value().String(), values))
	}
	return lines
}

// OfSeries returns the Line of one row of a series.
func OfSeries(s *metric.Series, row int) string {
	values := map[string]string{}
	for column, m := range s.Schema.Metrics {
		values[m.Name] = s.Value(row, column).String()
	}
	return Line(s.Times[row], s.Node, s.Instance, s.Jobs[row], s.Offsets[row].Value().String(), values)
}

// Schema makes each column a gauge, or a counter after "+", or a text after "$".
func Schema(set string, columns ...string) *metric.Schema {
	s := &metric.Schema{Set: set}
	for _, column := range columns {
		m := metric.Metric{Name: strings.TrimLeft(column, "+$"), Kind: metric.Gauge}
		switch column[0] {
		case '+':
			m.Kind = metric.Counter
		case '$':
			m.Type = metric.Text
		}
		s.Metrics = append(s.Metrics, m)
	}
	return s
}
