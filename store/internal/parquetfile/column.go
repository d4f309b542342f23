package parquetfile

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go/format"

	"strobe/metric"
)

// column reads the pages of one column of a row group, in any order.
type column struct {
	chunkInfo
	optional bool
	// pages and words are read when the first page is.
	pages []location
	words dictionary
}

func (c *column) isAllNull() bool { return c.nulls == c.values }

// decoder is the buffers that a file's columns share.
type decoder struct {
	file *file
	*buffers
	// allKnown is shared by the columns that have no null, which spares the cache.
	allKnown []bool
	// nulls is shared by those that have no value, which are most of a set that once had many.
	nulls metric.Vector
}

// buffers hold no state, and nothing that a reader is given.
type buffers struct {
	page, content   []byte
	levels, indexes runs
	// cursors follow the columns.
	cursors []cursor
	// times are all those of a block.
	times  []uint64
	memory indexMemory
}

var spareBuffers = sync.Pool{New: func() any { return new(buffers) }}

// stretch is the rows of one series in a block.
type stretch struct {
	node, instance string
	from, to       int
}

// cursor is a place in a column's page, which only moves forward.
type cursor struct {
	row int
	// present counts the page's values that are not null. levels[level:] are those from row on, unless none is null.
	present, level int
	levels         runs
	encoded        []byte
	numbers        numberReader
	texts          []textRun
}

// textRun is a text that repeats. An empty one is null.
type textRun struct {
	text  string
	count int
}

func (d *decoder) load(c *column, at extent) (header pageHeader, err error) {
	d.page, err = d.file.read(d.page, at.offset, at.length)
	if err == nil {
		header, d.content, err = parsePage(d.page, d.content, c.codec)
	}
	return header, err
}

func (d *decoder) prepare(c *column) (err error) {
	c.pages, err = d.file.locations(&c.chunkInfo, &d.memory)
	if err != nil || c.dictionaryAt == 0 {
		return err
	}
	header, err := d.load(c, c.dictionary())
	if err != nil {
		return err
	}
	c.words, err = parseDictionary(d.content, header.values, &d.memory)
	if err == nil && (header.kind != format.DictionaryPage || header.encoding != format.Plain) {
		return errPage
	}
	return err
}

// open reads a page's levels, and returns its encoded values and their number.
func (d *decoder) open(c *column, page, rows int) (values []byte, encoding format.Encoding, present int, err error) {
	if c.isAllNull() {
		d.levels = append(d.levels[:0], run{0, rows})
		return nil, 0, 0, nil
	}
	if c.pages == nil {
		if err := d.prepare(c); err != nil {
			return nil, 0, 0, err
		}
	}
	if page >= len(c.pages) {
		return nil, 0, 0, errPage
	}
	header, err := d.load(c, c.pages[page].extent)
	if err != nil {
		return nil, 0, 0, err
	}
	if header.kind != format.DataPage || header.values != rows || !c.allows(page, header.encoding) {
		return nil, 0, 0, errPage
	}
	if !c.optional {
		d.levels = append(d.levels[:0], run{1, rows})
		return d.content, header.encoding, rows, nil
	}
	if len(d.content) < 4 || int64(binary.LittleEndian.Uint32(d.content)) > int64(len(d.content)-4) {
		return nil, 0, 0, errPage
	}
	end := 4 + binary.LittleEndian.Uint32(d.content)
	d.levels, err = decodeRuns(d.levels, d.content[4:end], 1, 2, rows)
	for _, level := range d.levels {
		present += level.value * level.count
	}
	return d.content[end:], header.encoding, present, err
}

// startNumbers puts a cursor at the start of a page.
func (d *decoder) startNumbers(c *column, page, rows int, at *cursor) error {
	values, encoding, present, err := d.open(c, page, rows)
	at.row, at.present, at.level, at.levels = 0, present, 0, at.levels[:0]
	if err != nil || present == 0 {
		return err
	}
	if present < rows {
		at.levels = append(at.levels, d.levels...)
	}
	at.encoded = append(slices.Grow(at.encoded[:0], len(values)+unpackRoom), values...)
	return at.numbers.start(at.encoded, encoding, present)
}

