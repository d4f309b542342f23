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

// trialEvery is how many pages use an encoding before all encodings are tried again.
const trialEvery = 64

// chunk builds one column of a row group.
type chunk struct {
	// The page being filled: levels has 1 for a value and 0 for a null, and
	// the values are in numbers or indexes. Levels leaves out the last run, which
	// is still growing. What each row touches comes first, to share cache lines.
	typ      metric.Type
	optional bool
	last     run
	numbers  numbers
	levels   runs
	indexes  runs
	// least and greatest bound the page's times.
	least, greatest metric.Time

	words []string
	index map[string]int

	// best is the method that won the last trial.
	best       method
	untilTrial int
	// dense is set if the last trial found little to gain from compression, and stored if this page goes without.
	dense, stored bool

	pages     [][]byte
	size      int
	locations []format.PageLocation
	// bounds is kept for the columns that queries skip by.
	bounds     *format.ColumnIndex
	encodings  []format.Encoding
	nulls      int64
	plainBytes int64
}

// scratch is the buffers that a file's columns share.
type scratch struct {
	plain, best, other []byte
	values             []uint64
}

// block is what the pages of some rows have in common.
type block struct {
	firstRow, rows int
	// starts are the rows at which a series begins.
	starts []int
	// temporary is set if the rows will soon be merged into another file. quick is set if they
	// are also slow to compress, because their series are short, so that it may be skipped.
	temporary, quick bool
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

// addNumbers takes values of one series. begins says that they are its first.
func (c *chunk) addNumbers(values []uint64, known []bool, begins bool) {
	// A fast path for a single value, which is common in roll-ups.
	if n := &c.numbers; len(known) == 1 && known[0] && c.last.value == 1 && n.count > 0 && n.waiting < blockDeltas-1 {
		if begins {
			n.starts.set(n.waiting)
		}
		n.block[n.waiting] = values[0]
		n.waiting, n.count, c.last.count = n.waiting+1, n.count+1, c.last.count+1
		return
	}
	for len(known) > 0 {
		n := leadingRun(known)
		if known[0] {
			c.addLevel(1, n)
			c.numbers.add(values[:n], begins)
			begins = false
		} else {
			c.addLevel(0, n)
		}
		values, known = values[n:], known[n:]
	}
}

// leadingRun counts the flags that equal the first.
func leadingRun(flags []bool) int {
	raw := unsafe.Slice((*byte)(unsafe.Pointer(&flags[0])), len(flags))
	if n := bytes.IndexByte(raw, raw[0]^1); n >= 0 {
		return n
	}
	return len(flags)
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

func (c *chunk) endPage(s *scratch, b *block, into *arena) {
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
	s.other = appendPage(s.other[:0], header, s.best)
	c.locations = append(c.locations, format.PageLocation{Offset: int64(c.size), CompressedPageSize: int32(len(s.other)), FirstRowIndex: int64(b.firstRow)})
	c.pages, c.size = append(c.pages, into.keep(s.other)), c.size+len(s.other)
	c.nulls, c.plainBytes = c.nulls+int64(nulls), c.plainBytes+int64(len(s.other)-len(s.best)+header.plainSize)
	if !slices.Contains(c.encodings, header.encoding) {
		c.encodings = append(c.encodings, header.encoding)
	}
	if c.bounds != nil {
		c.addBounds(nulls, rows)
	}
	c.levels, c.indexes = c.levels[:0], c.indexes[:0]
}

// compressNumbers leaves the page in s.best, after the levels that s.plain holds.
func (c *chunk) compressNumbers(s *scratch, b *block) (plainSize int, encoding format.Encoding) {
	used, count, levels := c.numbers.method, c.numbers.count, len(s.plain)
	s.plain = c.numbers.finish(s.plain)
	c.untilTrial--
	if c.untilTrial >= 0 && c.stored {
		s.best, plainSize = appendStored(s.best[:0], s.plain), len(s.plain)
	} else {
		s.best, plainSize = compress(s.best[:0], s.plain), len(s.plain)
		if c.untilTrial < 0 && !b.quick && !b.temporary {
			used, plainSize = c.tryOthers(s, b, used, levels, count)
			c.best = used
		}
		c.dense = 2*len(s.best) > count
	}
	if c.untilTrial < 0 {
		c.untilTrial = trialEvery
	}
	// The next block is taken to be like this one.
	c.numbers.method, c.stored = c.best, b.quick && c.dense && c.untilTrial > 0
	if c.stored && c.typ == metric.Float {
		c.numbers.method = plain
	} else if c.stored {
		c.numbers.method = fewestBits
	}
	return plainSize, used.encoding()
}

// tryOthers encodes a page again by each other method, and leaves the smallest in s.best.
func (c *chunk) tryOthers(s *scratch, b *block, used method, levels, count int) (best method, plainSize int) {
	best, plainSize = used, len(s.plain)
	starts, decoded := b.starts, false
	if count < b.rows {
		starts = nil // nulls have shifted them
	}
	for _, m := range methodsFor(c.typ) {
		if m == used || len(s.best) <= max(smallPage, count/64) { // no other method could then save much
			continue
		}
		if !decoded {
			s.values = slices.Grow(s.values[:0], count)[:count]
			decoded = decodeNumbers(s.values, s.plain[levels:], used.encoding()) == nil
			if !decoded {
				panic("parquetfile: a page that was just encoded does not decode")
			}
		}
		s.plain = c.numbers.encode(s.plain[:levels], m, s.values, starts)
		s.other = compress(s.other[:0], s.plain)
		if len(s.other) < len(s.best) {
			s.best, s.other, best, plainSize = s.other, s.best, m, len(s.plain)
		}
	}
	return best, plainSize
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
	c.pages, c.size, c.locations, c.encodings, c.nulls, c.plainBytes = c.pages[:0], 0, c.locations[:0], nil, 0, 0
	c.words = c.words[:0]
	clear(c.index)
	if c.bounds != nil {
		c.bounds = &format.ColumnIndex{}
	}
}

const slabBytes = 256 << 10

// slabs holds buffers and no state.
var slabs = sync.Pool{New: func() any { return new([slabBytes]byte) }}

// arena holds a row group's pages until they are written. A growing buffer for
// each column would leave the collector several times their size.
type arena struct {
	slabs []*[slabBytes]byte
	free  []byte
}

// keep returns a copy of data that is good until release.
func (a *arena) keep(data []byte) []byte {
	if len(data) > slabBytes {
		return slices.Clone(data)
	}
	if len(data) > len(a.free) {
		slab := slabs.Get().(*[slabBytes]byte)
		a.slabs, a.free = append(a.slabs, slab), slab[:]
	}
	kept := a.free[:copy(a.free, data)]
	a.free = a.free[len(data):]
	return slices.Clip(kept)
}

func (a *arena) release() {
	for _, slab := range a.slabs {
		slabs.Put(slab)
	}
	*a = arena{}
}
