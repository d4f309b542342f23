package cli

import (
	"fmt"
	"math"
	"strings"
)

// foldAbove is how many nodes a table lists one by one.
const foldAbove = 40

// foldNodes keeps a large tree short: the nodes of one relay and state become
// one row, with their worst lag and clock, and the sums of the rest.
func foldNodes(rows []treeRow) []treeRow {
	keyOf := func(r treeRow) string { return r.State + " " + strings.Join(r.Via, " ") }
	groups, nodes := map[string][]treeRow{}, 0
	for _, row := range rows {
		if row.isNode() {
			groups[keyOf(row)], nodes = append(groups[keyOf(row)], row), nodes+1
		}
	}
	if nodes <= foldAbove {
		return rows
	}
	var folded []treeRow
	for _, row := range rows {
		if !row.isNode() {
			folded = append(folded, row)
		} else if group := groups[keyOf(row)]; group[0].Name == row.Name {
			folded = append(folded, summarise(group))
		}
	}
	return folded
}

func summarise(group []treeRow) treeRow {
	all := group[0]
	for _, row := range group[1:] {
		all.Name = fmt.Sprintf("(%d nodes)", len(group))
		all.Lag, all.ClockOffset = furthestFromZero(all.Lag, row.Lag), furthestFromZero(all.ClockOffset, row.ClockOffset)
		all.BufferedBytes, all.Gaps = sumOfKnown(all.BufferedBytes, row.BufferedBytes), sumOfKnown(all.Gaps, row.Gaps)
	}
	return all
}

func furthestFromZero(a, b *float64) *float64 {
	if a == nil || b != nil && math.Abs(*b) > math.Abs(*a) {
		return b
	}
	return a
}

func sumOfKnown(a, b *int) *int {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return new(*a + *b)
}
