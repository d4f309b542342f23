package reduce

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"strobe/metric"
)

const (
	maxOps = 32
	// rankScale is the rank of the 100th percentile: ranks are integers, so
	// that no rounding can move one to the next sample.
	rankScale = 100_000
)

// op is an operation of a rule.
type op struct {
	metric.Op
	// rank is a percentile, out of rankScale, and 0 in other operations.
	rank uint64
}

// order sorts a metric's columns: percentiles lie between stddev and outliers.
func (o op) order() int {
	switch {
	case o.Op == metric.OpOutliers:
		return math.MaxInt
	case o.rank > 0:
		return rankScale + int(o.rank)
	}
	return slices.Index([]metric.Op{metric.OpMin, metric.OpMax, metric.OpMean, metric.OpSum, metric.OpLast, metric.OpStddev}, o.Op)
}

// help begins the help of the op's columns.
func (o op) help() string {
	if o.rank > 0 {
		return fmt.Sprintf("Percentile %g of", o.Percentile())
	}
	return map[metric.Op]string{
		metric.OpMin: "Minimum of", metric.OpMax: "Maximum of", metric.OpMean: "Mean of", metric.OpSum: "Sum of",
		metric.OpLast: "Latest sample of", metric.OpStddev: "Sample standard deviation of",
		metric.OpOutliers: "Nodes that stand out in their mean of",
	}[o.Op]
}

func parseOps(names []string) ([]op, error) {
	if len(names) == 0 || len(names) > maxOps {
		return nil, fmt.Errorf(`needs 1 to %d operations, such as ["min", "max", "mean"]`, maxOps)
	}
	ops := make([]op, len(names))
	for i, name := range names {
		parsed, known := metric.ParseOp(name)
		if !known {
			return nil, fmt.Errorf("%.40q is not min, max, mean, sum, last, stddev, outliers, or a percentile from p0.001 to p99.999", name)
		}
		ops[i] = op{parsed, uint64(math.Round(parsed.Percentile() * rankScale / 100))}
	}
	slices.SortFunc(ops, func(a, b op) int { return cmp.Compare(a.order(), b.order()) })
	return slices.Compact(ops), nil
}

// needs says which parts of a cell a rule's ops use. The rest is not sent.
type needs struct {
	min, max, sum, last, spread, sketch bool
	// means is the sum of the means of anonymous nodes.
	means bool
	// shares is each named node's count and sum.
	shares bool
	// names keeps even the nodes with whole pieces apart.
	names bool
}

func needsOf(ops []op, by string) needs {
	has := func(wanted metric.Op) bool { return slices.Contains(ops, op{Op: wanted}) }
	hasPercentile := slices.ContainsFunc(ops, func(o op) bool { return o.rank > 0 })
	sumOfMeans := has(metric.OpSum) && by != metric.ByNode
	return needs{
		// The extremes bound a percentile, which makes that of a constant exact.
		min:    has(metric.OpMin) || hasPercentile,
		max:    has(metric.OpMax) || hasPercentile,
		sum:    has(metric.OpMean) || has(metric.OpSum) && by == metric.ByNode,
		last:   has(metric.OpLast),
		spread: has(metric.OpStddev),
		sketch: hasPercentile,
		means:  sumOfMeans && !has(metric.OpOutliers),
		shares: sumOfMeans || has(metric.OpOutliers),
		names:  has(metric.OpOutliers),
	}
}
