package reduce

import (
	"fmt"
	"math"
	"strings"

	"strobe/internal/summary"
	"strobe/metric"
)

const (
	// minOutlierNodes is the fewest nodes among which one is judged. Two others
	// say next to nothing about the spread.
	minOutlierNodes = 4
	// roundingMargin keeps a node among equals from standing out because its
	// samples were added in another order.
	roundingMargin = 1e-9
)

// outliers returns the nodes that lie more than sigma standard deviations from
// the mean of the other nodes. Were a node included in that mean, it could
// not exceed (n-1)/√n, and no one of ten could ever reach 3.
func outliers(means []nodeMean, sigma float64) []string {
	if len(means) < minOutlierNodes {
		return nil
	}
	// The others' moments are built from those before and after the node. Subtracting
	// an extreme node from the total would lose the others to rounding.
	after := make([]summary.Moments, len(means))
	for i := len(means) - 1; i > 0; i-- {
		after[i-1] = after[i].Plus(summary.Moments{Count: 1, Mean: means[i].mean})
	}
	var nodes []string
	var before summary.Moments
	for i, m := range means {
		others := before.Plus(after[i])
		if math.Abs(m.mean-others.Mean) > max(sigma*others.Stddev(), roundingMargin*math.Abs(others.Mean)) {
			nodes = append(nodes, m.node)
		}
		before = before.Plus(summary.Moments{Count: 1, Mean: m.mean})
	}
	return nodes
}

// listNodes joins as many names as a text value holds, and counts the rest.
func listNodes(nodes []string) string {
	if all := strings.Join(nodes, " "); len(all) <= metric.MaxTextBytes {
		return all
	}
	rest := func(listed int) string { return fmt.Sprintf("and %d more", len(nodes)-listed) }
	listed, length := 0, 0
	for length+len(nodes[listed])+1+len(rest(listed+1)) <= metric.MaxTextBytes {
		length += len(nodes[listed]) + 1
		listed++
	}
	return strings.Join(nodes[:listed], " ") + " " + rest(listed)
}
