package parquetfile

import (
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"strobe/metric"
	"strobe/store/internal/merge"
)

const (
	fewestRows, mostRows = 64, 8192
	groupRows            = 1 << 20
	// A long series ends a block every longSeries rows, and at its own end. A block with the end of one
	// series and the start of the next would span the whole day, and no query by time could skip it.
	longSeries = 4096
)

// blockRows returns the most rows that a page has, unless mayGoOn finds them small.
// A reader holds one block of each file that it merges.
func (i Info) blockRows(metrics int) int {
	values := 256 << 10
	if i.Window > 0 {
		values *= 4 // a roll-up has several columns for each metric, and few are read at once
	} else if i.Level == 0 {
		values /= 4 // many are merged at once
	}
	return max(fewestRows, min(values/(keyColumns+metrics), mostRows))
}

// BlockBytes returns about the most memory that it takes to read all columns of a file that has so many metrics.
func (i Info) BlockBytes(metrics int) int64 {
	return 9 * int64(i.blockRows(metrics)*(keyColumns+metrics))
}

// groupBytes returns the size at which a row group ends. Until then it is in memory, and one merge writes
// a file of level 1 together with all its roll-ups.
func (i Info) groupBytes() int {
	switch {
	case i.Level == 0, i.Level == 1 && i.Window > 0:
		return 4 << 20
	case i.Level == 1:
		return 8 << 20
	}
	return 16 << 20
}

// writer encodes the rows of one file, or of one part of it, into row groups.
type writer struct {
	*output
	part int
	// groups are those being filled: the usual one, and that of a roll-up's summaryInstance.
	groups [2]*group
}

type group struct {
	chunks []chunk
	// rows counts those in finished pages, and pending the rest.
	rows, pending  int
	starts         []int
	node, instance string
	seriesRows     int
	// filling holds the pages that are being filled, and pages the finished ones.
	filling, pages arena
	// from and to enclose the times of all its rows so far.
	from, to metric.Time
	// keys and known are for the values of a key column.
	keys  []uint64
	known []bool
}

func (w *writer) groupOf(instance string) *group {
	which := 0
	if w.isRollUp && instance == summaryInstance {
		which = 1
	}
	if w.groups[which] == nil {
		w.groups[which] = &group{from: metric.MaxTime}
		// The padding keeps the columns' latest values from competing for the same few sets of the cache.
		blocks := make([]struct {
			values [blockDeltas]uint64
			_      [8]uint64
		}, len(w.columns))
		w.groups[which].chunks = make([]chunk, 0, len(w.columns))
		for i, m := range w.columns {
			c := chunk{typ: m.Type, optional: isOptional(i), isCounter: m.Kind == metric.Counter}
			c.numbers.block, c.numbers.arena, c.numbers.method = &blocks[i].values, &w.groups[which].filling, firstMethod(m.Type, w.codec)
			if m.Type == metric.Text && i != nodeColumn {
				c.index = map[string]int{}
			}
			if i <= jobColumn {
				c.bounds = &format.ColumnIndex{}
			}
			w.groups[which].chunks = append(w.groups[which].chunks, c)
		}
	}
	return w.groups[which]
}

