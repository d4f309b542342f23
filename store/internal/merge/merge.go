// Package merge interleaves sources of rows that are each sorted by node,
// instance and time.
package merge

import (
	"cmp"
	"container/heap"
	"iter"
	"slices"
	"strings"

	"strobe/metric"
)

// Source gives series that are not empty, in order. Each is good until the next.
type Source = iter.Seq2[*metric.Series, error]

// Merge returns the rows of all sources in order. It holds one series of each.
// Of rows with the same time, those of earlier sources tend to come first.
func Merge(sources []Source) Source {
	if len(sources) == 1 {
		return sources[0]
	}
	return func(yield func(*metric.Series, error) bool) {
		var open cursors
		for rank, source := range sources {
			c := NewCursor(source)
			c.rank = rank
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
			first := open[0]
			end := first.Series.Len()
			if next := open.second(); next != nil && next.Series.Instance == first.Series.Instance && next.Series.Node == first.Series.Node {
				if limit := next.Series.Times[next.Row]; first.Series.Times[end-1] > limit {
					end, _ = slices.BinarySearch(first.Series.Times, limit+1)
				}
			}
			rows := first.Series
			if first.Row > 0 || end < rows.Len() {
				rows = rows.SliceInto(&part, first.Row, end)
			}
			if !yield(rows, nil) {
				return
			}
			first.Advance(end - first.Row)
			if first.Err != nil {
				yield(nil, first.Err)
				return
			} else if first.Series != nil {
				heap.Fix(&open, 0)
			} else {
				open[0] = open[len(open)-1]
				open = open[:len(open)-1]
				heap.Init(&open)
			}
		}
	}
}

// Cursor points at one row of a Source.
type Cursor struct {
	// Series is nil at the end, and after an error.
	Series *metric.Series
	Row    int
	Err    error

	rank int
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
	c.Row += n
	if c.Row == c.Series.Len() {
		c.Row = 0
		c.Series, c.Err, _ = c.next()
	}
}

// Compare orders the cursor's row against row i of s.
func (c *Cursor) Compare(s *metric.Series, i int) int {
	if order := strings.Compare(c.Series.Node, s.Node); order != 0 {
		return order
	} else if order := strings.Compare(c.Series.Instance, s.Instance); order != 0 {
		return order
	}
	return cmp.Compare(c.Series.Times[c.Row], s.Times[i])
}

type cursors []*Cursor

func (h cursors) Len() int      { return len(h) }
func (h cursors) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)   { *h = append(*h, c.(*Cursor)) }

func (h cursors) Less(i, j int) bool {
	order := h[i].Compare(h[j].Series, h[j].Row)
	return order < 0 || order == 0 && h[i].rank < h[j].rank
}

// second returns the cursor that comes after the first, or nil.
func (h cursors) second() *Cursor {
	switch {
	case len(h) < 2:
		return nil
	case len(h) > 2 && h.Less(2, 1):
		return h[2]
	}
	return h[1]
}

func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
