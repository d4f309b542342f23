package parquetfile

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// The shape of DELTA_BINARY_PACKED as it is written here.
const (
	blockDeltas = 128
	miniblocks  = 4
	miniDeltas  = blockDeltas / miniblocks
	// blockRoom is the most that encoding a block touches, by any method.
	blockRoom = binary.MaxVarintLen64 + miniblocks + 8*blockDeltas + packSlack
	packSlack = 16
	// stillBlock has only deltas of 0.
	stillBlock = "\x00\x00\x00\x00\x00"
)

func appendDeltaHeader(dst []byte, values int, first uint64) []byte {
	dst = binary.AppendUvarint(append(binary.AppendUvarint(dst, blockDeltas), miniblocks), uint64(values))
	return binary.AppendVarint(dst, int64(first))
}

// bitmap has a bit for each value of a block.
type bitmap [blockDeltas / 64]uint64

func (m *bitmap) set(i int) { m[i/64] |= 1 << (i % 64) }

// leastStep leaves out the jumps from one series to the next. They wrap around
// instead, and widen their own miniblocks alone, to 64 bits. That gains nothing if nearly every miniblock has one.
func leastStep(deltas []uint64, starts bitmap) int64 {
	if bits.OnesCount64(starts[0])+bits.OnesCount64(starts[1]) >= miniblocks-1 {
		return leastOf(math.MaxInt64, deltas)
	}
	least, from := int64(math.MaxInt64), 0
	for word, rest := range starts {
		for ; rest != 0; rest &= rest - 1 {
			at := 64*word + bits.TrailingZeros64(rest)
			least, from = leastOf(least, deltas[from:at]), at+1
		}
	}
	least = leastOf(least, deltas[from:])
	if least == math.MaxInt64 {
		return leastOf(least, deltas)
	}
	return least
}

func leastOf(least int64, deltas []uint64) int64 {
	other := least // a second chain halves the wait for each comparison
	for ; len(deltas) >= 2; deltas = deltas[2:] {
		least, other = min(least, int64(deltas[0])), min(other, int64(deltas[1]))
	}
	if len(deltas) > 0 {
		least = min(least, int64(deltas[0]))
	}
	return min(least, other)
}

// appendDeltas appends a block of n deltas, which it pads to whole miniblocks.
func appendDeltas(dst []byte, deltas *[blockDeltas]uint64, n int, least int64, aligned bool) []byte {
	if aligned && least < 0 {
		// With a round minimum, equal steps are equal bytes from block to block.
		least = -1 << (bits.Len64(uint64(^least)) | 7)
	}
	for i := n; i%miniDeltas != 0; i++ {
		deltas[i] = uint64(least)
	}
	dst = binary.AppendVarint(dst, least)
	widthsAt := len(dst)
	dst = append(dst, 0, 0, 0, 0)
	for mini := 0; mini*miniDeltas < n; mini++ {
		part, base := (*[miniDeltas]uint64)(deltas[mini*miniDeltas:]), uint64(least)
		var all uint64
		for i := 0; i < miniDeltas; i += 4 {
			all |= (part[i] - base) | (part[i+1] - base) | (part[i+2] - base) | (part[i+3] - base)
		}
		width := bits.Len64(all)
		if aligned {
			width = (width + 7) &^ 7
		}
		dst[widthsAt+mini] = byte(width)
		if width > 0 {
			size := width * miniDeltas / 8
			dst = slices.Grow(dst, size+packSlack)
			pack(dst[len(dst):cap(dst)], part, base, width)
			dst = dst[:len(dst)+size]
		}
	}
	return dst
}

// pack takes base from each value. It may write up to packSlack bytes beyond the packed ones.
func pack(out []byte, values *[miniDeltas]uint64, base uint64, width int) {
	if width <= 16 {
		// Eight values fill whole bytes, and each four of them fit in a word.
		w := uint(width) & 31
		for i := 0; i < miniDeltas; i += 8 {
			v := (*[8]uint64)(values[i:])
			low := (v[0] - base) | (v[1]-base)<<w | ((v[2]-base)|(v[3]-base)<<w)<<(2*w)
			high := (v[4] - base) | (v[5]-base)<<w | ((v[6]-base)|(v[7]-base)<<w)<<(2*w)
			binary.LittleEndian.PutUint64(out, low|high<<(4*w))
			binary.LittleEndian.PutUint64(out[8:], high>>(64-4*w))
			out = out[width:]
		}
		return
	}
	if width%8 == 0 {
		for i, v := range values {
			binary.LittleEndian.PutUint64(out[i*(width/8):][:8], v-base)
		}
		return
	}
	var word uint64
	used := 0
	for _, v := range values {
		word |= (v - base) << (used & 63)
		used += width
		if used >= 64 {
			binary.LittleEndian.PutUint64(out, word)
			out, used = out[8:], used-64
			word = (v - base) >> ((width - used) & 63)
		}
	}
	binary.LittleEndian.PutUint64(out, word)
}
