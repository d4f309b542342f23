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
}

// buffers hold no state, and nothing that a reader is given.
type buffers struct {
	page, content   []byte
	levels, indexes runs
	// These are the texts of a block's nodes, of its instances, and of the column that was read last.
	nodes, instances, texts []textRun
	// whole is a page of which only some rows are wanted.
	whole  metric.Vector
	memory indexMemory
}

var spareBuffers = sync.Pool{New: func() any { return new(buffers) }}

// stretch is the rows of one series in a block.
type stretch struct {
	node, instance string
	from, to       int
}

// wanted is some stretches of a block that has so many rows. They add up to count.
type wanted struct {
	page, rows, count int
	stretches         []stretch
}

// pick returns the wanted ones of a block's values, in the memory of into.
func pick[T any](into, all []T, w *wanted) []T {
	into = slices.Grow(into[:0], w.count)
	for _, s := range w.stretches {
		into = append(into, all[s.from:s.to]...)
	}
	return into
}

// pickKeys is pick for times and offsets.
func pickKeys[T metric.Time | metric.Offset](into []T, all metric.Vector, null T, w *wanted) []T {
	into = slices.Grow(into[:0], w.count)
	for _, s := range w.stretches {
		for row := s.from; row < s.to; row++ {
			key := null
			if all.Known[row] {
				key = T(all.Bits[row])
			}
			into = append(into, key)
		}
	}
	return into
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

// readNumbers decodes the wanted rows into the memory of v.
func (d *decoder) readNumbers(c *column, w *wanted, v *metric.Vector) (metric.Vector, error) {
	if w.count == w.rows {
		return d.readPage(c, w.page, w.rows, v)
	}
	whole, err := d.readPage(c, w.page, w.rows, &d.whole)
	v.Bits, v.Known = pick(v.Bits, whole.Bits, w), pick(v.Known, whole.Known, w)
	return *v, err
}

// readPage decodes a page of numbers into the memory of v.
func (d *decoder) readPage(c *column, page, rows int, v *metric.Vector) (metric.Vector, error) {
	values, encoding, present, err := d.open(c, page, rows)
	if err == nil && present == rows {
		if len(d.allKnown) < rows {
			d.allKnown = slices.Repeat([]bool{true}, rows)
		}
		v.Bits, v.Texts = slices.Grow(v.Bits[:0], rows)[:rows], v.Texts[:0]
		return metric.Vector{Bits: v.Bits, Known: d.allKnown[:rows:rows]}, decodeNumbers(v.Bits, values, encoding)
	}
	v.Reset(rows)
	if err != nil || present == 0 {
		return *v, err
	}
	// The values are decoded at the end, and moved forward between the nulls.
	packed := v.Bits[rows-present:]
	if err := decodeNumbers(packed, values, encoding); err != nil {
		return *v, err
	}
	at := 0
	for _, level := range d.levels {
		if level.value == 1 {
			packed = packed[copy(v.Bits[at:at+level.count], packed):]
			fill(v.Known[at:at+level.count], true)
		}
		at += level.count
	}
	return *v, nil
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

// expand returns the text of each wanted row, in the memory of into.
func expand(into []string, texts []textRun, w *wanted) []string {
	into = slices.Grow(into[:0], w.count)[:w.count]
	rest, endOfRun := into, texts[0].count
	for _, s := range w.stretches {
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
