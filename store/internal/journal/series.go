package journal

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"strobe/internal/rowcodec"
	"strobe/internal/seq"
	"strobe/metric"
	"strobe/store/internal/merge"
)

// transposer turns streams into the selection's columns. It keeps its memory
// from one to the next, since a large cluster has many short ones.
type transposer struct {
	selection *merge.Selection
	// sources has each selected metric's index in schema, or -1.
	schema         *metric.Schema
	sources        []int
	decoder        *rowcodec.Decoder
	whole, hasText bool
	byInstance     map[string]*staged
	all, byRow     []*staged
	series         metric.Series
}

// staged is one instance's selected values, a row after the other.
type staged struct {
	instance string
	times    []metric.Time
	offsets  []metric.Offset
	jobs     []string
	values   metric.Vector
}

func newTransposer(selection *merge.Selection) *transposer {
	series := metric.Series{Schema: selection.Schema, Columns: make([]metric.Vector, len(selection.Schema.Metrics))}
	return &transposer{selection: selection, byInstance: map[string]*staged{}, series: series}
}

// emitSeries takes a stream's tables, each after its length.
func (x *transposer) emitSeries(stream *Stream, tables []byte, emit func(*metric.Series) error) error {
	if err := x.decode(stream, tables); err != nil {
		return err
	}
	for _, s := range x.all {
		if err := emit(x.transpose(stream, s)); err != nil {
			return err
		}
	}
	return nil
}

func (x *transposer) begin(s *Stream) {
	if schema := s.Schema; x.schema != schema {
		x.schema, x.sources, x.decoder = schema, x.selection.Schema.Positions(schema), rowcodec.NewDecoder(schema, s.Interval)
		x.whole, x.hasText = len(x.sources) == len(schema.Metrics), false
		for i, source := range x.sources {
			x.whole, x.hasText = x.whole && source == i, x.hasText || source >= 0 && schema.Metrics[source].Type == metric.Text
		}
	}
	x.decoder.Restart(s.Interval)
	clear(x.byInstance)
	x.all, x.byRow = x.all[:0], x.byRow[:0]
}

// decode stages a stream, and sorts its instances.
func (x *transposer) decode(s *Stream, tables []byte) error {
	x.begin(s)
	from, to := x.selection.Bounds(s.Interval)
	for all := rowcodec.NewReader(tables); all.Len() > 0; {
		r := rowcodec.NewReader(all.Bytes())
		t, err := x.decoder.Decode(&r)
		if err == nil && (DayOf(t.Time) != s.Day || len(t.Rows) == 0) {
			err = fmt.Errorf("the table at %s is empty, or not of its stream's day", t.Time)
		}
		if err != nil {
			return s.segment.file.Damaged("the rows of node %s: %w", s.Node, err)
		}
		if t.Time > to && !s.unordered {
			break
		}
		for i := 0; i < len(t.Rows) && from <= t.Time && t.Time <= to; i++ {
			if row := &t.Rows[i]; x.selection.HasInstance(row.Instance) {
				x.stage(x.find(i, row.Instance), t, row)
			}
		}
	}
	slices.SortFunc(x.all, func(a, b *staged) int { return cmp.Compare(a.instance, b.instance) })
	return nil
}

func (x *transposer) find(row int, instance string) *staged {
	for row >= len(x.byRow) {
		x.byRow = append(x.byRow, nil)
	}
	if s := x.byRow[row]; s != nil && s.instance == instance {
		return s
	}
	s := x.byInstance[instance]
	if s == nil {
		n := len(x.all)
		x.all = slices.Grow(x.all, 1)[:n+1]
		if x.all[n] == nil {
			x.all[n] = &staged{}
		}
		s = x.all[n]
		s.instance, s.times, s.offsets, s.jobs = instance, s.times[:0], s.offsets[:0], s.jobs[:0]
		s.values.Reset(0)
		x.byInstance[instance] = s
	}
	x.byRow[row] = s
	return s
}

