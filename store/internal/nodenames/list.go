package nodenames

import (
	"maps"
	"slices"

	"strobe/metric"
)

// Listed is a node in a list.
type Listed struct {
	Node    string `json:"node"`
	Retired bool   `json:"retired"`
	// OtherNames are sorted. Renames are those that have not been taken back.
	OtherNames []string `json:"other_names"`
	Renames    []Rename `json:"renames"`
}

// List returns the nodes that have rows or were renamed, sorted.
func (n *Names) List() (list []Listed) {
	others, renames := map[string][]string{}, map[string][]Rename{}
	for alias, node := range n.Aliases() {
		others[node] = append(others[node], alias)
	}
	for _, r := range n.facts.Renames {
		if r.Undone == 0 {
			renames[n.OfRows(r.New)] = append(renames[n.OfRows(r.New)], r)
		}
	}
	for _, owner := range n.owners(slices.Collect(maps.Keys(n.nodes))) {
		node := owner.name
		slices.Sort(others[node])
		list = append(list, Listed{node, n.Retired(node), append([]string{}, others[node]...), append([]Rename{}, renames[node]...)})
	}
	return list
}

// Reporting returns the nodes that have rows and are not retired, sorted.
func (n *Names) Reporting() []string {
	nodes := slices.Clone(listOf(n.sortedNodes))
	if len(n.facts.Retired) == 0 {
		return nodes
	}
	return slices.DeleteFunc(nodes, n.Retired)
}

// Bounds encloses a node's rows. It may be exact only to the day.
func (n *Names) Bounds(node string) (bounds metric.Period) {
	for _, name := range n.RowNames(node) {
		sender := n.sender(name)
		for _, p := range slices.Concat(sender.Rows, sender.Unread) {
			bounds = bounds.Widen(p)
		}
		bounds.To = max(bounds.To, n.lastTick(name))
	}
	return bounds
}

// RetiredNodes returns those that Retired is true of, sorted.
func (n *Names) RetiredNodes() []string {
	var nodes []string
	for _, owner := range n.owners(slices.Collect(maps.Keys(n.facts.Retired))) {
		if n.Retired(owner.name) {
			nodes = append(nodes, owner.name)
		}
	}
	return nodes
}
