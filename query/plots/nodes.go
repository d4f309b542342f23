package plots

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"strobe/metric"
	"strobe/query"
	"strobe/store"
)

// The sets whose text columns describe nodes. A site fills the second itself,
// with columns such as rack and switch.
const (
	hostSet     = "host"
	locationSet = "location"
)

// grouping is a text column by which nodes can be ordered.
type grouping struct{ set, column string }

func (d dataset) groupings() []grouping {
	var groupings []grouping
	for _, set := range []string{locationSet, hostSet} {
		if schema := d.rows.Schema(set); schema != nil {
			for _, m := range schema.Metrics {
				if m.Type == metric.Text && (set == locationSet || slices.Contains([]string{"cpu_model", "kernel", "os"}, m.Name)) {
					groupings = append(groupings, grouping{set, m.Name})
				}
			}
		}
	}
	return groupings
}

// labels returns each node's latest value in a column.
func (d dataset) labels(ctx context.Context, g grouping) (map[string]string, error) {
	labels := map[string]string{}
	for s, err := range d.Scan(ctx, query.RowQuery{Query: store.Query{Set: g.set, Metrics: []string{g.column}}}) {
		if err != nil {
			return nil, err
		}
		label := labels[s.Node]
		for i := range s.Len() {
			label = cmp.Or(s.Value(i, 0).String(), label)
		}
		labels[s.Node] = label
	}
	return labels, nil
}

// inventory returns the nodes that have described themselves, or been described.
func (d dataset) inventory(ctx context.Context) ([]string, error) {
	for _, set := range []string{hostSet, locationSet} {
		if schema := d.rows.Schema(set); schema != nil {
			labels, err := d.labels(ctx, grouping{set, schema.Metrics[0].Name})
			return slices.Collect(maps.Keys(labels)), err
		}
	}
	return nil, nil
}

// compareNames orders runs of digits as numbers, so that n9 comes before n10.
func compareNames(a, b string) int {
	x, y := a, b
	for x != "" && y != "" {
		m, n := leadingDigits(x), leadingDigits(y)
		order := 0
		if m == 0 || n == 0 {
			order, m, n = cmp.Compare(x[0], y[0]), 1, 1
		} else {
			p, q := strings.TrimLeft(x[:m], "0"), strings.TrimLeft(y[:n], "0")
			order = cmp.Or(cmp.Compare(len(p), len(q)), strings.Compare(p, q))
		}
		if order != 0 {
			return order
		}
		x, y = x[m:], y[n:]
	}
	return cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(a, b))
}

func leadingDigits(text string) int {
	n := 0
	for n < len(text) && text[n] >= '0' && text[n] <= '9' {
		n++
	}
	return n
}
