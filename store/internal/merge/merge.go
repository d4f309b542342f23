// Package merge interleaves sources of rows that are each sorted by node,
// instance and time.
package merge

import (
	"cmp"
	"container/heap"
	"iter"
	"slices"

	"strobe/metric"
)

// Source gives series that are not empty, in order. Each is good until the next.
type Source = iter.Seq2[*metric.Series, error]

// Merge returns the rows of all sources in order. It holds one series of each.
func Merge(sources []Source) Source {
	if len(sources) == 1 {
		return sources[0]
	}
	return func(yield func(*metric.Series, error) bool) {
		var open cursors
		for _, source := range sources {
			c := NewCursor(source)
			defer c.Close()
			if c.Err != nil {
				yield(nil, c.Err)
				return
			} else if c.Series != nil {
				open = append(open, c)
			}
		}
		heap.Init(&open)
		var part metric.Series
		for len(open) > 0 {
			first := heap.Pop(&open).(*Cursor)
			end := first.Series.Len()
			if len(open) > 0 && open[0].Series.Node == first.Series.Node && open[0].Series.Instance == first.Series.Instance {
				end, _ = slices.BinarySearch(first.Series.Times, open[0].Series.Times[open[0].Row]+1)
			}
			if !yield(Slice(&part, first.Series, first.Row, end), nil) {
				return
			}
			if first.Advance(end - first.Row); first.Err != nil {
				yield(nil, first.Err)
				return
			} else if first.Series != nil {
				heap.Push(&open, first)
			}
		}
	}
}

// Slice makes part the rows of s from one index up to another, and returns it.
func Slice(part, s *metric.Series, from, to int) *metric.Series {
	columns := part.Columns[:0]
	for i := range s.Columns {
		columns = append(columns, s.Columns[i].Slice(from, to))
	}
	*part = *s
	part.Times, part.Offsets, part.Jobs, part.Columns = s.Times[from:to], s.Offsets[from:to], s.Jobs[from:to], columns
	return part
}

// Cursor points at one row of a Source.
type Cursor struct {
	// Series is nil at the end, and after an error.
	Series *metric.Series
	Row    int
	Err    error

	next func() (*metric.Series, error, bool)
	// Close releases the source.
	Close func()
}

// NewCursor returns a Cursor at the source's first row.
func NewCursor(source Source) *Cursor {
	c := &Cursor{}
	c.next, c.Close = iter.Pull2(source)
	c.Series, c.Err, _ = c.next()
	return c
}

// Advance moves on by n rows, at most to the end of the current series.
func (c *Cursor) Advance(n int) {
	if c.Row += n; c.Row == c.Series.Len() {
		c.Row = 0
		c.Series, c.Err, _ = c.next()
	}
}

// Compare orders the cursor's row against row i of s.
func (c *Cursor) Compare(s *metric.Series, i int) int {
	return cmp.Or(cmp.Compare(c.Series.Node, s.Node), cmp.Compare(c.Series.Instance, s.Instance),
		cmp.Compare(c.Series.Times[c.Row], s.Times[i]))
}

type cursors []*Cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(i, j int) bool { return h[i].Compare(h[j].Series, h[j].Row) < 0 }
func (h cursors) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(*Cursor)) }

func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