func (x *transposer) stage(s *staged, t *metric.Table, row *metric.Row) {
	s.times, s.offsets, s.jobs = append(s.times, t.Time), append(s.offsets, t.Offset), append(s.jobs, row.Job)
	v := &s.values
	if x.whole {
		v.Bits, v.Known, v.Texts = append(v.Bits, row.Bits...), append(v.Known, row.Known...), append(v.Texts, row.Texts...)
		return
	}
	for _, source := range x.sources {
		at := max(source, 0)
		v.Bits, v.Known = append(v.Bits, row.Bits[at]), append(v.Known, source >= 0 && row.Known[at])
		if x.hasText {
			v.Texts = append(v.Texts, row.Texts[at])
		}
	}
}

// transpose returns a series that is good until the next call.
func (x *transposer) transpose(stream *Stream, s *staged) *metric.Series {
	out, rows, width := &x.series, len(s.times), len(x.sources)
	out.Node, out.Instance, out.Interval, out.Times, out.Offsets, out.Jobs = stream.Node, s.instance, stream.Interval, s.times, s.offsets, s.jobs
	for i, source := range x.sources {
		column, want := &out.Columns[i], out.Schema.Metrics[i].Type
		column.Reset(rows)
		switch {
		case source < 0:
		case want != metric.Text && want == x.schema.Metrics[source].Type:
			bits, known := column.Bits, column.Known[:len(column.Bits)]
			for row, at := 0, i; row < len(bits); row, at = row+1, at+width {
				bits[row], known[row] = s.values.Bits[at], s.values.Known[at]
			}
		default:
			for row := range rows {
				column.Set(row, s.values.Get(row*width+i, x.schema.Metrics[source].Type).As(want))
			}
		}
	}
	sortByTime(out)
	return out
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
	*s = *s.Pick(order)
}

// Sources returns the selected rows of some streams as sorted sources to be merged. Each fetches a batch of
// streams from the file, and decodes one at a time. Any number may run at once.
func Sources(streams []Stream, selection *merge.Selection) []merge.Source {
	var sources []merge.Source
	for _, layer := range layersOf(streams, selection) {
		sources = append(sources, seq.Of(func(emit func(*metric.Series) error) error {
			x := newTransposer(selection)
			var g gatherer
			for left := layer; len(left) > 0; {
				fetched, err := g.gather(left)
				if err != nil {
					return err
				}
				for i, stream := range fetched {
					if err := x.emitSeries(stream, g.tables[i], emit); err != nil {
						return err
					}
				}
				left = left[len(fetched):]
			}
			return nil
		}))
	}
	return sources
}

// layersOf groups the selected streams so that each group is of one segment, and has a node at most once, in order.
// A node has several streams in a segment only if its schema or interval changed. Its n-th goes to the segment's n-th group.
func layersOf(streams []Stream, selection *merge.Selection) (layers [][]*Stream) {
	var segments []*Segment
	bySegment := map[*Segment][]*Stream{}
	for i := range streams {
		stream := &streams[i]
		if !selection.HasNode(stream.Node) || !stream.reaches(selection) {
			continue
		}
		if bySegment[stream.segment] == nil {
			segments = append(segments, stream.segment)
		}
		bySegment[stream.segment] = append(bySegment[stream.segment], stream)
	}
	for _, segment := range segments {
		sorted := bySegment[segment]
		slices.SortFunc(sorted, func(a, b *Stream) int { return cmp.Or(strings.Compare(a.Node, b.Node), cmp.Compare(a.id, b.id)) })
		first, layer := len(layers), 0
		for i, stream := range sorted {
			layer++
			if i == 0 || stream.node != sorted[i-1].node {
				layer = first
			}
			if layer == len(layers) {
				layers = append(layers, nil)
			}
			layers[layer] = append(layers[layer], stream)
		}
	}
	return layers
}
