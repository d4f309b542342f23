package clickhouse

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"strobe/internal/rowcodec"
	"strobe/metric"
	"strobe/outputs/internal/outhttp"
)

var typeNames = [...]string{metric.Uint: "UInt64", metric.Int: "Int64", metric.Float: "Float64", metric.Text: "String"}

// field is a column's name and type.
type field struct {
	name     string
	typ      metric.Type
	nullable bool
}

func (f field) typeName() string {
	if f.nullable {
		return "Nullable(" + typeNames[f.typ] + ")"
	}
	return typeNames[f.typ]
}

func (f field) quotedName() string { return identifier(f.name) }
func (f field) definition() string { return f.quotedName() + " " + f.typeName() }

func parseField(name, typeName string) (field, error) {
	inner, nullable := strings.CutPrefix(typeName, "Nullable(")
	typ := slices.Index(typeNames[:], strings.TrimSuffix(inner, ")"))
	if typ < 0 {
		return field{}, fmt.Errorf("column %.140q has the type %.80q, which Strobe does not use", name, typeName)
	}
	return field{name, metric.Type(typ), nullable}, nil
}

// column has Texts for every row if it is of that type.
type column struct {
	field
	metric.Vector
}

func (c *column) addNumber(bits uint64, known bool) {
	if !known {
		bits = 0 // which compresses better than whatever was there
	}
	c.Bits, c.Known = append(c.Bits, bits), append(c.Known, known)
}

func (c *column) addText(text string, known bool) {
	c.addNumber(0, known)
	c.Texts = append(c.Texts, text)
}

// as returns the column in a type that holds its own.
func (c *column) as(wider metric.Type) column {
	if c.typ == wider {
		return *c
	}
	converted := column{field: field{c.name, wider, c.nullable}}
	for i := range c.Len() {
		if value := c.Get(i, c.typ).As(wider); wider == metric.Text {
			converted.addText(value.String(), !value.IsNull())
		} else {
			converted.Append(value)
		}
	}
	return converted
}

func nulls(f field, rows int) column {
	c := column{field: f}
	c.Reset(rows)
	if f.typ == metric.Text {
		c.Texts = make([]string, rows)
	}
	return c
}

// block is some rows, by column: the unit of the Native format.
type block []column

func newBlock(fields []field) block {
	b := make(block, len(fields))
	for i, f := range fields {
		b[i].field = f
	}
	return b
}

func (b block) rows() int { return b[0].Len() }

func (b block) appendTo(dst []byte) []byte {
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(len(b))), uint64(b.rows()))
	for i := range b {
		c := &b[i]
		dst = rowcodec.AppendBytes(rowcodec.AppendBytes(dst, c.name), c.typeName())
		for row := 0; c.nullable && row < c.Len(); row++ {
			dst = append(dst, 1)
			if c.Known[row] {
				dst[len(dst)-1] = 0
			}
		}
		for row, bits := range c.Bits {
			if c.typ == metric.Text {
				dst = rowcodec.AppendBytes(dst, c.Texts[row])
			} else {
				dst = binary.LittleEndian.AppendUint64(dst, bits)
			}
		}
	}
	return dst
}

// Past these, an answer is taken to be something other than blocks.
const (
	mostBlockRows   = 1 << 22
	mostStringBytes = 256 << 20
)

var errNotNative = errors.New("the answer is not in the Native format")

// blockReader keeps its first error.
type blockReader struct {
	in *bufio.Reader
	// want has the columns that every block must begin with.
	want  []field
	block block
	bytes []byte
	err   error
}

// next returns a block that is good until the next, or nil at the end or after an error.
func (r *blockReader) next() block {
	start, err := r.in.Peek(32)
	if len(start) == 0 && errors.Is(err, io.EOF) {
		return nil
	}
	// A server that fails after its first block can only say so in place of the next.
	if bytes.HasPrefix(start, []byte("Code: ")) || bytes.Contains(start, []byte("__exception__")) {
		r.err = errors.New(outhttp.Excerpt(r.in))
		return nil
	}
	columns, rows := r.count(2*metric.MaxMetrics), r.count(mostBlockRows)
	if r.block == nil {
		r.block = make(block, columns)
	}
	if r.err == nil && (columns == 0 || columns != len(r.block)) {
		r.err = errNotNative
	}
	for i := 0; i < len(r.block) && r.err == nil; i++ {
		r.readColumn(&r.block[i], rows)
	}
	for i, f := range r.want {
		if r.err == nil && (i >= len(r.block) || r.block[i].typ != f.typ) {
			r.err = fmt.Errorf("the answer has no column %s of type %s", f.name, f.typeName())
		}
	}
	if errors.Is(r.err, io.EOF) {
		r.err = io.ErrUnexpectedEOF
	}
	if r.err != nil {
		return nil
	}
	return r.block
}

func (r *blockReader) readColumn(c *column, rows int) {
	name, typeName := r.text(""), r.text("")
	if r.err != nil {
		return
	}
	c.field, r.err = parseField(name, typeName)
	if r.err != nil {
		return
	}
	c.Reset(rows)
	for i := range c.Known {
		c.Known[i] = true
	}
	if c.nullable {
		for i, null := range r.take(rows) {
			c.Known[i] = null == 0
		}
	}
	if c.typ != metric.Text {
		for i, data := 0, r.take(8*rows); len(data) > 0; i, data = i+1, data[8:] {
			c.Bits[i] = binary.LittleEndian.Uint64(data)
		}
		return
	}
	for last := ""; len(c.Texts) < rows; c.Texts = append(c.Texts, last) {
		last = r.text(last)
	}
}

// text allocates only if it differs from the likely one.
func (r *blockReader) text(likely string) string {
	if data := r.take(r.count(mostStringBytes)); string(data) != likely {
		return string(data)
	}
	return likely
}

func (r *blockReader) count(most uint64) int {
	var n uint64
	if r.err == nil {
		n, r.err = binary.ReadUvarint(r.in)
	}
	if r.err == nil && n > most {
		r.err = errNotNative
	}
	if r.err != nil {
		return 0
	}
	return int(n)
}

func (r *blockReader) take(n int) []byte {
	if r.err != nil {
		return nil
	}
	r.bytes = slices.Grow(r.bytes[:0], n)[:n]
	_, r.err = io.ReadFull(r.in, r.bytes)
	if r.err != nil {
		return nil
	}
	return r.bytes
}
