package reduce

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"strobe/internal/summary"
	"strobe/metric"
)

// column describes a metric that is reduced. It is immutable.
type column struct {
	name, unit string
	// rate marks a counter, whose samples are rates.
	rate bool
}

func compareColumns(a, b *column) int {
	order := cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.unit, b.unit))
	switch {
	case order != 0 || a.rate == b.rate:
		return order
	case a.rate:
		return 1
	}
	return -1
}

// layout lists the metrics of an accumulator by name, those with no samples included.
// It is immutable, and most accumulators share one.
type layout struct {
	columns []*column
	// size bounds the bytes that the layout adds to an encoded partial.
	size int
}

func newLayout(columns []*column) *layout {
	l := &layout{columns: columns, size: maxIndexBytes}
	for _, c := range columns {
		l.size += 1 + textSize(c.name) + textSize(c.unit) + maxIndexBytes
	}
	return l
}

func (l *layout) equal(columns []*column) bool {
	return slices.EqualFunc(l.columns, columns, func(a, b *column) bool { return *a == *b })
}

// union returns the first limit metrics of both layouts, by name. Where they differ
// in a metric's unit or kind it keeps the greater, so the order of merges does not matter.
func (l *layout) union(other *layout, limit int) *layout {
	if l == nil {
		return other
	}
	if l == other || l.equal(other.columns) {
		return l
	}
	columns := summary.MergeSorted(slices.Clone(l.columns), other.columns,
		func(a, b **column) int { return strings.Compare((*a).name, (*b).name) },
		func(into, from **column) {
			if *into == nil || compareColumns(*into, *from) < 0 {
				*into = *from
			}
		})
	columns = columns[:min(len(columns), limit)]
	for _, known := range []*layout{l, other} {
		if known.equal(columns) {
			return known
		}
	}
	return newLayout(columns)
}

// seek returns the position of a metric that l has at or after from.
func (l *layout) seek(name string, from int) int {
	for l.columns[from].name != name {
		from++
	}
	return from
}

// maxColumns returns how many metrics fit in a row of the reduced set.
func (p *Plan) maxColumns() int { return (metric.MaxMetrics - countColumns) / len(p.ops) }

// checkMetricName reports why a metric's results could not be named.
func (p *Plan) checkMetricName(name string) error {
	if err := metric.CheckMetricName(name); err != nil {
		return err
	}
	longest := slices.MaxFunc(p.ops, func(a, b summary.Op) int { return cmp.Compare(len(a.Op), len(b.Op)) })
	if err := metric.CheckMetricName(longest.ColumnName(name)); err != nil {
		return fmt.Errorf("no room for the suffix: %w", err)
	}
	return nil
}
