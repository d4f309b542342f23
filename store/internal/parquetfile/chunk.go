package parquetfile

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"strobe/metric"
)

// trialEvery is how many pages follow the choice that one of them has made.
const trialEvery = 64

// chunk builds one column of a row group.
type chunk struct {
	typ      metric.Type
	optional bool

	// The page being filled: levels has 1 for a value and 0 for a null, and
	// the values are in numbers or indexes.
	numbers []uint64
	// levels leaves out the last run, which is still growing.
	last    run
	levels  runs
	indexes runs

	words []string
	index map[string]int

	method     method
	untilTrial int
	// dense is set if the last trial found little to gain from compression.
	dense bool

	pages     []byte
	locations []format.PageLocation
	// bounds is kept for the columns that queries skip by.
	bounds     *format.ColumnIndex
	encodings  []format.Encoding
	nulls      int64
	plainBytes int64
}

// scratch is the buffers that a file's columns share.
type scratch struct{ plain, best, other []byte }

// block is what the pages of some rows have in common.
type block struct {
	firstRow, rows int
	// starts are the rows at which a series begins.
	starts []int
	// passing is set if the rows will soon be written again, and hasty if they would
	// also compress slowly now, because their series are short.
	passing, hasty bool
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
		c.levels, c.last.count = append(c.levels, c.last), 0
	}
}

func (c *chunk) addNumbers(values []uint64, known []bool) {
	if free := cap(c.numbers) - len(c.numbers); free < len(values) {
		// The small steps of append would copy a page five times over.
		c.numbers = slices.Grow(c.numbers, max(len(values), 3*len(c.numbers)))
	}
	if len(known) == 1 && known[0] {
		c.addLevel(1, 1)
		c.numbers = append(c.numbers, values[0])
		return
	}
	for len(known) > 0 {
		n := slices.Index(known, !known[0])
		if n < 0 {
			n = len(known)
		}
		if known[0] {
			c.addLevel(1, n)
			c.numbers = append(c.numbers, values[:n]...)
		} else {
			c.addLevel(0, n)
		}
		values, known = values[n:], known[n:]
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
	at, known := c.index[text]
	if !known {
		if c.index == nil {
			c.index = map[string]int{}
		}
		at, c.index[text], c.words = len(c.words), len(c.words), append(c.words, text)
		c.plainBytes += int64(len(text))
	}
	c.indexes.add(at, n)
}

func (c *chunk) endPage(s *scratch, b *block) {
	c.endRun()
	rows := b.rows
	s.plain = s.plain[:0]
	nulls := 0
	if c.optional {
		s.plain = c.levels.encode(append(s.plain, 0, 0, 0, 0), 1)
		binary.LittleEndian.PutUint32(s.plain, uint32(len(s.plain)-4))
		for _, level := range c.levels {
			nulls += (1 - level.value) * level.count
		}
	}
	header := pageHeader{kind: format.DataPage, values: rows, encoding: format.Plain}
	switch {
	case nulls == rows:
		s.best, header.plainSize = compress(s.best[:0], s.plain), len(s.plain)
	case c.typ == metric.Text:
		width := bits.Len(uint(len(c.words)))
		s.plain = c.indexes.encode(append(s.plain, byte(width)), width)
		s.best, header.plainSize, header.encoding = compress(s.best[:0], s.plain), len(s.plain), format.RLEDictionary
	default:
		header.plainSize, header.encoding = c.compressNumbers(s, b)
	}
	at := len(c.pages)
	c.pages = appendPage(c.pages, header, s.best)
	c.locations = append(c.locations, format.PageLocation{Offset: int64(at), CompressedPageSize: int32(len(c.pages) - at), FirstRowIndex: int64(b.firstRow)})
	c.nulls, c.plainBytes = c.nulls+int64(nulls), c.plainBytes+int64(len(c.pages)-at-len(s.best)+header.plainSize)
	if !slices.Contains(c.encodings, header.encoding) {
		c.encodings = append(c.encodings, header.encoding)
	}
	if c.bounds != nil {
		c.addBounds(nulls, rows)
	}
	c.levels, c.numbers, c.indexes = c.levels[:0], c.numbers[:0], c.indexes[:0]
}

// compressNumbers leaves the page in s.best, after the levels that s.plain holds.
func (c *chunk) compressNumbers(s *scratch, b *block) (plainSize int, encoding format.Encoding) {
	methods, levels, starts := []method{c.method}, len(s.plain), b.starts
	if len(c.numbers) < b.rows {
		starts = nil // nulls have shifted them
	}
	if c.untilTrial--; c.untilTrial < 0 {
		if c.untilTrial = trialEvery; !b.hasty && !b.passing {
			methods = methodsFor(c.typ)
		}
	} else if b.hasty && c.dense {
		m := fewestBits
		if c.typ == metric.Float {
			m = plain
		}
		s.plain = m.encode(s.plain, c.numbers, nil)
		s.best = appendStored(s.best[:0], s.plain)
		return len(s.plain), m.encoding()
	}
	for i, m := range methods {
		s.plain = m.encode(s.plain[:levels], c.numbers, starts)
		if s.other = compress(s.other[:0], s.plain); i == 0 || len(s.other) < len(s.best) {
			s.best, s.other, c.method, plainSize = s.other, s.best, m, len(s.plain)
		}
		if len(s.best) <= max(smallPage, len(c.numbers)/64) {
			break // no other method could save much
		}
	}
	c.dense = 2*len(s.best) > len(c.numbers)
	return plainSize, c.method.encoding()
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
		least = binary.LittleEndian.AppendUint64(nil, slices.Min(c.numbers))
		greatest = binary.LittleEndian.AppendUint64(nil, slices.Max(c.numbers))
	}
	b := c.bounds
	b.NullPages, b.NullCounts = append(b.NullPages, nulls == rows), append(b.NullCounts, int64(nulls))
	b.MinValues, b.MaxValues = append(b.MinValues, least), append(b.MaxValues, greatest)
}

