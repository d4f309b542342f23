package metric

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"
)

// Series is a stretch of one instance's rows on one node, by column and in
// time order. It is the form in which stores return data.
type Series struct {
	Schema   *Schema
	Node     string
	Instance string
	// Interval is the sampling interval, or 0 if unknown.
	Interval time.Duration

	Times   []Time
	Offsets []Offset
	Jobs    []string
	// Columns follows the order of the schema.
	Columns []Vector

	// RolledUp means that each row stands for the Interval that ends at its time.
	// A gauge then has its mean, and a counter its last reading.
	RolledUp bool
	// Lows and Highs follow Columns, if extremes were asked of rolled-up rows. They
	// hold floats: the least and the greatest of a gauge, or of a counter's rate.
	Lows, Highs []Vector
	// Increases and Covered follow Columns too, if they were asked of rolled-up rows. They
	// hold floats: how much a counter grew in the intervals that end in the window
	// and hold no reset, and the microseconds that those took.
	Increases, Covered []Vector
}

// Len returns the number of rows.
func (s *Series) Len() int { return len(s.Times) }

// At returns the moment at which row i was read.
func (s *Series) At(i int) Time { return s.Times[i].At(s.Offsets[i]) }

// Value returns the value of a column in row i.
func (s *Series) Value(i, column int) Value {
	return s.Columns[column].Get(i, s.Schema.Metrics[column].Type)
}

// AddRow appends a row's keys. The caller appends its value to each column.
func (s *Series) AddRow(tick Time, offset Offset, job string) {
	s.Times, s.Offsets, s.Jobs = append(s.Times, tick), append(s.Offsets, offset), append(s.Jobs, job)
}

// Reset drops the rows that were added, and keeps their memory.
func (s *Series) Reset() {
	s.Times, s.Offsets, s.Jobs = s.Times[:0], s.Offsets[:0], s.Jobs[:0]
	for i := range s.Columns {
		c := &s.Columns[i]
		c.Bits = c.Bits[:0]
		c.Known = c.Known[:0]
		c.Texts = c.Texts[:0]
	}
}

// vectors returns Columns and the fields that follow it, for code that treats them all alike.
func (s *Series) vectors() [5]*[]Vector {
	return [...]*[]Vector{&s.Columns, &s.Lows, &s.Highs, &s.Increases, &s.Covered}
}

// Keep returns the rows that keeps accepts: s itself if that is all of them.
// It asks about each row once, in order.
func (s *Series) Keep(keeps func(i int) bool) *Series {
	leading := 0
	for leading < s.Len() && keeps(leading) {
		leading++
	}
	if leading == s.Len() {
		return s
	}
	rows := make([]int, 0, s.Len())
	for i := range s.Len() {
		if i < leading || i > leading && keeps(i) {
			rows = append(rows, i)
		}
	}
	return s.Pick(rows)
}

// Pick returns a copy that has the given rows, in that order.
func (s *Series) Pick(rows []int) *Series {
	kept := *s
	kept.Times, kept.Offsets, kept.Jobs = pick(s.Times, rows), pick(s.Offsets, rows), pick(s.Jobs, rows)
	for _, vectors := range kept.vectors() {
		all := *vectors
		*vectors = nil
		for _, v := range all {
			*vectors = append(*vectors, Vector{Bits: pick(v.Bits, rows), Known: pick(v.Known, rows), Texts: pick(v.Texts, rows)})
		}
	}
	return &kept
}

func pick[T any](all []T, rows []int) []T {
	if len(all) == 0 {
		return nil
	}
	picked := make([]T, len(rows))
	for i, row := range rows {
		picked[i] = all[row]
	}
	return picked
}

// SliceInto makes part the rows of s from one index up to another, and returns it. It copies no values.
func (s *Series) SliceInto(part *Series, from, to int) *Series {
	before := *part
	*part = *s
	part.Times, part.Offsets, part.Jobs = s.Times[from:to], s.Offsets[from:to], s.Jobs[from:to]
	memory := before.vectors()
	for i, vectors := range part.vectors() {
		*vectors = sliceAll(*memory[i], *vectors, from, to)
	}
	return part
}

func sliceAll(parts, vectors []Vector, from, to int) []Vector {
	if len(vectors) == 0 {
		return nil
	}
	parts = slices.Grow(parts[:0], len(vectors))[:len(vectors)]
	for i := range vectors {
		part, v := &parts[i], &vectors[i]
		part.Bits, part.Known = v.Bits[from:to:to], v.Known[from:to:to]
		if len(v.Texts) > 0 {
			part.Texts = v.Texts[from:to:to]
		} else if part.Texts != nil {
			part.Texts = nil
		}
	}
	return parts
}

// Cursor points at one row of a sequence of series, none of which is empty.
type Cursor struct {
	// Series is nil at the end, and after an error.
	Series *Series
	Row    int
	Err    error

	next func() (*Series, error, bool)
	// Close releases the source.
	Close func()
}

// NewCursor returns a Cursor at the source's first row.
func NewCursor(source iter.Seq2[*Series, error]) *Cursor {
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

// Compare orders the cursor's row against row i of s, by node, instance and time.
func (c *Cursor) Compare(s *Series, i int) int {
	if order := strings.Compare(c.Series.Node, s.Node); order != 0 {
		return order
	} else if order := strings.Compare(c.Series.Instance, s.Instance); order != 0 {
		return order
	}
	return cmp.Compare(c.Series.Times[c.Row], s.Times[i])
}

// FirstColumns returns s with only the columns of a schema, which must be its first.
func (s *Series) FirstColumns(schema *Schema) *Series {
	out := *s
	out.Schema = schema
	for _, vectors := range out.vectors() {
		*vectors = (*vectors)[:min(len(schema.Metrics), len(*vectors))]
	}
	return &out
}
