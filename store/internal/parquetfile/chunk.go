package parquetfile

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"github.com/parquet-go/parquet-go/format"

	"strobe/metric"
)

// chunk builds one column of a row group.
type chunk struct {
	// The page being filled: levels has runs of 1 for a value and of 0 for a null, encoded, and
	// the values are in numbers or indexes. Levels leaves out the last run, which
	// is still growing. What each row touches comes first, to share cache lines.
	typ                 metric.Type
	optional, isCounter bool
	last                run
	numbers             numbers
	levels              []byte
	pageNulls           int
	indexes             runs
	// least and greatest bound the page's times.
	least, greatest metric.Time

	words []string
	// index is nil for the nodes, which come in order and so never recur.
	index map[string]int

	// untilTrial counts the pages that are yet to be encoded by the method that won the last trial.
	untilTrial int

	pages     [][]byte
	size      int
	locations []location
	// bounds is kept for the columns that queries skip by.
	bounds *format.ColumnIndex
	// encodings has each page's, as a digit.
	encodings  []byte
	nulls      int64
	plainBytes int64
}

// scratch is the buffers that a block's columns share.
type scratch struct {
	plain, compressed, page []byte
	recent                  recentPages
	trial                   *numbers
	values                  []uint64
}

// spareScratch saves each file from growing a dozen buffers to the size of a page.
var spareScratch = sync.Pool{New: func() any { return new(scratch) }}

// block is what the pages of some rows have in common.
type block struct {
	firstRow, rows int
	// starts are the rows at which a series begins.
	starts       []int
	codec        format.CompressionCodec
	triesMethods bool
}

func (c *chunk) addLevel(level, count int) {
	if c.last.value != level {
		c.endRun()
		c.last.value = level
	}
	c.last.count += count
}

func (c *chunk) endRun() {
	if c.last.count > 0 {
		c.levels = c.last.encode(c.levels, 1)
		c.pageNulls += (1 - c.last.value) * c.last.count
		c.last.count = 0
	}
}

// addKnown takes values of one series. begins says that they are its first.
func (c *chunk) addKnown(values []uint64, begins bool) {
	c.addLevel(1, len(values))
	if len(values) == 1 && c.numbers.takesOne() {
		c.numbers.addOne(values[0], begins)
	} else {
		c.numbers.add(values, begins)
	}
}

// addNumbers is addKnown for values of which some are null.
func (c *chunk) addNumbers(values []uint64, known []bool, begins bool) {
	for len(known) > 0 {
		n := leadingRun(known)
		if known[0] {
			c.addKnown(values[:n], begins)
			begins = false
		} else {
			c.addLevel(0, n)
		}
		values, known = values[n:], known[n:]
	}
}

// leadingRun counts the flags that equal the first.
func leadingRun(flags []bool) int {
	if len(flags) == 1 {
		return 1
	}
	raw := unsafe.Slice((*byte)(unsafe.Pointer(&flags[0])), len(flags))
	if n := bytes.IndexByte(raw, raw[0]^1); n >= 0 {
		return n
	}
	return len(flags)
}

func (c *chunk) addTexts(v *metric.Vector, from, to int) {
	for row := from; row < to; row++ {
		if v.Known[row] {
			c.addText(v.Texts[row], 1)
		} else {
			c.addText("", 1)
		}
	}
}

// addText adds a text n times. An empty one is null.
func (c *chunk) addText(text string, n int) {
	if text == "" {
		c.addLevel(0, n)
		return
	}
	c.addLevel(1, n)
	if last := len(c.indexes) - 1; last >= 0 && c.words[c.indexes[last].value] == text {
		c.indexes[last].count += n
		return
	}
	c.indexes.add(c.wordOf(text), n)
}

// wordOf returns a text's index in the dictionary, to which it adds a new one.
func (c *chunk) wordOf(text string) int {
	next := len(c.words)
	if next > 0 && c.words[next-1] == text {
		return next - 1
	}
	if at, known := c.index[text]; known {
		return at
	}
	if c.index != nil {
		c.index[text] = next
	}
	c.words, c.plainBytes = append(c.words, text), c.plainBytes+int64(len(text))
	return next
}

// readerBytes returns about how much memory a cursor would take for the page being filled.
// It keeps numbers encoded, but not the runs of levels or of texts.
func (c *chunk) readerBytes() int {
	const encodedLevel, decodedRun = 2, 24
	return c.numbers.size + decodedRun*(len(c.levels)/encodedLevel+len(c.indexes))
}