// readNumbers decodes some stretches, which have so many rows, into the memory of v.
func (d *decoder) readNumbers(at *cursor, stretches []stretch, rows int, v *metric.Vector) (metric.Vector, error) {
	if at.present == 0 {
		return d.nulls, nil
	}
	v.Bits = slices.Grow(v.Bits[:0], rows)
	values := metric.Vector{Bits: v.Bits[:rows:rows], Known: d.allKnown[:rows:rows]}
	if len(at.levels) > 0 {
		v.Reset(rows)
		values.Known = v.Known[:rows:rows]
	}
	start := 0
	for _, s := range stretches {
		end := start + s.to - s.from
		if err := at.skipTo(s.from); err != nil {
			return values, err
		}
		if err := at.read(values.Bits[start:end], values.Known[start:end]); err != nil {
			return values, err
		}
		start = end
	}
	return values, nil
}

// nextLevels moves over up to n rows that are all null or all not.
func (c *cursor) nextLevels(n int) (count int, known bool) {
	known = true
	if len(c.levels) > 0 {
		level := &c.levels[c.level]
		n, known = min(n, level.count), level.value == 1
		level.count -= n
		if level.count == 0 {
			c.level++
		}
	}
	c.row += n
	return n, known
}

func (c *cursor) skipTo(row int) error {
	if c.row == row {
		return nil
	}
	values := 0
	for c.row < row {
		if n, known := c.nextLevels(row - c.row); known {
			values += n
		}
	}
	return c.numbers.skip(values)
}

// read takes flags that are all false if the page has nulls, and leaves them alone if it has none.
func (c *cursor) read(bits []uint64, flags []bool) error {
	for len(bits) > 0 {
		n, known := c.nextLevels(len(bits))
		if known {
			if err := c.numbers.read(bits[:n]); err != nil {
				return err
			}
			if len(c.levels) > 0 {
				fill(flags[:n], true)
			}
		}
		bits, flags = bits[n:], flags[n:]
	}
	return nil
}

func fill[T any](into []T, value T) {
	const short = 16
	for i := range min(short, len(into)) {
		into[i] = value
	}
	for done := short; done < len(into); done *= 2 {
		copy(into[done:], into[:done])
	}
}

func (d *decoder) readTexts(c *column, page, rows int, texts []textRun) ([]textRun, error) {
	values, encoding, present, err := d.open(c, page, rows)
	if err != nil {
		return nil, err
	}
	if present > 0 {
		if len(values) == 0 || encoding != format.RLEDictionary {
			return nil, errPage
		}
		d.indexes, err = decodeRuns(d.indexes, values[1:], int(values[0]), c.words.len(), present)
		if err != nil {
			return nil, err
		}
	}
	texts, indexes := texts[:0], d.indexes
	for _, level := range d.levels {
		if level.value == 0 {
			texts = append(texts, textRun{"", level.count})
			continue
		}
		for left := level.count; left > 0; {
			n := min(left, indexes[0].count)
			texts, left = append(texts, textRun{c.words.at(indexes[0].value), n}), left-n
			indexes[0].count -= n
			if indexes[0].count == 0 {
				indexes = indexes[1:]
			}
		}
	}
	return texts, nil
}

// expand returns the text of each of the rows that some stretches have, in the memory of into.
func expand(into []string, texts []textRun, stretches []stretch, rows int) []string {
	into = slices.Grow(into[:0], rows)[:rows]
	rest, endOfRun := into, texts[0].count
	for _, s := range stretches {
		for row := s.from; row < s.to; {
			for row >= endOfRun {
				texts = texts[1:]
				endOfRun += texts[0].count
			}
			n := min(s.to, endOfRun) - row
			fill(rest[:n], texts[0].text)
			rest, row = rest[n:], row+n
		}
	}
	return into
}
