package parquetfile

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/format"

	"strobe/metric"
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

func (m method) encoding() format.Encoding {
	return [...]format.Encoding{format.DeltaBinaryPacked, format.DeltaBinaryPacked, format.Plain, format.ByteStreamSplit}[m]
}

func (m method) takesDeltas() bool { return m == wholeBytes || m == fewestBits }

// numbers encodes a page's values as they come, a block at a time. Held as they
// are, those of all columns would not stay in the cache.
type numbers struct {
	// block[:waiting] are the latest values, of which starts marks those that begin a series.
	block   *[blockDeltas]uint64
	waiting int
	starts  bitmap
	count   int
	method  method
	// body has the values before the block, and previous is the last of them.
	body            []byte
	first, previous uint64
}

// add takes values of one series. begins says that they are its first.
func (n *numbers) add(values []uint64, begins bool) {
	if n.count == 0 && n.method.takesDeltas() {
		n.first, n.previous, n.count, values = values[0], values[0], 1, values[1:]
	} else if begins {
		n.starts.set(n.waiting)
	}
	for n.count += len(values); len(values) > 0; {
		taken := copy(n.block[n.waiting:], values)
		n.waiting, values = n.waiting+taken, values[taken:]
		if n.waiting == blockDeltas {
			n.endBlock()
		}
	}
}

func (n *numbers) endBlock() {
	if n.waiting == 0 {
		return
	}
	if last := n.block[n.waiting-1]; n.method.takesDeltas() {
		n.body, n.previous = appendDeltas(n.body, n.block, n.waiting, n.previous, n.starts, n.method == wholeBytes), last
	} else {
		n.body = slices.Grow(n.body, 8*n.waiting)
		for _, v := range n.block[:n.waiting] {
			n.body = binary.LittleEndian.AppendUint64(n.body, v)
		}
	}
	n.waiting, n.starts = 0, bitmap{}
}

// finish appends the page's values, and begins the next page.
func (n *numbers) finish(dst []byte) []byte {
	n.endBlock()
	switch n.method {
	case wholeBytes, fewestBits:
		dst = append(appendDeltaHeader(dst, n.count, n.first), n.body...)
	case plain:
		dst = append(dst, n.body...)
	case byteStreams:
		at := len(dst)
		dst = slices.Grow(dst, len(n.body))[:at+len(n.body)]
		for stream := range 8 {
			out := dst[at+stream*n.count:][:n.count]
			for i := range out {
				out[i] = n.body[8*i+stream]
			}
		}
	}
	n.count, n.body = 0, n.body[:0]
	return dst
}

// encode appends a whole page. Starts are the positions at which a series begins, in order.
func (n *numbers) encode(dst []byte, m method, values []uint64, starts []int) []byte {
	n.method = m
	for from, to := 0, 0; from < len(values); from = to {
		for len(starts) > 0 && starts[0] <= from {
			starts = starts[1:]
		}
		to = len(values)
		if len(starts) > 0 {
			to = min(to, starts[0])
		}
		n.add(values[from:to], true)
	}
	return n.finish(dst)
}

// decodeNumbers fills dst.
func decodeNumbers(dst []uint64, data []byte, encoding format.Encoding) error {
	n := len(dst)
	switch {
	case encoding == format.DeltaBinaryPacked:
		into := unsafe.Slice((*int64)(unsafe.Pointer(unsafe.SliceData(dst))), n)
		decoded, err := (&delta.BinaryPackedEncoding{}).DecodeInt64(into[:0], data)
		if err != nil || len(decoded) != n {
			return errPage
		}
		if n > 0 && &decoded[0] != &into[0] {
			copy(into, decoded)
		}
	case len(data) != 8*n:
		return errPage
	case encoding == format.Plain:
		for i := range dst {
			dst[i] = binary.LittleEndian.Uint64(data[8*i:])
		}
	case encoding == format.ByteStreamSplit:
		a, b, c, d := data[:n], data[n:][:n], data[2*n:][:n], data[3*n:][:n]
		e, f, g, h := data[4*n:][:n], data[5*n:][:n], data[6*n:][:n], data[7*n:][:n]
		for i := range dst {
			dst[i] = uint64(a[i]) | uint64(b[i])<<8 | uint64(c[i])<<16 | uint64(d[i])<<24 |
				uint64(e[i])<<32 | uint64(f[i])<<40 | uint64(g[i])<<48 | uint64(h[i])<<56
		}
	default:
		return errPage
	}
	return nil
}
