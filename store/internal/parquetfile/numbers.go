package parquetfile

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"strobe/metric"
	"strobe/store/internal/merge"
)

// method is a way to lay out a page of numbers. Which compresses best depends
// on the metric, so a column tries them from time to time.
type method uint8

const (
	// wholeBytes is DELTA_BINARY_PACKED with widths of whole bytes, in which
	// zstd finds repeats and skewed frequencies.
	wholeBytes method = iota
	// fewestBits is the same encoding as usually written, and suits noise.
	fewestBits
	// plain suits values that recur.
	plain
	// byteStreams suits floats that change slowly.
	byteStreams
)

func methodsFor(typ metric.Type) []method {
	if typ == metric.Float {
		return []method{plain, byteStreams}
	}
	return []method{wholeBytes, fewestBits, plain}
}

// firstMethod returns the one that is used until there has been a trial. With Snappy there is none.
func firstMethod(typ metric.Type, codec format.CompressionCodec) method {
	if typ != metric.Float && codec == format.Snappy {
		return fewestBits // Snappy does nothing for skewed frequencies
	}
	return methodsFor(typ)[0]
}

func (m method) encoding() format.Encoding {
	return [...]format.Encoding{format.DeltaBinaryPacked, format.DeltaBinaryPacked, format.Plain, format.ByteStreamSplit}[m]
}

func (m method) takesDeltas() bool { return m == wholeBytes || m == fewestBits }

// numbers encodes a page's values as they come, a block at a time. Held as they
// are, those of all columns would not stay in the cache.
type numbers struct {
	// block[:waiting] are the latest values, or their deltas, of which starts marks those that begin a series.
	// Most metrics stand still, so the block is all zeros until something is
	// written to it, which sets written. moved is set unless that was only the jumps between constant series.
	block          *[blockDeltas]uint64
	waiting        int
	starts         bitmap
	written, moved bool
	method         method
	count          int
	// previous is the last value, and body has the blocks before this one, in the memory of arena. Without
	// deltas, a block of equal values has only the first.
	first, previous uint64
	body            [][]byte
	arena           *arena
	// size is that of the body in the page.
	size int
}

// newNumbers returns an encoder with memory of its own.
func newNumbers() *numbers { return &numbers{block: new([blockDeltas]uint64), arena: &arena{}} }

// add takes values of one series. begins says that they are its first.
func (n *numbers) add(values []uint64, begins bool) {
	if n.count == 0 && n.method.takesDeltas() {
		n.first, n.previous, n.count, values = values[0], values[0], 1, values[1:]
		begins = false
	}
	n.count += len(values)
	for len(values) > 0 {
		if n.waiting == blockDeltas {
			n.keepBlock()
		}
		if begins {
			n.starts.set(n.waiting)
		}
		taken := values[:min(len(values), blockDeltas-n.waiting)]
		if n.method.takesDeltas() {
			n.putDeltas(taken, begins)
		} else {
			copy(n.block[n.waiting:], taken)
			n.written = true
		}
		n.waiting, values, begins = n.waiting+len(taken), values[len(taken):], false
	}
}

// takesOne reports whether addOne may be called.
func (n *numbers) takesOne() bool { return n.count > 0 && n.waiting < blockDeltas }

// addOne is add for a single value, which is common in roll-ups.
func (n *numbers) addOne(value uint64, begins bool) {
	if begins {
		n.starts.set(n.waiting)
	}
	if n.method.takesDeltas() {
		value, n.previous = value-n.previous, value
	}
	if value != 0 {
		n.block[n.waiting], n.written, n.moved = value, true, true
	}
	n.waiting, n.count = n.waiting+1, n.count+1
}

func (n *numbers) putDeltas(values []uint64, begins bool) {
	previous := n.previous
	n.previous = values[len(values)-1]
	if merge.IsConstant(values) {
		if values[0] != previous {
			n.block[n.waiting], n.written = values[0]-previous, true
			n.moved = n.moved || !begins || len(values) == 1
		}
		return
	}
	deltas := n.block[n.waiting:][:len(values)]
	for i, v := range values {
		deltas[i], previous = v-previous, v
	}
	n.written, n.moved = true, true
}

