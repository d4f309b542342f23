package rollup

import (
	"math"
	"strconv"
	"strings"
	"time"

	"strobe/internal/seq"
	"strobe/metric"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
)

// SumSuffix follows a set's name in that of its sums. No set can have such a name.
const SumSuffix = ".sums"

// The columns of SumSchema.
const (
	sumParts = iota
	sumLow
	sumHigh
	sumFirst
	sumLast
)

// SumSchema returns that of the rows in which a set's sums are stored. Their instance is the sum's key.
func (d Detail) SumSchema(set string) *metric.Schema {
	return &metric.Schema{Set: set + SumSuffix, Metrics: []metric.Metric{
		{Name: "parts", Kind: metric.Gauge, Type: metric.Uint},
		{Name: d.lowName("min"), Kind: metric.Gauge, Type: metric.Float},
		{Name: "max", Kind: metric.Gauge, Type: metric.Float},
		{Name: "first", Kind: metric.Gauge, Type: metric.Text},
		{Name: "last", Kind: metric.Gauge, Type: metric.Text},
	}}
}

// encode returns the moment, the hash, the divisor and the counters as decimal numbers, or null.
func (r *Reading) encode() metric.Value {
	if r == nil {
		return metric.Value{}
	}
	text := strconv.AppendInt(nil, int64(r.At), 10)
	for _, number := range append([]uint64{uint64(r.Names), r.Divisor}, r.Counters...) {
		text = strconv.AppendUint(append(text, ' '), number, 10)
	}
	return metric.TextValue(string(text))
}

func decodeReading(column *metric.Vector, row int) *Reading {
	if !column.Known[row] {
		return nil
	}
	numbers := make([]uint64, 0, strings.Count(column.Texts[row], " ")+1)
	for word := range strings.FieldsSeq(column.Texts[row]) {
		number, _ := strconv.ParseUint(word, 10, 64) // the page has passed its checksum
		numbers = append(numbers, number)
	}
	if len(numbers) < 3 {
		return nil
	}
	return &Reading{At: metric.Time(numbers[0]), Names: uint32(numbers[1]), Divisor: numbers[2], Counters: numbers[3:]}
}

// appendRows appends the windows that some stored rows hold.
func appendRows(windows []SumWindow, s *metric.Series, length time.Duration) []SumWindow {
	for row, end := range s.Times {
		w := SumWindow{End: end, Length: length, Parts: int(s.Columns[sumParts].Bits[row]), Low: math.Inf(1), High: math.Inf(-1)}
		if s.Columns[sumHigh].Known[row] {
			w.include(math.Float64frombits(s.Columns[sumHigh].Bits[row]))
		}
		if s.Columns[sumLow].Known[row] {
			w.include(math.Float64frombits(s.Columns[sumLow].Bits[row]))
		}
		w.first, w.last = decodeReading(&s.Columns[sumFirst], row), decodeReading(&s.Columns[sumLast], row)
		windows = append(windows, w)
	}
	return windows
}

// sumWriter turns windows into rows, and emits those of one day at a time.
type sumWriter struct {
	out  metric.Series
	emit func(*metric.Series) error
}

func newSumWriter(set string, emit func(*metric.Series) error) *sumWriter {
	schema := Stored().SumSchema(set)
	return &sumWriter{out: metric.Series{Schema: schema, Columns: make([]metric.Vector, len(schema.Metrics))}, emit: emit}
}

func (s *sumWriter) write(node, key string, windows []SumWindow) error {
	out := &s.out
	for i := range windows {
		w := &windows[i]
		out.Node, out.Instance, out.Interval = node, key, w.Length
		out.AddRow(w.End, 0, "")
		push(&out.Columns[sumParts], uint64(w.Parts), true)
		push(&out.Columns[sumLow], shorten(math.Float64bits(w.Low)), w.Low <= w.High)
		push(&out.Columns[sumHigh], shorten(math.Float64bits(w.High)), w.Low <= w.High)
		out.Columns[sumFirst].Append(w.first.encode())
		out.Columns[sumLast].Append(w.last.encode())
		if i+1 < len(windows) && out.Len() < mostRows && journal.DayOf(windows[i+1].End) == journal.DayOf(w.End) {
			continue
		}
		if err := s.emit(out); err != nil {
			return err
		}
		out.Reset()
	}
	return nil
}

// SumFolder turns sorted raw rows into the partial rows of their sums, for every length of window.
type SumFolder struct {
	summer  Summer
	writer  *sumWriter
	node    string
	windows []SumWindow
}

// NewSumFolder returns a SumFolder for a set.
func NewSumFolder(set string, summer Summer, emit func(*metric.Series) error) *SumFolder {
	return &SumFolder{summer: summer, writer: newSumWriter(set, emit)}
}

// AddRaw takes the next rows.
func (f *SumFolder) AddRaw(s *metric.Series) error {
	if s.Node != f.node {
		if err := f.Close(); err != nil {
			return err
		}
		f.node = s.Node
	}
	f.summer.Add(s)
	return nil
}

// Close emits the sums of the last node.
func (f *SumFolder) Close() error {
	for _, sum := range f.summer.Take() {
		for _, length := range Windows() {
			f.windows = appendWindows(f.windows[:0], &sum, length)
			if err := f.writer.write(f.node, sum.Key, f.windows); err != nil {
				return err
			}
		}
	}
	return nil
}

// CombineSums returns one row for each sum and window of some that have been merged.
func CombineSums(set string, partial merge.Source, length time.Duration) merge.Source {
	return seq.Of(func(emit func(*metric.Series) error) error {
		writer := newSumWriter(set, emit)
		var node, key string
		var windows []SumWindow
		for s, err := range partial {
			if err != nil {
				return err
			}
			if s.Node != node || s.Instance != key {
				if err := writer.write(node, key, join(windows, false)); err != nil {
					return err
				}
				node, key, windows = s.Node, s.Instance, windows[:0]
			}
			windows = appendRows(windows, s, length)
		}
		return writer.write(node, key, join(windows, false))
	})
}
