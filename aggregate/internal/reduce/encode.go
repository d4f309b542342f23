package reduce

import (
	"encoding/binary"
	"maps"
	"slices"

	"strobe/internal/rowcodec"
	"strobe/internal/summary"
	"strobe/metric"
)

// An encoded partial is three lists, each after its length:
//
//	columns  flags, name, and the unit if it differs from the previous column's
//	layouts  a list of positions among the columns
//	rows     end, key, instance, job (by node), layout, samples, anonymous nodes,
//	         a list of stats, and a list of named nodes, each with a list of shares
//
// Integers are varints. An end is in windows since the previous row's. A stat
// or share begins with its position in the layout and its count. Positions
// ascend, and each is written as the number skipped since the one before.
// Package summary has the form of a stat and of a float.

const (
	flagRate = 1 << iota
	flagUnit
)

const (
	maxIndexBytes    = binary.MaxVarintLen32
	maxCountBytes    = binary.MaxVarintLen64
	maxHeaderBytes   = 3 * maxIndexBytes
	maxPositionBytes = 2
	maxShareBytes    = maxPositionBytes + maxCountBytes + summary.MaxFloatBytes
)

// Append appends the encoding that ParsePartial reads. Equal partials give
// equal bytes.
func (a *Partial) Append(dst []byte) []byte {
	ids := a.sortedKeys()
	var layouts []*layout
	numbers := map[*layout]int{}
	for _, id := range ids {
		l := a.accumulators[id].layout
		if _, seen := numbers[l]; !seen {
			layouts, numbers[l] = append(layouts, l), 0
		}
	}
	dst, positions := appendColumns(dst, layouts)
	dst = appendLayouts(dst, layouts, positions, numbers)

	dst = appendInt(dst, len(ids))
	var previous rowKey
	for _, id := range ids {
		c := a.accumulators[id]
		dst = binary.AppendUvarint(dst, uint64(id.end-previous.end)/uint64(a.plan.Window.Microseconds()))
		dst = rowcodec.AppendBytes(rowcodec.AppendBytes(dst, id.key), id.instance)
		if a.plan.By == metric.ByNode {
			dst = rowcodec.AppendBytes(dst, c.job)
		}
		dst = a.plan.appendAccumulator(appendInt(dst, numbers[c.layout]), c)
		previous = id
	}
	return dst
}

// appendColumns writes each distinct column once, and returns their positions.
func appendColumns(dst []byte, layouts []*layout) ([]byte, map[column]int) {
	positions := map[column]int{}
	var columns []*column
	for _, l := range layouts {
		for _, c := range l.columns {
			if _, seen := positions[*c]; !seen {
				columns, positions[*c] = append(columns, c), 0
			}
		}
	}
	slices.SortFunc(columns, compareColumns)
	dst = appendInt(dst, len(columns))
	unit := ""
	for i, c := range columns {
		positions[*c] = i
		var flags byte
		if c.rate {
			flags |= flagRate
		}
		if c.unit != unit {
			flags |= flagUnit
		}
		dst = rowcodec.AppendBytes(append(dst, flags), c.name)
		if c.unit != unit {
			dst, unit = rowcodec.AppendBytes(dst, c.unit), c.unit
		}
	}
	return dst, positions
}

// appendLayouts writes each distinct layout once, and fills in their numbers.
func appendLayouts(dst []byte, layouts []*layout, positions map[column]int, numbers map[*layout]int) []byte {
	distinct := map[string]int{}
	var all, one []byte
	for _, l := range layouts {
		one = appendInt(one[:0], len(l.columns))
		next := 0
		for _, c := range l.columns {
			at := positions[*c]
			one, next = appendInt(one, at-next), at+1
		}
		number, seen := distinct[string(one)]
		if !seen {
			number = len(distinct)
			distinct[string(one)], all = number, append(all, one...)
		}
		numbers[l] = number
	}
	return append(appendInt(dst, len(distinct)), all...)
}

func (p *Plan) appendAccumulator(dst []byte, c *accumulator) []byte {
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, c.samples), c.anonymous)
	dst = appendInt(dst, len(c.stats))
	next := 0
	for i := range c.stats {
		at := c.layout.seek(c.stats[i].name, next)
		dst, next = c.stats[i].Append(appendInt(dst, at-next), p.needs.fields), at+1
	}
	dst = appendInt(dst, len(c.named))
	for _, node := range slices.Sorted(maps.Keys(c.named)) {
		dst = rowcodec.AppendBytes(dst, node)
		if p.needs.shares {
			dst = appendShares(dst, c.layout, c.named[node])
		}
	}
	return dst
}

func appendShares(dst []byte, l *layout, shares []share) []byte {
	dst = appendInt(dst, len(shares))
	next := 0
	for _, s := range shares {
		at := l.seek(s.name, next)
		dst, next = summary.AppendFloat(binary.AppendUvarint(appendInt(dst, at-next), s.count), s.sum), at+1
	}
	return dst
}

// accumulatorSize bounds what an accumulator adds to a partial in which it shares no layout.
func (p *Plan) accumulatorSize(id rowKey, c *accumulator) int {
	size := 3*maxCountBytes + 3*maxIndexBytes + textSize(id.key) + textSize(id.instance) + textSize(c.job) + c.layout.size + c.namedSize
	for i := range c.stats {
		size += maxPositionBytes + c.stats[i].MaxBytes(p.needs.fields)
	}
	return size
}

func textSize(text string) int { return 2 + len(text) }

func appendInt(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)) }