// dictionary returns the page that comes before the others, if there is one.
func (c *chunk) dictionary(s *scratch) []byte {
	if len(c.words) == 0 {
		return nil
	}
	s.plain = s.plain[:0]
	for _, word := range c.words {
		s.plain = append(binary.LittleEndian.AppendUint32(s.plain, uint32(len(word))), word...)
	}
	s.best = compress(s.best[:0], s.plain)
	page := appendPage(nil, pageHeader{kind: format.DictionaryPage, plainSize: len(s.plain), values: len(c.words), encoding: format.Plain}, s.best)
	c.plainBytes += int64(len(page) - len(s.best) + 4*len(c.words))
	return page
}

func (c *chunk) statistics() format.Statistics {
	stats := format.Statistics{NullCount: c.nulls}
	switch {
	case c.bounds == nil:
	case len(c.words) > 0:
		stats.MinValue, stats.MaxValue = []byte(slices.Min(c.words)), []byte(slices.Max(c.words))
	case c.typ != metric.Text:
		byTime := func(a, b []byte) int { return int(min(1, max(-1, timeOf(a)-timeOf(b)))) }
		stats.MinValue, stats.MaxValue = slices.MinFunc(c.bounds.MinValues, byTime), slices.MaxFunc(c.bounds.MaxValues, byTime)
	}
	return stats
}

func timeOf(statistic []byte) metric.Time { return metric.Time(binary.LittleEndian.Uint64(statistic)) }

// reset readies c for the next row group.
func (c *chunk) reset() {
	c.pages, c.locations, c.encodings, c.nulls, c.plainBytes = c.pages[:0], c.locations[:0], nil, 0, 0
	c.words = c.words[:0]
	if clear(c.index); c.bounds != nil {
		c.bounds = &format.ColumnIndex{}
	}
}
