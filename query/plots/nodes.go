package plots

import (
	"cmp"
	"context"
	"maps"
	"slices"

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