// keepBlock moves a full block to the body.
func (n *numbers) keepBlock() {
	kept := n.arena.room(blockRoom)
	if !n.method.takesDeltas() && merge.IsConstant(n.block[:]) {
		kept = binary.LittleEndian.AppendUint64(kept, n.block[0])
		n.emptyBlock()
		n.size += 8 * blockDeltas
	} else {
		kept = n.appendBlock(kept)
		n.size += len(kept)
	}
	n.body = append(n.body, n.arena.take(kept))
}

// appendBlock appends the values that are waiting, and empties the block.
func (n *numbers) appendBlock(dst []byte) []byte {
	switch {
	case n.waiting == 0:
	case !n.method.takesDeltas():
		at := len(dst)
		dst = slices.Grow(dst, 8*n.waiting)[:at+8*n.waiting]
		for i, v := range n.block[:n.waiting] {
			binary.LittleEndian.PutUint64(dst[at+8*i:][:8], v)
		}
	case !n.written:
		dst = append(dst, stillBlock...)
	case !n.moved:
		dst = appendDeltas(dst, n.block, n.waiting, 0, n.method == wholeBytes)
	default:
		dst = appendDeltas(dst, n.block, n.waiting, leastStep(n.block[:n.waiting], n.starts), n.method == wholeBytes)
	}
	n.emptyBlock()
	return dst
}

func (n *numbers) emptyBlock() {
	if n.written {
		clear(n.block[:(n.waiting+miniDeltas-1)/miniDeltas*miniDeltas])
	}
	n.waiting, n.starts, n.written, n.moved = 0, bitmap{}, false, false
}

// appendAll appends the body and the block.
func (n *numbers) appendAll(dst []byte) []byte {
	dst = slices.Grow(dst, n.size)
	for _, block := range n.body {
		start := len(dst)
		dst = append(dst, block...)
		for !n.method.takesDeltas() && len(dst)-start < 8*blockDeltas {
			dst = append(dst, dst[start:]...)
		}
	}
	return n.appendBlock(dst)
}

// finish appends the page's values, and begins the next page.
func (n *numbers) finish(dst []byte) []byte {
	switch n.method {
	case wholeBytes, fewestBits:
		dst = n.appendAll(appendDeltaHeader(dst, n.count, n.first))
	case plain:
		dst = n.appendAll(dst)
	case byteStreams:
		// The values are put after the room for their streams.
		at, size := len(dst), 8*n.count
		dst = n.appendAll(slices.Grow(dst, 2*size)[:at+size])
		splitStreams(dst[at:at+size], dst[at+size:])
		dst = dst[:at+size]
	}
	clear(n.body)
	n.count, n.size, n.body = 0, 0, n.body[:0]
	return dst
}

func splitStreams(dst, values []byte) {
	n := len(dst) / 8
	a, b, c, d := dst[:n], dst[n:][:n], dst[2*n:][:n], dst[3*n:][:n]
	e, f, g, h := dst[4*n:][:n], dst[5*n:][:n], dst[6*n:][:n], dst[7*n:][:n]
	for i := range a {
		v := binary.LittleEndian.Uint64(values[8*i:])
		a[i], b[i], c[i], d[i] = byte(v), byte(v>>8), byte(v>>16), byte(v>>24)
		e[i], f[i], g[i], h[i] = byte(v>>32), byte(v>>40), byte(v>>48), byte(v>>56)
	}
}

// encode appends a whole page. Starts are the positions at which a series begins, in order.
func (n *numbers) encode(dst []byte, m method, values []uint64, starts []int) []byte {
	n.method = m
	defer n.arena.release()
	for from, to := 0, 0; from < len(values); from = to {
		for len(starts) > 0 && starts[0] <= from {
			starts = starts[1:]
		}
		to = len(values)
		if len(starts) > 0 {
			to = min(to, starts[0])
		}
		if to == from+1 && n.takesOne() {
			n.addOne(values[from], true)
		} else {
			n.add(values[from:to], true)
		}
	}
	return n.finish(dst)
}
