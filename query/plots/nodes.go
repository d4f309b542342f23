package plots

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"strobe/internal/hostlist"
	"strobe/internal/tomlconf"
	"strobe/metric"
	"strobe/quantity/topology"
	"strobe/query"
	"strobe/store"
)

// grouping is a text column by which nodes can be ordered.
type grouping struct{ set, column string }

func (d dataset) groupings() []grouping {
	var groupings []grouping
	for _, set := range []string{metric.LocationSet, metric.HostSet} {
		if schema := d.rows.Schema(set); schema != nil {
			for _, m := range schema.Metrics {
				if m.Type == metric.Text && (set == metric.LocationSet || slices.Contains([]string{"cpu_model", "kernel", "os"}, m.Name)) {
					groupings = append(groupings, grouping{set, m.Name})
				}
			}
		}
	}
	return groupings
}

// labels returns each node's latest value in a column. One from the future counts only if there is no other.
func (d dataset) labels(ctx context.Context, g grouping) (map[string]string, error) {
	labels, now := map[string]string{}, metric.TimeOf(time.Now())
	for s, err := range d.Scan(ctx, query.RowQuery{Query: store.Query{Set: g.set, Metrics: []string{g.column}}}) {
		if err != nil {
			return nil, err
		}
		label := labels[s.Node]
		for i, tick := range s.Times {
			if tick <= now || label == "" {
				label = cmp.Or(s.Value(i, 0).String(), label)
			}
		}
		labels[s.Node] = label
	}
	return labels, nil
}

// leaves returns the switch that each node was on at a time.
func (d dataset) leaves(ctx context.Context, at metric.Time) (map[string]string, error) {
	switches, err := topology.Read(ctx, d.rows, at)
	labels := make(map[string]string, len(switches))
	for node := range switches {
		labels[node] = switches.Leaf(node)
	}
	return labels, err
}

// described returns those nodes that have described themselves, or been described, and that counts accepts.
// It stops once it has enough, since finding them all takes every day of the store.
func (d dataset) described(ctx context.Context, s selection, counts func(node string) bool, enough int) (map[string]bool, error) {
	schema := cmp.Or(d.rows.Schema(metric.HostSet), d.rows.Schema(metric.LocationSet))
	nodes := map[string]bool{}
	if schema == nil || enough == 0 {
		return nodes, nil
	}
	rows := store.Query{Set: schema.Set, Metrics: []string{schema.Metrics[0].Name}, Nodes: s.listed}
	for series, err := range d.Scan(ctx, query.RowQuery{Query: rows}) {
		if err != nil {
			return nil, err
		}
		if counts(series.Node) {
			nodes[series.Node] = true
		}
		if len(nodes) == enough {
			break
		}
	}
	return nodes, nil
}

// RelayOrder sorts nodes by the relay that they send to.
const RelayOrder = "relay"

// plainOrders need no labels from elsewhere.
func plainOrders() []string { return []string{"name", "value", "job"} }

// Groups has, for each way to order nodes, such as "rack", the nodes of each group.
type Groups map[string]map[string]hostlist.List

// Check refuses a name that an order has already.
func (g Groups) Check() error {
	for _, order := range append(plainOrders(), RelayOrder, "") {
		if _, taken := g[order]; taken {
			return tomlconf.Invalid("groups", "%q cannot name an order; choose another, such as \"rack\"", order)
		}
	}
	return nil
}

// Label returns the first group, by name, that has a node.
func (g Groups) Label(order, node string) (label string) {
	for name, list := range g[order] {
		if list.Contains(node) && (label == "" || hostlist.Compare(name, label) < 0) {
			label = name
		}
	}
	return label
}

// Labeller is Label for many nodes. It expands the groups that it can, since trying each for each node would take the square of a cluster's size.
func (g Groups) Labeller(order string) func(node string) string {
	labels, unexpanded := map[string]string{}, Groups{order: {}}
	for _, name := range slices.SortedFunc(maps.Keys(g[order]), hostlist.Compare) {
		nodes, err := g[order][name].Expand(max(0, maxMembers-len(labels)))
		if err != nil {
			unexpanded[order][name] = g[order][name]
		}
		for _, node := range nodes {
			labels[node] = cmp.Or(labels[node], name)
		}
	}
	return func(node string) string {
		label, other := labels[node], unexpanded.Label(order, node)
		if label == "" || other != "" && hostlist.Compare(other, label) < 0 {
			return other
		}
		return label
	}
}
