package parquetfile

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/parquet-go/format"
)

// unpackRoom is the most that unpacking a miniblock looks at.
const unpackRoom = 8*miniDeltas + 16

// numberReader decodes a page's numbers in order, some at a time. A wide set's
// pages take a tenth of the memory while they stay encoded, and rows after the wanted ones are never decoded.
type numberReader struct {
	encoding format.Encoding
	// data has the page's count values, or with deltas, what follows the current miniblock.
	data        []byte
	count, done int

	previous, least uint64
	// widths are those of the block's further miniblocks.
	widths []byte
	// packed has the current miniblock, of which left deltas remain from bit on.
	packed     *[unpackRoom]byte
	width, bit uint
	left       int
}

// start takes a page that has count values. It copies data unless that has unpackRoom to spare.
func (r *numberReader) start(data []byte, encoding format.Encoding, count int) error {
	*r = numberReader{encoding: encoding, data: slices.Grow(data, unpackRoom), count: count}
	switch encoding {
	case format.Plain, format.ByteStreamSplit:
		if len(data) == 8*count {
			return nil
		}
	case format.DeltaBinaryPacked:
		header := [...]uint64{r.uvarint(), r.uvarint(), r.uvarint()}
		expected := header == [...]uint64{blockDeltas, miniblocks, uint64(count)}
		first, size := binary.Varint(r.data)
		if expected && size > 0 {
			// The first value is read as a miniblock of its own.
			r.data, r.least, r.left = r.data[size:], uint64(first), 1
			return nil
		}
	}
	return errPage
}

// uvarint leaves no data if it fails.
func (r *numberReader) uvarint() uint64 {
	value, n := binary.Uvarint(r.data)
	if n <= 0 {
		n = len(r.data)
	}
	r.data = r.data[n:]
	return value
}

func (r *numberReader) varint() uint64 {
	zigzag := r.uvarint()
	return zigzag>>1 ^ -(zigzag & 1)
}

// read fills dst with the next values, which the page must have.
func (r *numberReader) read(dst []uint64) error {
	switch r.encoding {
	case format.Plain:
		data := r.data[8*r.done:]
		for i := range dst {
			dst[i] = binary.LittleEndian.Uint64(data[8*i:])
		}
	case format.ByteStreamSplit:
		joinStreams(dst, r.data[r.done:], r.count)
	default:
		return r.readDeltas(dst)
	}
	r.done += len(dst)
	return nil
}

// skip passes over n values.
func (r *numberReader) skip(n int) error {
	if r.encoding != format.DeltaBinaryPacked {
		r.done += n
		return nil
	}
	var unwanted [blockDeltas]uint64
	for ; n > 0; n -= len(unwanted) {
		if err := r.readDeltas(unwanted[:min(n, len(unwanted))]); err != nil {
			return err
		}
	}
	return nil
}

func joinStreams(dst []uint64, data []byte, stride int) {
	n := len(dst)
	a, b, c, d := data[:n], data[stride:][:n], data[2*stride:][:n], data[3*stride:][:n]
	e, f, g, h := data[4*stride:][:n], data[5*stride:][:n], data[6*stride:][:n], data[7*stride:][:n]
	for i := range dst {
		dst[i] = uint64(a[i]) | uint64(b[i])<<8 | uint64(c[i])<<16 | uint64(d[i])<<24 |
			uint64(e[i])<<32 | uint64(f[i])<<40 | uint64(g[i])<<48 | uint64(h[i])<<56
	}
}

func (r *numberReader) readDeltas(dst []uint64) error {
	for len(dst) > 0 {
		if r.left == 0 && !r.nextMiniblock() {
			return errPage
		}
		n := min(r.left, len(dst))
		switch {
		case r.width > 0:
			r.previous = unpack(dst[:n], r.packed, r.bit, r.width, r.previous, r.least)
			r.bit += uint(n) * r.width
		case r.least == 0:
			fill(dst[:n], r.previous)
		default:
			previous := r.previous
			for i := range dst[:n] {
				previous += r.least
				dst[i] = previous
			}
			r.previous = previous
		}
		dst, r.left = dst[n:], r.left-n
	}
	return nil
}

// nextMiniblock takes a run of blocks that stand still for one. It reports whether the data is sound.
func (r *numberReader) nextMiniblock() bool {
	if len(r.widths) == 0 {
		for len(r.data) >= len(stillBlock) && string(r.data[:len(stillBlock)]) == stillBlock {
			r.data, r.left = r.data[len(stillBlock):], r.left+blockDeltas
		}
		if r.left > 0 {
			r.least, r.width = 0, 0
			return true
		}
		r.least = r.varint()
		if len(r.data) < miniblocks {
			return false
		}
		r.widths, r.data = r.data[:miniblocks], r.data[miniblocks:]
	}
	r.width, r.bit, r.left, r.widths = uint(r.widths[0]), 0, miniDeltas, r.widths[1:]
	size := int(r.width) * miniDeltas / 8
	if r.width > 64 || size > len(r.data) {
		return false
	}
	r.packed, r.data = (*[unpackRoom]byte)(r.data[:unpackRoom]), r.data[size:]
	return true
}

// unpack adds up the deltas from a given bit on, and returns the last sum.
func unpack(dst []uint64, packed *[unpackRoom]byte, bit, width uint, sum, least uint64) uint64 {
	mask := uint64(1)<<width - 1
	if width > 56 && width < 64 { // a delta may reach into a ninth byte
		for i := range dst {
			word := binary.LittleEndian.Uint64(packed[bit/8:])>>(bit%8) | uint64(packed[bit/8+8])<<(64-bit%8)
			sum += word&mask + least
			dst[i], bit = sum, bit+width
		}
		return sum
	}
	for i := range dst {
		at := bit / 8 % (8 * miniDeltas) // this spares the check of bounds
		sum += binary.LittleEndian.Uint64(packed[at:at+8])>>(bit%8)&mask + least
		dst[i], bit = sum, bit+width
	}
	return sum
}

// decodeNumbers fills dst with all values of a page.
func decodeNumbers(dst []uint64, data []byte, encoding format.Encoding) error {
	var r numberReader
	if err := r.start(data, encoding, len(dst)); err != nil {
		return err
	}
	return r.read(dst)
}
