// Package prom presents rows as Prometheus expects them: with its names, base
// units and text format.
package prom

import (
	"slices"
	"strings"

	"strobe/metric"
)

// The labels of every series, where they are not empty. A row's instance is not
// called that, since Prometheus gives that label to whatever it scrapes.
const (
	NodeLabel     = "node"
	InstanceLabel = "name"
	JobLabel      = "job_id"
)

// Family is what a column is called in Prometheus.
type Family struct {
	Name string
	// Scale converts the column's values to the family's unit.
	Scale Scale
}

// Scale is a power of ten. Dividing by it keeps 3 ms from becoming 0.0030000000000000001 s.
type Scale float64

// Apply returns x in the base unit.
func (s Scale) Apply(x float64) float64 { return x / float64(s) }

// baseUnit returns the unit in which Prometheus wants values.
func baseUnit(unit metric.Unit) (string, Scale) {
	switch unit.Name {
	case "hz":
		return "hertz", 1
	case "pct":
		return "ratio", 100
	}
	return unit.Base, Scale(unit.PerBase)
}

// misleading are the words that would be taken for a unit or a type.
var misleading = []string{"s", "m", "h", "d", "b", "ms", "us", "ns", "sec", "kb", "mb", "gb", "tb", "pb", "counter", "gauge", "summary", "histogram"}

// Families names each column of a schema. A column of text gets the zero Family.
func Families(schema *metric.Schema) []Family {
	families, taken := make([]Family, len(schema.Metrics)), map[string]bool{}
	for i, m := range schema.Metrics {
		if m.Type == metric.Text {
			continue
		}
		stem, scale := convert(m)
		name := familyName(schema.Set, stem, m.Kind)
		for ; taken[name]; name = familyName(schema.Set, stem, m.Kind) {
			stem += "_again"
		}
		families[i], taken[name] = Family{name, scale}, true
	}
	return families
}

// InfoName names the series whose labels are a set's columns of text.
func InfoName(set string) string { return "strobe_" + fit(set) + "_info" }

// convert ends a name in its base unit. In a reduced column, whose name ends in
// the operation, the unit moves behind that: cpu_us_max is cpu_max_seconds_per_second.
func convert(m metric.Metric) (string, Scale) {
	unit := metric.ParseUnit(m.Unit)
	name, word, scale := "_"+m.Name+"_", "_"+unit.Name+"_", Scale(1)
	if at := strings.LastIndex(name, word); unit.Name != "" && at >= 0 && (m.Op != "" || at+len(word) == len(name)) {
		var base string
		base, scale = baseUnit(unit)
		name = name[:at] + "_" + name[at+len(word):] + base
	}
	if unit.IsRate {
		name += "_per_second"
	}
	return name, scale
}

func familyName(set, stem string, kind metric.Kind) string {
	words := strings.Split(fit(stem), "_")
	for i := 0; i+1 < len(words); i++ {
		if slices.Contains(misleading, words[i]) {
			words = slices.Replace(words, i, i+2, words[i]+words[i+1]) // sec_page becomes secpage
		}
	}
	if kind == metric.Counter {
		// A counter's "count" or "total" says nothing more than the ending that it gets.
		if last := len(words) - 1; words[last] == "count" || words[last] == "total" {
			words = words[:last]
		}
		words = append(words, "total")
	} else if slices.Contains([]string{"count", "sum", "bucket", "total", "info"}, words[len(words)-1]) {
		words = append(words, "value") // those endings mean other types
	}
	return strings.Join(append([]string{"strobe", fit(set)}, words...), "_")
}

func fit(name string) string {
	isUnfit := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }
	return strings.Join(strings.FieldsFunc(strings.ToLower(name), isUnfit), "_")
}

// NamesJobs reports whether a set's rows tell of jobs, and not only of nodes.
func NamesJobs(schema *metric.Schema) bool {
	names := func(set string) bool {
		return set == "job" || set == "app" || set == metric.LustreJobsSet || set == "events" || strings.HasPrefix(set, "job_")
	}
	return names(schema.Set) || names(schema.Reduces.Set) || schema.Reduces.By == metric.ByJob
}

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