func (c *chunk) endPage(s *scratch, b *block, into *arena) {
	c.endRun()
	rows, nulls := b.rows, c.pageNulls
	s.plain = s.plain[:0]
	if c.optional {
		s.plain = append(binary.LittleEndian.AppendUint32(s.plain, uint32(len(c.levels))), c.levels...)
	}
	header := pageHeader{kind: format.DataPage, values: rows, encoding: format.Plain}
	var compressed []byte
	if nulls < rows && c.typ != metric.Text {
		page := c.compressNumbers(s, b)
		compressed, header.plainSize, header.encoding = page.compressed, page.plainSize, page.method.encoding()
	} else {
		if nulls < rows {
			width := bits.Len(uint(len(c.words)))
			s.plain, header.encoding = c.indexes.encode(append(s.plain, byte(width)), width), format.RLEDictionary
		}
		s.compressed = compress(s.compressed, s.plain, b.codec)
		compressed, header.plainSize = s.compressed, len(s.plain)
	}
	s.page = appendPage(s.page[:0], header, compressed)
	c.locations = append(c.locations, location{extent{int64(c.size), int64(len(s.page))}, int64(b.firstRow)})
	c.pages, c.size = append(c.pages, into.keep(s.page)), c.size+len(s.page)
	c.nulls, c.plainBytes = c.nulls+int64(nulls), c.plainBytes+int64(len(s.page)-len(compressed)+header.plainSize)
	c.encodings = append(c.encodings, '0'+byte(header.encoding))
	if c.bounds != nil {
		c.addBounds(nulls, rows)
	}
	c.levels, c.pageNulls, c.indexes = c.levels[:0], 0, c.indexes[:0]
}

func (c *chunk) addBounds(nulls, rows int) {
	least, greatest := []byte{}, []byte{}
	switch {
	case nulls == rows:
	case c.typ == metric.Text:
		first, last := c.words[c.indexes[0].value], ""
		for _, r := range c.indexes {
			first, last = min(first, c.words[r.value]), max(last, c.words[r.value])
		}
		least, greatest = []byte(first), []byte(last)
	default: // times, which are not negative
		least = binary.LittleEndian.AppendUint64(nil, uint64(c.least))
		greatest = binary.LittleEndian.AppendUint64(nil, uint64(c.greatest))
	}
	b := c.bounds
	b.NullPages, b.NullCounts = append(b.NullPages, nulls == rows), append(b.NullCounts, int64(nulls))
	b.MinValues, b.MaxValues = append(b.MinValues, least), append(b.MaxValues, greatest)
}

// dictionary returns the page that comes before the others, if there is one.
func (c *chunk) dictionary(codec format.CompressionCodec) []byte {
	if len(c.words) == 0 {
		return nil
	}
	s := spareScratch.Get().(*scratch)
	defer spareScratch.Put(s)
	s.plain = s.plain[:0]
	for _, word := range c.words {
		s.plain = append(binary.LittleEndian.AppendUint32(s.plain, uint32(len(word))), word...)
	}
	s.compressed = compress(s.compressed, s.plain, codec)
	page := appendPage(nil, pageHeader{kind: format.DictionaryPage, plainSize: len(s.plain), values: len(c.words), encoding: format.Plain}, s.compressed)
	c.plainBytes += int64(len(page) - len(s.compressed) + 4*len(c.words))
	return page
}

func (c *chunk) statistics() bounds {
	stats := bounds{nulls: c.nulls}
	switch {
	case c.bounds == nil:
	case len(c.words) > 0:
		stats.least, stats.greatest = []byte(slices.Min(c.words)), []byte(slices.Max(c.words))
	case c.typ != metric.Text:
		byTime := func(a, b []byte) int { return int(min(1, max(-1, timeOf(a)-timeOf(b)))) }
		stats.least, stats.greatest = slices.MinFunc(c.bounds.MinValues, byTime), slices.MaxFunc(c.bounds.MaxValues, byTime)
	}
	return stats
}

func timeOf(statistic []byte) metric.Time { return metric.Time(binary.LittleEndian.Uint64(statistic)) }

// reset readies c for the next row group.
func (c *chunk) reset() {
	c.pages, c.size, c.locations, c.encodings, c.nulls, c.plainBytes = c.pages[:0], 0, c.locations[:0], c.encodings[:0], 0, 0
	c.words = c.words[:0]
	clear(c.index)
	if c.bounds != nil {
		c.bounds = &format.ColumnIndex{}
	}
}
