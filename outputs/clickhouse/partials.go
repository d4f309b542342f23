package clickhouse

import (
	"math"
	"slices"
	"strings"

	"strobe/metric"
)

// merger makes one reduced row of several roots'. A figure that does not follow
// from theirs, such as a percentile, is null.
type merger struct {
	// read has the wanted columns, and then those that merging them takes.
	read              *metric.Schema
	samples, revision int
	// means has the place in read of each standard deviation's mean.
	means map[int]int
	// lacking has the stores whose rule has never had each wanted column.
	lacking [][]string
}

func newMerger(wanted, stored *metric.Schema, entries map[string]setEntry) *merger {
	m := &merger{read: &metric.Schema{Set: wanted.Set, Reduces: wanted.Reduces, Metrics: slices.Clone(wanted.Metrics)}, means: map[int]int{}}
	also := func(name string) int {
		column := metric.Metric{Name: name}
		if at := stored.Index(name); at >= 0 {
			column = stored.Metrics[at]
		}
		m.read.Metrics = append(m.read.Metrics, column)
		return len(m.read.Metrics) - 1
	}
	m.samples, m.revision, m.lacking = also("samples"), also(metric.RevisionColumn), make([][]string, len(wanted.Metrics))
	for i, column := range wanted.Metrics {
		if stem, ok := strings.CutSuffix(column.Name, "_stddev"); ok {
			m.means[i] = also(stem + "_mean")
		}
	}
	for store, e := range entries {
		for i, at := range wanted.Positions(e.Schema) {
			if at < 0 {
				m.lacking[i] = append(m.lacking[i], store)
			}
		}
	}
	return m
}

func number(v metric.Value) float64 {
	x, _ := v.Float()
	return x
}

// merge returns a column's value. If a root's part is missing, only what was seen is known.
func (m *merger) merge(column int, parts []partial, incomplete bool) metric.Value {
	wanted := m.read.Metrics[column]
	isCount := slices.Contains([]string{"samples", "nodes_seen", "nodes_expected", metric.RevisionColumn}, wanted.Name)
	switch {
	case incomplete && (!isCount || wanted.Name == "nodes_expected"):
		return metric.Value{}
	case len(parts) == 1:
		return parts[0].values[column]
	case wanted.Type == metric.Text, slices.ContainsFunc(parts, func(p partial) bool { return slices.Contains(m.lacking[column], p.store) }):
		return metric.Value{}
	case isCount && m.read.Reduces.By == "node" && strings.HasPrefix(wanted.Name, "nodes_"):
		return parts[0].values[column] // one node, which moved from root to root
	case isCount && wanted.Type == metric.Uint:
		return metric.UintValue(uint64(fold(parts, column, add)))
	case wanted.Type != metric.Float:
		return metric.Value{}
	}
	switch wanted.Name[strings.LastIndex(wanted.Name, "_")+1:] {
	case "min":
		return metric.FloatValue(fold(parts, column, math.Min))
	case "max":
		return metric.FloatValue(fold(parts, column, math.Max))
	case "sum":
		return metric.FloatValue(fold(parts, column, add))
	case "mean":
		mean, _ := m.mean(parts, column)
		return metric.FloatValue(mean)
	case "stddev":
		return metric.FloatValue(m.stddev(parts, column))
	}
	return metric.Value{}
}

func add(a, b float64) float64 { return a + b }

// fold passes over nulls, which are of roots that had no sample. NaN is null.
func fold(parts []partial, column int, combine func(a, b float64) float64) float64 {
	result := math.NaN()
	for _, p := range parts {
		if x, known := p.values[column].Float(); known && math.IsNaN(result) {
			result = x
		} else if known {
			result = combine(result, x)
		}
	}
	return result
}

func (m *merger) mean(parts []partial, column int) (mean, samples float64) {
	for _, p := range parts {
		if x, known := p.values[column].Float(); known {
			n := number(p.values[m.samples])
			mean, samples = mean+n*x, samples+n
		}
	}
	return mean / samples, samples
}

// stddev adds the squares within each part to those between the parts' means.
func (m *merger) stddev(parts []partial, column int) float64 {
	mean, samples := m.mean(parts, m.means[column])
	var squares float64
	for _, p := range parts {
		own, hasMean := p.values[m.means[column]].Float()
		spread, hasSpread := p.values[column].Float()
		n := number(p.values[m.samples])
		if hasSpread && !hasMean || hasMean && !hasSpread && n > 1 {
			return math.NaN()
		} else if hasMean {
			squares += (n-1)*spread*spread + n*(own-mean)*(own-mean)
		}
	}
	return math.Sqrt(squares / (samples - 1))
}
