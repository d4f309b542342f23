package journal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"strobe/internal/rowcodec"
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
	all            []*staged
	// byRow has where each row of the latest table goes, which is nil for one that is not selected.
	byRow []*staged
	// The columns of series lie in bits, and share always and never as their Known, or else are in converted.
	series        metric.Series
	bits          []uint64
	always, never []bool
	converted     []metric.Vector
}

// staged is one instance's selected values, a row after the other.
type staged struct {
	instance string
	times    []metric.Time
	offsets  []metric.Offset
	jobs     []string
	bits     []uint64
	texts    []string
	// known has the Known of all the stream's columns at the first row, and at each other in which it changed. Those are in changes.
	known   []bool
	changes []int
}

func newTransposer(selection *merge.Selection) *transposer {
	series := metric.Series{Schema: selection.Schema, Columns: make([]metric.Vector, len(selection.Schema.Metrics))}
	return &transposer{selection: selection, byInstance: map[string]*staged{}, series: series, converted: make([]metric.Vector, len(series.Columns))}
}

// emitSeries takes a stream's tables, each after its length.
func (x *transposer) emitSeries(stream *Stream, tables []byte, emit func(*metric.Series) error) error {
	// The row of all CPUs, for one, comes first, and the many after it need not be decoded.
	err := x.decode(stream, tables, len(x.selection.Instances) > 0)
	if errors.Is(err, rowcodec.ErrTruncated) {
		err = x.decode(stream, tables, false)
	}
	if err != nil {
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

// decode stages a stream, and sorts its instances. With truncate, it takes the first table's instances for those of all.
func (x *transposer) decode(s *Stream, tables []byte, truncate bool) error {
	x.begin(s)
	from, to := x.selection.Bounds(s.Interval)
	reshaped := true
	for all := rowcodec.NewReader(tables); all.Len() > 0; {
		r := rowcodec.NewReader(all.Bytes())
		t, err := x.decoder.Decode(&r)
		if err == nil && (DayOf(t.Time) != s.Day || len(t.Rows) == 0) {
			err = fmt.Errorf("the table at %s is empty, or not of its stream's day", t.Time)
		}
		if err != nil {
			return s.segment.file.Damaged("the rows of node %s: %w", s.Node, err)
		}
		if t.Time > to && !s.entry.unordered {
			break
		}
		reshaped = reshaped || x.decoder.Reshaped()
		if from <= t.Time && t.Time <= to {
			if reshaped {
				x.route(t)
				reshaped = false
			}
			x.stage(t)
		}
		if truncate {
			x.decoder.Truncate(x.rowsNeeded(t))
			truncate = false
		}
	}
	slices.SortFunc(x.all, func(a, b *staged) int { return cmp.Compare(a.instance, b.instance) })
	return nil
}

// rowsNeeded returns how many rows take in all that are selected, and at least one.
func (x *transposer) rowsNeeded(t *metric.Table) int {
	rows := len(t.Rows)
	for rows > 1 && !x.selection.HasInstance(t.Rows[rows-1].Instance) {
		rows--
	}
	return rows
}

// route takes a table whose instances or nulls may differ from those of the last that was staged.
func (x *transposer) route(t *metric.Table) {
	x.byRow = x.byRow[:0]
	for i := range t.Rows {
		row := &t.Rows[i]
		if !x.selection.HasInstance(row.Instance) {
			x.byRow = append(x.byRow, nil)
			continue
		}
		s := x.find(row.Instance)
		if len(s.known) == 0 || !slices.Equal(s.known[len(s.known)-len(row.Known):], row.Known) {
			s.known, s.changes = append(s.known, row.Known...), append(s.changes, len(s.times))
		}
		x.byRow = append(x.byRow, s)
	}
}

func (x *transposer) find(instance string) *staged {
	s := x.byInstance[instance]
	if s == nil {
		n := len(x.all)
		x.all = slices.Grow(x.all, 1)[:n+1]
		if x.all[n] == nil {
			x.all[n] = &staged{}
		}
		s = x.all[n]
		s.instance, s.times, s.offsets, s.jobs = instance, s.times[:0], s.offsets[:0], s.jobs[:0]
		s.bits, s.texts, s.known, s.changes = s.bits[:0], s.texts[:0], s.known[:0], s.changes[:0]
		x.byInstance[instance] = s
	}
	return s
}

func (x *transposer) stage(t *metric.Table) {
	for i, s := range x.byRow[:min(len(x.byRow), len(t.Rows))] {
		if s != nil {
			x.stageRow(s, t, &t.Rows[i])
		}
	}
}

func (x *transposer) stageRow(s *staged, t *metric.Table, row *metric.Row) {
	s.times = append(s.times, t.Time)
	s.offsets = append(s.offsets, t.Offset)
	s.jobs = append(s.jobs, row.Job)
	if x.whole && !x.hasText {
		s.bits = append(s.bits, row.Bits...)
		return
	}
	for _, source := range x.sources {
		at := max(source, 0)
		s.bits = append(s.bits, row.Bits[at])
		if x.hasText {
			s.texts = append(s.texts, row.Texts[at])
		}
	}
}

// transpose returns a series that is good until the next call.
func (x *transposer) transpose(stream *Stream, s *staged) *metric.Series {
	out, rows := &x.series, len(s.times)
	out.Node, out.Instance, out.Interval, out.Times, out.Offsets, out.Jobs = stream.Node, s.instance, stream.Interval, s.times, s.offsets, s.jobs
	if rows > len(x.always) {
		x.always, x.never = slices.Repeat([]bool{true}, 2*rows), make([]bool, 2*rows)
	}
	x.bits = slices.Grow(x.bits[:0], len(s.bits))[:len(s.bits)]
	transposeBits(x.bits, s.bits, rows)
	for i, source := range x.sources {
		column, want := metric.Vector{Bits: x.bits[i*rows:][:rows:rows], Known: x.never[:rows:rows]}, out.Schema.Metrics[i].Type
		switch {
		case source < 0:
		case len(s.changes) > 1 || want == metric.Text || want != x.schema.Metrics[source].Type:
			column = x.convert(s, i, column.Bits)
		case s.known[source]:
			column.Known = x.always[:rows:rows]
		}
		out.Columns[i] = column
	}
	return sortedByTime(out)
}

// transposeBits takes values a row after the other, and gives them a column after the other.
func transposeBits(to, from []uint64, rows int) {
	width, i := len(from)/rows, 0
	// Four columns at a time use most of each line of the cache.
	for ; i+4 <= width; i += 4 {
		a := to[i*rows:][:rows]
		b, c, d := to[(i+1)*rows:][:len(a)], to[(i+2)*rows:][:len(a)], to[(i+3)*rows:][:len(a)]
		for row, at := 0, i; row < len(a); row, at = row+1, at+width {
			four := (*[4]uint64)(from[at:])
			a[row], b[row], c[row], d[row] = four[0], four[1], four[2], four[3]
		}
	}
	for ; i < width; i++ {
		column := to[i*rows:][:rows]
		for row := range column {
			column[row] = from[row*width+i]
		}
	}
}

// convert returns a selected column whose nulls change, or that has texts or another type than is wanted.
func (x *transposer) convert(s *staged, i int, bits []uint64) metric.Vector {
	source, out := x.sources[i], &x.converted[i]
	has, want := x.schema.Metrics[source].Type, x.series.Schema.Metrics[i].Type
	out.Reset(len(bits))
	for change, from := range s.changes {
		to := len(bits)
		if change+1 < len(s.changes) {
			to = s.changes[change+1]
		}
		if !s.known[change*len(x.schema.Metrics)+source] {
			clear(out.Bits[from:to])
			continue
		}
		if want == has && want != metric.Text {
			copy(out.Bits[from:to], bits[from:to])
			copy(out.Known[from:to], x.always)
			continue
		}
		for row := from; row < to; row++ {
			one := metric.Vector{Bits: bits[row:], Known: x.always}
			if x.hasText {
				one.Texts = s.texts[row*len(x.sources)+i:]
			}
			out.Set(row, one.Get(0, has).As(want))
		}
	}
	return *out
}

// sortedByTime has work to do only after a clock stepped back, or for an unsorted import.
func sortedByTime(s *metric.Series) *metric.Series {
	if slices.IsSorted(s.Times) {
		return s
	}
	order := make([]int, s.Len())
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(s.Times[a], s.Times[b]) })
	return s.Pick(order)
}
