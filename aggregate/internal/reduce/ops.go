package reduce

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	maxOps = 32
	// rankScale is the rank of the 100th percentile: ranks are integers, so
	// that no rounding can move one to the next sample.
	rankScale = 100_000
)

// opKind is in the order of a metric's columns.
type opKind int

const (
	opMin opKind = iota
	opMax
	opMean
	opSum
	opLast
	opStddev
	opPercentile
	opOutliers
)

type op struct {
	kind opKind
	name string
	// help begins the help of the op's columns.
	help string
	// rank is a percentile, out of rankScale.
	rank uint64
}

// column returns the name of the column that holds the op's result for a metric.
func (o op) column(metricName string) string {
	return metricName + "_" + strings.ReplaceAll(o.name, ".", "_")
}

func parseOps(names []string) ([]op, error) {
	if len(names) == 0 || len(names) > maxOps {
		return nil, fmt.Errorf(`needs 1 to %d operations, such as ["min", "max", "mean"]`, maxOps)
	}
	ops := make([]op, len(names))
	for i, name := range names {
		var known bool
		ops[i], known = parseOp(name)
		if !known {
			return nil, fmt.Errorf("%.40q is not min, max, mean, sum, last, stddev, outliers, or a percentile from p0.001 to p99.999", name)
		}
	}
	slices.SortFunc(ops, func(a, b op) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.rank, b.rank)) })
	return slices.Compact(ops), nil
}

func parseOp(name string) (op, bool) {
	for _, o := range []op{
		{kind: opMin, name: "min", help: "Minimum of"},
		{kind: opMax, name: "max", help: "Maximum of"},
		{kind: opMean, name: "mean", help: "Mean of"},
		{kind: opSum, name: "sum", help: "Sum of"},
		{kind: opLast, name: "last", help: "Latest sample of"},
		{kind: opStddev, name: "stddev", help: "Sample standard deviation of"},
		{kind: opOutliers, name: "outliers", help: "Nodes that stand out in their mean of"},
	} {
		if o.name == name {
			return o, true
		}
	}
	number, isPercentile := strings.CutPrefix(name, "p")
	_, decimals, _ := strings.Cut(number, ".")
	percent, err := strconv.ParseFloat(number, 64)
	plain := strings.TrimLeft(number, "0123456789.") == "" && len(decimals) <= 3
	if !isPercentile || err != nil || !plain || percent <= 0 || percent >= 100 {
		return op{}, false
	}
	number = strconv.FormatFloat(percent, 'f', -1, 64)
	rank := uint64(math.Round(percent * rankScale / 100))
	return op{kind: opPercentile, name: "p" + number, help: "Percentile " + number + " of", rank: rank}, true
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
	has := func(kind opKind) bool { return slices.ContainsFunc(ops, func(o op) bool { return o.kind == kind }) }
	sumOfMeans := has(opSum) && by != ByNode
	return needs{
		// The extremes bound a percentile, which makes that of a constant exact.
		min:    has(opMin) || has(opPercentile),
		max:    has(opMax) || has(opPercentile),
		sum:    has(opMean) || has(opSum) && by == ByNode,
		last:   has(opLast),
		spread: has(opStddev),
		sketch: has(opPercentile),
		means:  sumOfMeans && !has(opOutliers),
		shares: sumOfMeans || has(opOutliers),
		names:  has(opOutliers),
	}
}
