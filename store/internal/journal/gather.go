package journal

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"weak"
)

const (
	// The file is read a window at a time, so that its bytes are still in the cache when they are used.
	windowBytes = 256 << 10
	// readCost is the number of bytes that take as long to copy as one more system call does.
	readCost = 4 << 10
)

// placed is an extent, and the index of the list that it is from.
type placed struct{ offset, size, list uint32 }

// extentReader reads the extents of many lists in one pass over a file. It keeps its memory between calls.
type extentReader struct {
	placed []placed
	buffer []byte
	sums   []uint32
}

// read gives visit each extent of each list, a list's in order. The bytes are good during that call, and must not
// be trusted until read has returned nil.
func (r *extentReader) read(file *File, lists []extents, visit func(e placed, items []byte)) error {
	r.sums = slices.Grow(r.sums[:0], len(lists))[:len(lists)]
	clear(r.sums)
	take := func(e placed, items []byte) {
		r.sums[e.list] = crc32.Update(r.sums[e.list], castagnoli, items)
		visit(e, items)
	}
	start := 0
	for _, end := range r.sortByWindow(lists) {
		if err := r.readWindow(file, r.placed[start:end], take); err != nil {
			return err
		}
		start = end
	}
	for i := range lists {
		if r.sums[i] != lists[i].sum {
			file.suspect.Store(true)
			return file.Damaged("a record before byte %d is damaged", lists[i].end)
		}
	}
	return nil
}

// sortByWindow fills r.placed by a counting sort, which is stable, and returns where each window's extents end in it.
func (r *extentReader) sortByWindow(lists []extents) (ends []int) {
	for i := range lists {
		for offset := range lists[i].each {
			window := int(offset / windowBytes)
			if window >= len(ends) {
				ends = append(ends, make([]int, window+1-len(ends))...)
			}
			ends[window]++
		}
	}
	total := 0
	for window, count := range ends {
		ends[window], total = total, total+count
	}
	r.placed = slices.Grow(r.placed[:0], total)[:total]
	for i := range lists {
		for offset, size := range lists[i].each {
			next := &ends[offset/windowBytes]
			r.placed[*next] = placed{offset, size, uint32(i)}
			*next++
		}
	}
	return ends
}

// readWindow reads some extents at once, unless they are so few that a call for each is cheaper.
func (r *extentReader) readWindow(file *File, all []placed, visit func(placed, []byte)) error {
	if len(all) == 0 {
		return nil
	}
	from, to, apart := all[0].offset, uint32(0), 0
	for _, e := range all {
		from, to, apart = min(from, e.offset), max(to, e.offset+e.size), apart+int(e.size)+readCost
	}
	if int(to-from) > apart {
		for i := range all {
			if err := r.readWindow(file, all[i:i+1], visit); err != nil {
				return err
			}
		}
		return nil
	}
	r.buffer = slices.Grow(r.buffer[:0], int(to-from))[:to-from]
	n, err := file.ReadAt(r.buffer, int64(from))
	switch {
	case n < len(r.buffer) && errors.Is(err, io.EOF):
		file.suspect.Store(true)
		return file.Damaged("the file is cut short")
	case n < len(r.buffer):
		return err
	}
	for _, e := range all {
		visit(e, r.buffer[e.offset-from:][:e.size])
	}
	return nil
}

// gatherer fetches the tables of streams from their segment's file. It keeps its memory between calls.
type gatherer struct {
	reader extentReader
	lists  []extents
	memory []byte
	// tables has those of each stream, each after its length.
	tables [][]byte
}

// A root scans many times a second, and would make megabytes of garbage for each scan. Few scans are large. Those share one
// spare gatherer until the next collection, since in the pool every gatherer would sooner or later grow to their size.
var (
	smallGatherers = sync.Pool{New: func() any { return new(gatherer) }}
	largeGatherer  atomic.Pointer[weak.Pointer[gatherer]]
)

// borrowGatherer returns one that suits some streams.
func borrowGatherer(streams []*Stream) (g *gatherer, release func()) {
	const mostSmall = 1 << 20
	size := 0
	for _, stream := range streams {
		size += stream.Size()
	}
	if size <= mostSmall {
		g = smallGatherers.Get().(*gatherer)
		return g, func() { smallGatherers.Put(g) }
	}
	if spare := largeGatherer.Swap(nil); spare != nil {
		g = spare.Value()
	}
	if g == nil {
		g = new(gatherer)
	}
	return g, func() { largeGatherer.Store(new(weak.Make(g))) }
}

// GatherBytes returns how many bytes of tables a source holds at once, unless one node has more. Each time
// that it has used those up may cost it a pass over the file, so a larger segment is allowed more.
func (s *Segment) GatherBytes() int { return max(8<<20, int(s.Size/8)) }

// gather takes streams of one segment, sorted by node. It returns the tables of the first ones, for as many
// nodes as there is room for, and at least one.
func (g *gatherer) gather(streams []*Stream) ([][]byte, error) {
	segment := streams[0].segment
	count, size := 0, 0
	for count < len(streams) {
		end, more := count+ofFirstNode(streams[count:]), 0
		for _, stream := range streams[count:end] {
			more += stream.Size()
		}
		if count > 0 && size+more > segment.GatherBytes() {
			break
		}
		count, size = end, size+more
	}
	streams = streams[:count]
	g.memory = slices.Grow(g.memory[:0], size)
	g.lists, g.tables = slices.Grow(g.lists[:0], count), slices.Grow(g.tables[:0], count)
	ids, free := make([]int32, count), g.memory[:size]
	segment.index.mu.Lock()
	for i, stream := range streams {
		g.lists, g.tables = append(g.lists, segment.index.nodes[stream.entry.node].tables), append(g.tables, free[:0:stream.Size()])
		ids[i], free = stream.id, free[stream.Size():]
	}
	segment.index.mu.Unlock()
	return g.tables, g.reader.read(segment.file, g.lists, func(e placed, items []byte) {
		// Those that came after the snapshot are read only for the checksum.
		if int64(e.offset) < segment.Size {
			g.tables[e.list] = appendTablesOf(g.tables[e.list], items, uint64(ids[e.list]))
		}
	})
}

// appendTablesOf appends the tables of one stream from among table items. It stops at bytes that make no sense.
func appendTablesOf(tables, items []byte, stream uint64) []byte {
	for len(items) > 0 {
		id, n := binary.Uvarint(items[1:])
		if n <= 0 {
			break
		}
		items = items[1+n:]
		size, n := binary.Uvarint(items)
		if n <= 0 || size > uint64(len(items)-n) {
			break
		}
		if id == stream {
			tables = append(tables, items[:n+int(size)]...)
		}
		items = items[n+int(size):]
	}
	return tables
}
