package parquetfile

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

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

// encode appends values. Starts are the positions at which a series begins, in order.
func (m method) encode(dst []byte, values []uint64, starts []int) []byte {
	if m == wholeBytes || m == fewestBits {
		return appendDeltas(dst, values, starts, m == wholeBytes)
	}
	at, n := len(dst), len(values)
	dst = slices.Grow(dst, 8*n)[:at+8*n]
	if m == plain {
		for i, v := range values {
			binary.LittleEndian.PutUint64(dst[at+8*i:], v)
		}
		return dst
	}
	for stream := range 8 {
		out := dst[at+stream*n:][:n]
		for i, v := range values {
			out[i] = byte(v >> (8 * stream))
		}
	}
	return dst
}

const (
	blockDeltas = 128
	miniblocks  = 4
	miniDeltas  = blockDeltas / miniblocks
)

func appendDeltas(dst []byte, values []uint64, starts []int, aligned bool) []byte {
	dst = binary.AppendUvarint(append(binary.AppendUvarint(dst, blockDeltas), miniblocks), uint64(len(values)))
	if len(values) == 0 {
		return append(dst, 0)
	}
	dst = binary.AppendVarint(dst, int64(values[0]))
	var deltas [blockDeltas]uint64
	for at := 1; at < len(values); at += blockDeltas {
		n := min(blockDeltas, len(values)-at)
		// The jump from one series to the next is left out of the block's minimum.
		// It wraps around instead, and widens its own miniblock alone.
		least, previous := int64(math.MaxInt64), values[at-1]
		for i := 0; i < n; {
			for len(starts) > 0 && starts[0] < at+i {
				starts = starts[1:]
			}
			end := n
			if len(starts) > 0 {
				end = min(n, starts[0]-at)
			}
			for _, v := range values[at+i : at+end] {
				deltas[i], least, previous = v-previous, min(least, int64(v-previous)), v
				i++
			}
			if i < n {
				deltas[i], previous = values[at+i]-previous, values[at+i]
				i++
			}
		}
		if least == math.MaxInt64 {
			least = int64(deltas[0])
			for _, d := range deltas[:n] {
				least = min(least, int64(d))
			}
		}
		if aligned && least < 0 {
			// With a round minimum, equal steps are equal bytes from block to block.
			least = -1 << (bits.Len64(uint64(^least)) | 7)
		}
		for i := n; i < blockDeltas; i++ {
			deltas[i] = uint64(least)
		}
		dst = appendBlock(dst, &deltas, n, least, aligned)
	}
	return dst
}

func appendBlock(dst []byte, deltas *[blockDeltas]uint64, n int, least int64, aligned bool) []byte {
	dst = binary.AppendVarint(dst, least)
	widthsAt := len(dst)
	dst = slices.Grow(append(dst, 0, 0, 0, 0), 8*blockDeltas+8)
	for mini := 0; mini*miniDeltas < n; mini++ {
		part := (*[miniDeltas]uint64)(deltas[mini*miniDeltas:])
		var all uint64
		for i := range part {
			part[i] -= uint64(least)
			all |= part[i]
		}
		width := bits.Len64(all)
		if aligned {
			width = (width + 7) &^ 7
		}
		dst[widthsAt+mini] = byte(width)
		pack(dst[len(dst):cap(dst)], part, width)
		dst = dst[:len(dst)+width*miniDeltas/8]
	}
	return dst
}

// pack may write up to 8 bytes beyond the packed values.
func pack(out []byte, values *[miniDeltas]uint64, width int) {
	if width == 0 {
		return
	}
	if width%8 == 0 {
		for i, v := range values {
			binary.LittleEndian.PutUint64(out[i*(width/8):], v)
		}
		return
	}
	var word uint64
	used := 0
	for _, v := range values {
		word |= v << used
		if used += width; used >= 64 {
			binary.LittleEndian.PutUint64(out, word)
			out, used = out[8:], used-64
			word = v >> (width - used)
		}
	}
	binary.LittleEndian.PutUint64(out, word)
}

// decodeNumbers fills dst. It returns scratch for the next call.
func decodeNumbers(dst []uint64, data []byte, encoding format.Encoding, scratch []int64) ([]int64, error) {
	n := len(dst)
	switch {
	case encoding == format.DeltaBinaryPacked:
		scratch, err := (&delta.BinaryPackedEncoding{}).DecodeInt64(scratch[:0], data)
		if err != nil || len(scratch) != n {
			return nil, errPage
		}
		for i, v := range scratch {
			dst[i] = uint64(v)
		}
		return scratch, nil
	case len(data) != 8*n:
		return nil, errPage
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
		return nil, errPage
	}
	return scratch, nil
}