// write adds rows, which must have the file's columns and come in its order.
func (w *writer) write(b merge.Batch) error {
	s, from := b.Rows, 0
	// The keys are added for each series, and the metrics for as many together as go into one page.
	var waiting metricRows
	for series := range b.Parts {
		g := w.groupOf(series.Instance)
		g.from, g.to = min(g.from, s.Times[from]), max(g.to, s.Times[series.End-1])
		begins := g.node != series.Node || g.instance != series.Instance
		if begins {
			if g.seriesRows > longSeries && g.pending > 0 {
				waiting.add(s)
				if err := w.breakPages(g); err != nil {
					return err
				}
			}
			g.node, g.instance, g.seriesRows = series.Node, series.Instance, 0
			g.starts = append(g.starts, g.pending)
		}
		for from < series.End {
			to := from + min(series.End-from, w.blockRows-g.pending%w.blockRows, longSeries-g.seriesRows%longSeries)
			g.addKeys(s, from, to, begins)
			if waiting.group != g {
				waiting.add(s)
				waiting = metricRows{group: g, from: from, begins: begins}
			}
			waiting.to = to
			g.seriesRows += to - from
			atBoundary := g.pending%w.blockRows == 0
			if atBoundary {
				waiting.add(s)
			}
			if atBoundary && !w.mayGoOn(g) || g.seriesRows%longSeries == 0 {
				waiting.add(s)
				if err := w.breakPages(g); err != nil {
					return err
				}
			}
			from, begins = to, false
		}
	}
	waiting.add(s)
	return nil
}

// metricRows are rows of which a group has only the keys so far. begins says that the first begins a series.
type metricRows struct {
	group    *group
	from, to int
	begins   bool
}

func (r *metricRows) add(s *metric.Series) {
	if r.group != nil {
		r.group.addMetrics(s, r.from, r.to, r.begins)
		r.group = nil
	}
}

// mayGoOn reports whether a block should take blockRows more. Short pages compress badly and slowly,
// and a wide set's values mostly stand still, so they take far less room than blockRows allows for.
func (w *writer) mayGoOn(g *group) bool {
	// A trial costs less on a short page.
	if g.pending+w.blockRows > longSeries || w.triesMethods && g.chunks[timeColumn].untilTrial == 0 {
		return false
	}
	held := 0
	for i := range g.chunks {
		held += g.chunks[i].readerBytes()
	}
	const bytesPerValue = 3
	return held/g.pending*(g.pending+w.blockRows) <= bytesPerValue*w.blockRows*len(g.chunks)
}

func (w *writer) breakPages(g *group) error {
	if bytes := w.endBlock(g); bytes >= w.groupBytes || g.rows >= groupRows {
		return w.endGroup(g)
	}
	return nil
}

func (g *group) addKeys(s *metric.Series, from, to int, begins bool) {
	n := to - from
	times := &g.chunks[timeColumn]
	g.keys, g.known = slices.Grow(g.keys[:0], n), slices.Grow(g.known[:0], n)
	keys, known := g.keys[:n], g.known[:n]
	if g.pending == 0 {
		times.least, times.greatest = metric.MaxTime, 0
	}
	for row, t := range s.Times[from:to] {
		keys[row] = uint64(t)
	}
	times.numbers.add(keys, begins)
	times.least, times.greatest, g.pending = min(times.least, s.Times[from]), max(times.greatest, s.Times[to-1]), g.pending+n
	g.chunks[nodeColumn].addText(g.node, n)
	g.chunks[instanceColumn].addText(g.instance, n)
	for start, end := from, from; start < to; start = end {
		for end < to && s.Jobs[end] == s.Jobs[start] {
			end++
		}
		g.chunks[jobColumn].addText(s.Jobs[start], end-start)
	}
	for row, offset := range s.Offsets[from:to] {
		keys[row], known[row] = uint64(offset), offset != metric.NoOffset
	}
	g.chunks[offsetColumn].addNumbers(keys, known, begins)
}

func (g *group) addMetrics(s *metric.Series, from, to int, begins bool) {
	// Most columns have no null, and share their flags, which need looking through only once.
	var allKnown *bool
	for i := range s.Columns {
		c, v := &g.chunks[keyColumns+i], &s.Columns[i]
		known := v.Known[from:to]
		switch {
		case c.typ == metric.Text:
			c.addTexts(v, from, to)
		case &known[0] == allKnown || known[0] && leadingRun(known) == len(known):
			allKnown = &known[0]
			c.addKnown(v.Bits[from:to], begins)
		default:
			c.addNumbers(v.Bits[from:to], known, begins)
		}
	}
}

