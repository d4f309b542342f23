package prefetch

import (
	"context"
	"slices"
	"time"

	"strobe/metric"
	"strobe/store"
)

// rows is the result of a scan of raw rows. It is never changed.
type rows struct {
	// query has sorted lists.
	query  store.Query
	series []*metric.Series
	// byNode has the places of each node's series.
	byNode map[string][]int
	bytes  int
}

// readRows returns nil if the rows take too many bytes, or cannot stand for those of narrower scans:
// a roll-up's windows depend on the query, and each scan must meet an error for itself.
func readRows(ctx context.Context, view store.View, q store.Query, mostBytes int) *rows {
	const seriesBytes, rowBytes, valueBytes = 300, 32, 9
	r := &rows{query: q, byNode: map[string][]int{}}
	for s, err := range view.Scan(ctx, q) {
		if err != nil || s.RolledUp || !hasAll(q.Nodes, []string{s.Node}) {
			return nil
		}
		r.bytes += seriesBytes + s.Len()*(rowBytes+valueBytes*len(s.Columns))
		if r.bytes > mostBytes {
			return nil
		}
		r.byNode[s.Node] = append(r.byNode[s.Node], len(r.series))
		r.series = append(r.series, clone(s))
	}
	return r
}

func clone(s *metric.Series) *metric.Series {
	c := *s
	c.Times, c.Offsets, c.Jobs = slices.Clone(s.Times), slices.Clone(s.Offsets), slices.Clone(s.Jobs)
	c.Columns = make([]metric.Vector, len(s.Columns))
	for i, v := range s.Columns {
		c.Columns[i] = metric.Vector{Bits: slices.Clone(v.Bits), Known: slices.Clone(v.Known), Texts: slices.Clone(v.Texts)}
	}
	return &c
}

func (r *rows) covers(q *store.Query) bool {
	return q.From >= r.query.From && q.To <= r.query.To && q.Margin <= r.query.Margin &&
		hasAll(r.query.Metrics, q.Metrics) && hasAll(r.query.Instances, q.Instances)
}

// scan yields the rows of a query that they cover, in the order in which they were read.
func (r *rows) scan(q *store.Query, yield func(*metric.Series, error) bool) {
	var selected, part metric.Series
	var columns []int
	for _, place := range r.placesOf(q.Nodes) {
		s := r.series[place]
		if len(q.Instances) > 0 && !slices.Contains(q.Instances, s.Instance) {
			continue
		}
		margin := time.Duration(q.Margin) * metric.AssumedInterval(s.Interval)
		from, _ := slices.BinarySearch(s.Times, q.From.Add(-margin))
		to, _ := slices.BinarySearch(s.Times, q.To.Add(margin)+1)
		if from >= to {
			continue
		}
		if columns == nil {
			selected.Schema, columns = selectColumns(s.Schema, q.Metrics)
			selected.Columns = make([]metric.Vector, len(columns))
		}
		selected.Node, selected.Instance, selected.Interval = s.Node, s.Instance, s.Interval
		selected.Times, selected.Offsets, selected.Jobs = s.Times, s.Offsets, s.Jobs
		for i, column := range columns {
			selected.Columns[i] = s.Columns[column]
		}
		if !yield(selected.SliceInto(&part, from, to), nil) {
			return
		}
	}
}

func (r *rows) placesOf(nodes []string) []int {
	if len(nodes) == 1 {
		return r.byNode[nodes[0]]
	}
	var places []int
	for _, node := range nodes {
		places = append(places, r.byNode[node]...)
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// selectColumns returns the schema of some columns, and their places in all.
func selectColumns(all *metric.Schema, names []string) (*metric.Schema, []int) {
	schema := &metric.Schema{Set: all.Set, Reduces: all.Reduces, Metrics: make([]metric.Metric, len(names))}
	columns := make([]int, len(names))
	for i, name := range names {
		columns[i] = all.Index(name)
		schema.Metrics[i] = all.Metrics[columns[i]]
	}
	return schema, columns
}
