package parquetfile

import (
	"errors"
	"io"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"

	"strobe/metric"
)

var errColumnForm = errors.New("a column is not stored as Strobe stores it")

// column reads one column chunk, a page at a time. It takes values straight
// from the page's arrays, which is several times faster than parquet.Value.
type column struct {
	chunk parquet.ColumnChunk
	pages parquet.Pages
	page  parquet.Page
	// row counts the page's rows that have been read, and value those that were not null.
	row, value int
	// words is the chunk's dictionary, for a column of text.
	words []string
}

// read fills v with the next n values. For text, v.Texts is as long as v, and
// empty where it is null.
func (c *column) read(v *metric.Vector, typ metric.Type, n int) error {
	if v.Reset(n); typ == metric.Text {
		v.Texts = slices.Grow(v.Texts, n)[:n]
		clear(v.Texts)
	}
	for done := 0; done < n; {
		if c.page == nil || c.row == int(c.page.NumRows()) {
			if err := c.nextPage(); err != nil {
				return err
			}
		}
		count := min(n-done, int(c.page.NumRows())-c.row)
		part, levels, present := v.Slice(done, done+count), c.page.DefinitionLevels(), 0
		for i := range part.Known {
			if part.Known[i] = len(levels) == 0 || levels[c.row+i] != 0; part.Known[i] {
				present++
			}
		}
		if present > 0 {
			if err := c.copyValues(&part, typ, present); err != nil {
				return err
			}
		}
		done, c.row, c.value = done+count, c.row+count, c.value+present
	}
	return nil
}

func (c *column) copyValues(part *metric.Vector, typ metric.Type, present int) error {
	data := c.page.Data()
	switch {
	case typ == metric.Text && data.Kind() == encoding.Int32 && len(data.Int32()) >= c.value+present:
		indexes := data.Int32()[c.value : c.value+present]
		if slices.Min(indexes) < 0 || int(slices.Max(indexes)) >= len(c.words) {
			return errColumnForm
		}
		scatter(part.Texts, part.Known, indexes, func(i int32) string { return c.words[i] })
	case typ == metric.Float && data.Kind() == encoding.Double && len(data.Double()) >= c.value+present:
		scatter(part.Bits, part.Known, data.Double()[c.value:], math.Float64bits)
	case typ <= metric.Int && data.Kind() == encoding.Int64 && len(data.Uint64()) >= c.value+present:
		if present == part.Len() {
			copy(part.Bits, data.Uint64()[c.value:])
		} else {
			scatter(part.Bits, part.Known, data.Uint64()[c.value:], func(x uint64) uint64 { return x })
		}
	default:
		return errColumnForm
	}
	return nil
}

// scatter spreads packed values over the positions that are not null.
func scatter[From, To any](into []To, known []bool, packed []From, convert func(From) To) {
	for i := range known {
		if known[i] {
			into[i], packed = convert(packed[0]), packed[1:]
		}
	}
}

func (c *column) nextPage() (err error) {
	if c.pages == nil {
		c.pages = c.chunk.Pages()
	}
	parquet.Release(c.page)
	if c.page, err = c.pages.ReadPage(); err != nil {
		c.page = nil
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		return err
	}
	c.row, c.value = 0, 0
	if dictionary := c.page.Dictionary(); dictionary != nil && c.words == nil {
		for i := range dictionary.Len() {
			c.words = append(c.words, dictionary.Index(int32(i)).String())
		}
	}
	return nil
}

func (c *column) close() {
	if c.pages != nil {
		parquet.Release(c.page)
		_ = c.pages.Close() // only returns buffers to their pool
	}
}
