package reduce

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"strobe/internal/summary"
	"strobe/metric"
)

const maxOps = 32

// parseOps returns the operations in the order of a metric's columns.
func parseOps(names []string) ([]summary.Op, error) {
	if len(names) == 0 || len(names) > maxOps {
		return nil, fmt.Errorf(`needs 1 to %d operations, such as ["min", "max", "mean"]`, maxOps)
	}
	ops := make([]summary.Op, len(names))
	for i, name := range names {
		op, known := metric.ParseOp(name)
		if !known {
			return nil, fmt.Errorf("%.40q is not min, max, mean, sum, last, stddev, outliers, or a percentile from p0.001 to p99.999", name)
		}
		ops[i] = summary.NewOp(op)
	}
	slices.SortFunc(ops, func(a, b summary.Op) int { return cmp.Compare(orderOf(a), orderOf(b)) })
	return slices.Compact(ops), nil
}

// orderOf puts percentiles between stddev and outliers.
func orderOf(op summary.Op) int {
	first := []metric.Op{metric.OpMin, metric.OpMax, metric.OpMean, metric.OpSum, metric.OpLast, metric.OpStddev}
	switch {
	case op.Op == metric.OpOutliers:
		return math.MaxInt
	case op.Rank > 0:
		return len(first) + int(op.Rank)
	}
	return slices.Index(first, op.Op)
}

var opHelp = map[metric.Op]string{
	metric.OpMin:      "Minimum of",
	metric.OpMax:      "Maximum of",
	metric.OpMean:     "Mean of",
	metric.OpSum:      "Sum of",
	metric.OpLast:     "Latest sample of",
	metric.OpStddev:   "Sample standard deviation of",
	metric.OpOutliers: "Nodes that stand out in their mean of",
}

// needs says which parts of an accumulator a rule's operations use. The rest is not sent.
type needs struct {
	fields summary.Fields
	// shares is each named node's count and sum.
	shares bool
	// names means that every node is named, even one that sent its whole window in one piece.
	names bool
}

func needsOf(ops []summary.Op, by string) (n needs) {
	n.names = slices.Contains(ops, summary.Op{Op: metric.OpOutliers})
	n.shares = n.names
	for _, op := range ops {
		if op.Op != metric.OpSum || by == metric.ByNode {
			n.fields |= op.Needs()
		} else if !n.names { // a sum of the nodes' means, of which some need not be named
			n.fields, n.shares = n.fields|summary.NodeMeans, true
		}
	}
	return n
}
