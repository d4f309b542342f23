// Package rowtext gives rows the form in which tests compare those that were sent and stored.
package rowtext

import (
	"slices"
	"strconv"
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

// Offset returns "" for an offset that is unknown.
func Offset(offset metric.Offset) string {
	if offset == metric.NoOffset {
		return ""
	}
	return strconv.FormatInt(int64(offset), 10)
}

// OfTable returns a Line for each row of a node's table.
func OfTable(node string, t *metric.Table) (lines []string) {
	for _, row := range t.Rows {
		values := map[string]string{}
		for i, m := range t.Schema.Metrics {
			values[m.Name] = row.Get(i, m.Type).String()
		}
		lines = append(lines, Line(t.Time, node, row.Instance, row.Job, Offset(t.Offset), values))
	}
	return lines
}

// OfSeries returns the Line of one row of a series.
func OfSeries(s *metric.Series, row int) string {
	values := map[string]string{}
	for column, m := range s.Schema.Metrics {
		values[m.Name] = s.Value(row, column).String()
	}
	return Line(s.Times[row], s.Node, s.Instance, s.Jobs[row], Offset(s.Offsets[row]), values)
}
