// Package merge interleaves sources of rows that are each sorted by node,
// instance and time.
package merge

import (
	"cmp"
	"container/heap"
	"context"
	"iter"
	"slices"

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
			c := cursor{metric.NewCursor(source), rank}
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
			}
			if first.Series != nil {
				heap.Fix(&open, 0)
			} else {
				heap.Pop(&open)
			}
		}
	}
}

// Each calls visit with each series of a source. It stops at the first error, or when ctx ends.
func Each(ctx context.Context, rows Source, visit func(*metric.Series) error) error {
	for series, err := range rows {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if err := visit(series); err != nil {
			return err
		}
	}
	return nil
}

// cursor is the place in one source, whose rank breaks ties.
type cursor struct {
	*metric.Cursor
	rank int
}

type cursors []cursor

func (h cursors) Len() int      { return len(h) }
func (h cursors) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)   { *h = append(*h, c.(cursor)) }

func (h cursors) Less(i, j int) bool {
	order := h[i].Compare(h[j].Series, h[j].Row)
	return order < 0 || order == 0 && h[i].rank < h[j].rank
}

// second returns the cursor that comes after the first, or nil.
func (h cursors) second() *metric.Cursor {
	switch {
	case len(h) < 2:
		return nil
	case len(h) > 2 && h.Less(2, 1):
		return h[2].Cursor
	}
	return h[1].Cursor
}

func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
