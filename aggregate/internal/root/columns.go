package root

import (
	"fmt"

	"strobe/metric"
)

// A store's sets and columns are the union of all nodes', and every reader pays
// for them. So each node may bring in only so many that no other has had.
const (
	columnsPerNode = 32768
	columnsPerSet  = 128
)

type columnBudget struct {
	known map[[2]string]bool
	spent map[string]int
	// passed caches schemas whose columns are all known. Nodes with equal schemas share the pointer.
	passed map[*metric.Schema]bool
}

func (b *columnBudget) admit(node string, schema *metric.Schema) error {
	if b.known == nil {
		b.known, b.spent = map[[2]string]bool{}, map[string]int{}
	}
	if b.passed[schema] {
		return nil
	}
	var added [][2]string
	cost := 0
	if set := [2]string{schema.Set}; !b.known[set] {
		added, cost = append(added, set), columnsPerSet
	}
	for _, m := range schema.Metrics {
		if column := [2]string{schema.Set, m.Name}; !b.known[column] {
			added, cost = append(added, column), cost+1
		}
	}
	if b.spent[node]+cost > columnsPerNode {
		return fmt.Errorf("set %s: a node may add %d columns that no other has, a set counting as %d", schema.Set, columnsPerNode, columnsPerSet)
	}
	b.spent[node] += cost
	for _, key := range added {
		b.known[key] = true
	}
	if b.passed == nil || len(b.passed) == metric.MaxSets {
		b.passed = map[*metric.Schema]bool{}
	}
	b.passed[schema] = true
	return nil
}
