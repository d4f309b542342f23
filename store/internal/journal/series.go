package journal

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"strobe/internal/rowcodec"
	"strobe/metric"
	"strobe/store/internal/merge"
)

// decode turns a stream of a parsed segment into the selection's columns:
// one series for each instance, sorted by instance.
func (s *Stream) decode(selection *merge.Selection) ([]*metric.Series, error) {
	decoder := rowcodec.NewDecoder(s.Schema, s.Interval)
	sources := selection.Schema.Positions(s.Schema)
	from, to := selection.Bounds(s.Interval)
	byInstance := map[string]*metric.Series{}
	for n, encoded := range s.tables {
		r := rowcodec.NewReader(encoded)
		t, err := decoder.Decode(&r)
		if err == nil && (DayOf(t.Time) != s.Day || len(t.Rows) == 0) {
			err = fmt.Errorf("the table at %s is empty, or not of its stream's day", t.Time)
		}
		if err != nil {
			return nil, fmt.Errorf("the journal's rows of node %s: %w", s.Node, err)
		}
		if t.Time < from || t.Time > to {
			continue
		}
		for i := range t.Rows {
			row := &t.Rows[i]
			if !selection.HasInstance(row.Instance) {
				continue
			}
			series := byInstance[row.Instance]
			if series == nil {
				// Most streams have the same instances throughout. The others must not cost much.
				room := 0
				if n == 0 {
					room = min(len(s.tables), maxStreamValues/(len(t.Rows)*(len(sources)+rowOverhead)))
				}
				series = s.newSeries(selection.Schema, row.Instance, room)
				byInstance[row.Instance] = series
			}
			appendRow(series, t, row, sources)
		}
	}
	all := slices.SortedFunc(maps.Values(byInstance), func(a, b *metric.Series) int { return cmp.Compare(a.Instance, b.Instance) })
	for _, series := range all {
		sortByTime(series)
	}
	return all, nil
}

func (s *Stream) newSeries(schema *metric.Schema, instance string, room int) *metric.Series {
	series := &metric.Series{
		Schema: schema, Node: s.Node, Instance: instance, Interval: s.Interval,
		Times: make([]metric.Time, 0, room), Offsets: make([]metric.Offset, 0, room), Jobs: make([]string, 0, room),
		Columns: make([]metric.Vector, len(schema.Metrics)),
	}
	for i := range series.Columns {
		series.Columns[i] = metric.Vector{Bits: make([]uint64, 0, room), Known: make([]bool, 0, room)}
	}
	return series
}

func appendRow(series *metric.Series, t *metric.Table, row *metric.Row, sources []int) {
	series.Times, series.Offsets = append(series.Times, t.Time), append(series.Offsets, t.Offset)
	series.Jobs = append(series.Jobs, row.Job)
	for i, source := range sources {
		column, want := &series.Columns[i], series.Schema.Metrics[i].Type
		switch {
		case source < 0:
			column.Append(metric.Value{})
		case want != metric.Text && want == t.Schema.Metrics[source].Type:
			column.Bits, column.Known = append(column.Bits, row.Bits[source]), append(column.Known, row.Known[source])
		default:
			column.Append(row.Get(source, t.Schema.Metrics[source].Type).As(want))
		}
	}
}

// sortByTime is needed only after a clock stepped back, or for an unsorted import.
func sortByTime(s *metric.Series) {
	if slices.IsSorted(s.Times) {
		return
	}
	order := make([]int, s.Len())
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(s.Times[a], s.Times[b]) })
	s.Times, s.Offsets, s.Jobs = permute(s.Times, order), permute(s.Offsets, order), permute(s.Jobs, order)
	for i, c := range s.Columns {
		s.Columns[i] = metric.Vector{Bits: permute(c.Bits, order), Known: permute(c.Known, order), Texts: permute(c.Texts, order)}
	}
}

func permute[T any](values []T, order []int) []T {
	if len(values) == 0 {
		return nil
	}
	sorted := make([]T, len(order))
	for i, from := range order {
		sorted[i] = values[from]
	}
	return sorted
}

// Sources returns the selected rows of some streams as sorted sources to be
// merged. Each decodes one stream at a time.
func Sources(streams []*Stream, selection *merge.Selection) []merge.Source {
	// A node has several streams only if its schema or interval changed. Its
	// n-th stream goes to the n-th source, which so has each node at most once.
	var layers [][]*Stream
	depth := map[string]int{}
	for _, stream := range streams {
		if !selection.HasNode(stream.Node) {
			continue
		}
		layer := depth[stream.Node]
		if depth[stream.Node]++; layer == len(layers) {
			layers = append(layers, nil)
		}
		layers[layer] = append(layers[layer], stream)
	}
	var sources []merge.Source
	for _, layer := range layers {
		slices.SortFunc(layer, func(a, b *Stream) int { return cmp.Compare(a.Node, b.Node) })
		sources = append(sources, func(yield func(*metric.Series, error) bool) {
			for _, stream := range layer {
				all, err := stream.decode(selection)
				if err != nil {
					yield(nil, err)
					return
				}
				for _, series := range all {
					if !yield(series, nil) {
						return
					}
				}
			}
		})
	}
	return sources
}