// endBlock returns about how much memory the group holds.
func (w *writer) endBlock(g *group) (bytes int) {
	b := block{firstRow: g.rows, rows: g.pending, starts: g.starts, codec: w.codec, triesMethods: w.triesMethods}
	s := spareScratch.Get().(*scratch)
	defer spareScratch.Put(s)
	s.recent.forget()
	for i := range g.chunks {
		c := &g.chunks[i]
		c.endPage(s, &b, &g.pages)
		bytes += c.size
		if c.typ == metric.Text {
			bytes += int(c.plainBytes)
		}
	}
	g.filling.release()
	g.rows, g.pending, g.starts = g.rows+g.pending, 0, g.starts[:0]
	return bytes
}

func (w *writer) endGroup(g *group) error {
	defer w.lock()()
	w.info.From, w.info.To = min(w.info.From, g.from), max(w.info.To, g.to)
	row := writtenGroup{part: w.part, extent: extent{offset: w.size}, rows: int64(g.rows), chunks: make([]writtenChunk, 0, len(g.chunks))}
	const usualMetadata = 64
	row.metadata = make([]byte, 0, usualMetadata*len(g.chunks))
	for i, m := range w.columns {
		if err := w.endChunk(&g.chunks[i], m.Name, &row); err != nil {
			return err
		}
	}
	row.length = w.size - row.offset
	w.written = append(w.written, row)
	g.rows = 0
	g.pages.release()
	return w.out.Flush()
}

func (w *writer) endChunk(c *chunk, name string, row *writtenGroup) error {
	defer c.reset()
	dictionary := c.dictionary(w.codec)
	info := chunkInfo{bounds: c.statistics(), codec: w.codec, values: row.rows, size: int64(len(dictionary) + c.size)}
	for _, digit := range c.encodings {
		info.encodings |= 1 << (digit - '0')
	}
	if c.typ != metric.Text && bits.OnesCount32(info.encodings) > 1 {
		info.pageEncodings = c.encodings
	}
	info.encodings |= 1 << format.RLE
	if len(dictionary) > 0 {
		info.dictionaryAt = w.size
		info.encodings |= 1 << format.Plain
		w.put(dictionary)
	}
	info.pagesAt = w.size
	for _, page := range c.pages {
		w.put(page)
	}
	// Of a single page, the footer says all that an index would.
	w.indexed = w.indexed || len(c.locations) > 1
	if w.indexed {
		before := len(row.offsetIndexes)
		row.offsetIndexes = appendOffsetIndex(row.offsetIndexes, c.locations, info.pagesAt)
		info.offsetIndex = extent{int64(before), int64(len(row.offsetIndexes) - before)}
		info.checksums = []byte(checksum(row.offsetIndexes[before:]))
	}
	if w.indexed && c.bounds != nil {
		index, err := thrift.Marshal(&thrift.CompactProtocol{}, c.bounds)
		if err != nil {
			return err
		}
		info.columnIndex = extent{int64(len(row.columnIndexes)), int64(len(index))}
		row.columnIndexes, info.checksums = append(row.columnIndexes, index...), append(info.checksums, checksum(index)...)
	}
	before := len(row.metadata)
	row.metadata = c.appendMetadata(row.metadata, name, &info)
	row.chunks = append(row.chunks, writtenChunk{len(row.metadata) - before, info.offsetIndex, info.columnIndex})
	row.plainBytes += c.plainBytes
	return nil
}

// finishGroup writes out whatever rows a group holds.
func (w *writer) finishGroup(g *group) error {
	if g == nil || g.pending+g.rows == 0 {
		return nil
	}
	if g.pending > 0 {
		w.endBlock(g)
	}
	return w.endGroup(g)
}

// finish writes out all rows.
func (w *writer) finish() error {
	for _, g := range w.groups {
		if err := w.finishGroup(g); err != nil {
			return err
		}
	}
	return nil
}
