package prom

import (
	"slices"

	"strobe/metric"
)

// Label is one of a series'. Its value is never empty.
type Label struct{ Name, Value string }

func appendLabel(labels []Label, name, value string) []Label {
	if value == "" {
		return labels
	}
	return append(labels, Label{name, value})
}

// RowLabels returns those of all of a row's series. It leaves the job out of a
// node's own, which would otherwise end with each job.
func RowLabels(node string, schema *metric.Schema, row *metric.Row) []Label {
	labels := appendLabel([]Label{{NodeLabel, node}}, InstanceLabel, row.Instance)
	if NamesJobs(schema) {
		labels = appendLabel(labels, JobLabel, row.Job)
	}
	return labels
}

// InfoLabels returns the further ones of a row's series named InfoName, which
// it has only if there are any.
func InfoLabels(schema *metric.Schema, row *metric.Row) (labels []Label) {
	// A reduction's text lists its outliers, and as a label would make ever new series.
	if schema.Reduces != (metric.Reduction{}) {
		return nil
	}
	taken := []string{NodeLabel, InstanceLabel, JobLabel, "job", "instance", "le", "quantile"}
	for i, m := range schema.Metrics {
		if m.Type != metric.Text {
			continue
		}
		name := fit(m.Name)
		for slices.Contains(taken, name) || name == "" || name[0] <= '9' {
			name = "text_" + name
		}
		taken = append(taken, name)
		labels = appendLabel(labels, name, row.Get(i, metric.Text).String())
	}
	return labels
}
