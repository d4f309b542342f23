package rollup

import (
	"time"

	"strobe/metric"
	"strobe/store/internal/merge"
)

// SumQuery asks a scan for the extremes of one sum, wherever it gives rolled-up rows.
type SumQuery struct {
	// Keys are those under which the sum may be stored.
	Keys []string
	// NewSummer returns a Summer of this sum alone, for the rows that are not rolled up yet.
	NewSummer func() Summer
	// Found takes windows of a node, in order, before the scan moves on to another
	// node or day. They are good until it returns.
	Found func(node string, windows []SumWindow)
}

// Read returns the windows from one on as a query gives them, from stored partial rows and from the raw
// rows that are not rolled up yet. It also answers the queries, each from those raw rows and its own stored sums.
func (l *Layout) Read(stored []merge.Source, raw merge.Source, length time.Duration, from metric.Time, queries []SumQuery, storedSums []merge.Source) merge.Source {
	if len(queries) == 0 {
		return l.finish(merge.Merge(append(stored, l.through(raw, length, (*Folder).AddRaw))), length, from)
	}
	r := &sumReader{query: &queries[0], length: length, recent: map[string][]SumWindow{}}
	return r.alongside(l.Read(stored, r.tee(raw), length, from, queries[1:], storedSums[1:]), storedSums[0])
}

type sumReader struct {
	query  *SumQuery
	length time.Duration
	// recent has the windows of the raw rows, by node, until the scan has passed the node.
	recent map[string][]SumWindow
}

// tee sums up raw rows as they go by.
func (r *sumReader) tee(raw merge.Source) merge.Source {
	return func(yield func(*metric.Series, error) bool) {
		summer, node := r.query.NewSummer(), ""
		endNode := func() {
			for _, sum := range summer.Take() {
				r.recent[node] = appendWindows(r.recent[node], &sum, r.length)
			}
		}
		defer endNode()
		for s, err := range raw {
			if err == nil {
				if s.Node != node {
					endNode()
					node = s.Node
				}
				summer.Add(s)
			}
			if !yield(s, err) {
				return
			}
		}
	}
}

// alongside reports each node's windows when rows has moved past the node, and so has read all of its raw rows.
func (r *sumReader) alongside(rows, sums merge.Source) merge.Source {
	return func(yield func(*metric.Series, error) bool) {
		stored := metric.NewCursor(sums)
		defer stored.Close()
		var node string
		var windows []SumWindow
		endNode := func() {
			windows = windows[:0]
			for stored.Series != nil && stored.Series.Node <= node {
				if stored.Series.Node == node {
					windows = appendRows(windows, stored.Series, r.length)
				}
				stored.Advance(stored.Series.Len())
			}
			windows = append(windows, r.recent[node]...)
			delete(r.recent, node)
			if len(windows) > 0 {
				r.query.Found(node, join(windows, true))
			}
		}
		for s, err := range rows {
			if err == nil && s.Node != node {
				endNode()
				node = s.Node
			}
			if !yield(s, err) {
				return
			}
		}
		endNode()
		if stored.Err != nil {
			yield(nil, stored.Err)
		}
	}
}
