package plots

import (
	"maps"
	"slices"

	"strobe/internal/hostlist"
	"strobe/internal/tomlconf"
)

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

// Labeller returns a function that gives the first group, by name, that has a node.
func (g Groups) Labeller(order string) func(node string) string {
	names := slices.SortedFunc(maps.Keys(g[order]), hostlist.Compare)
	lists := make([]hostlist.List, len(names))
	for i, name := range names {
		lists[i] = g[order][name]
	}
	return func(node string) string {
		if i := slices.IndexFunc(lists, func(l hostlist.List) bool { return l.Contains(node) }); i >= 0 {
			return names[i]
		}
		return ""
	}
}
