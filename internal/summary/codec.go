package summary

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"

	"strobe/internal/rowcodec"
)

// MaxCount is far above any real count of samples or nodes, and leaves room to multiply by a rank.
const MaxCount = 1 << 44

// MaxFloatBytes is the most that AppendFloat adds.
const MaxFloatBytes = 9

// floats returns those that are in use, in the order of the encoding, with nil for the rest.
func (s *Summary) floats(fields Fields) [7]*float64 {
	floats := [...]*float64{&s.Min, &s.Max, &s.Sum, &s.NodeMeans, &s.Last, &s.Mean, &s.Squares}
	for i, field := range [...]Fields{Min, Max, Sum, NodeMeans, Last, Spread, Spread} {
		if fields&field == 0 {
			floats[i] = nil
		}
	}
	return floats
}

// Append encodes a Summary that has samples: its count, and the fields that are in use.
func (s *Summary) Append(dst []byte, fields Fields) []byte {
	dst = binary.AppendUvarint(dst, s.Count)
	for _, x := range s.floats(fields) {
		if x != nil {
			dst = AppendFloat(dst, *x)
		}
	}
	if fields&Last != 0 {
		dst = binary.AppendUvarint(dst, s.LastAge)
	}
	if fields&Bins != 0 {
		dst = binary.AppendUvarint(dst, uint64(len(s.Sketch)))
		next := -maxKey
		for _, b := range s.Sketch {
			dst = binary.AppendUvarint(dst, uint64(b.key-next))
			dst = binary.AppendUvarint(dst, b.count)
			next = b.key + 1
		}
	}
	return dst
}

// MaxBytes bounds what Append adds.
func (s *Summary) MaxBytes(fields Fields) int {
	const maxBinBytes = 3 + binary.MaxVarintLen64
	size := binary.MaxVarintLen64 + bits.OnesCount8(uint8(fields))*MaxFloatBytes
	if fields&Spread != 0 {
		size += MaxFloatBytes
	}
	if fields&Last != 0 {
		size += binary.MaxVarintLen32
	}
	return size + len(s.Sketch)*maxBinBytes
}

// Read decodes what Append wrote, of at most maxCount samples. It does not trust the data.
func (s *Summary) Read(r *rowcodec.Reader, fields Fields, maxCount uint64) {
	s.Count = ReadCount(r, maxCount)
	for _, x := range s.floats(fields) {
		if x != nil {
			*x = ReadFloat(r)
		}
	}
	if fields&Last != 0 {
		s.LastAge = r.Uvarint()
	}
	if fields&Bins == 0 {
		return
	}
	s.Sketch = make(Sketch, r.Count("the number of bins", r.Len()/2))
	next, left := -maxKey, s.Count
	for i := 0; i < len(s.Sketch) && r.Err() == nil; i++ {
		key := next + r.Count("a step between bins", maxKey-next-1)
		s.Sketch[i] = bin{key, ReadCount(r, left)}
		next, left = key+1, left-s.Sketch[i].count
	}
	if left != 0 {
		r.Fail(errors.New("a sketch lacks samples"))
	}
}

// ReadCount reads a uvarint from 1 to limit.
func ReadCount(r *rowcodec.Reader, limit uint64) uint64 {
	n := r.Uvarint()
	if n < 1 || n > limit {
		r.Fail(errors.New("a count is out of range"))
	}
	return n
}

// AppendFloat writes a length, and that many of the float's leading bytes; the
// rest are zero. This is short for whole numbers, which most samples are.
func AppendFloat(dst []byte, x float64) []byte {
	pattern := math.Float64bits(x)
	length := 8 - bits.TrailingZeros64(pattern)/8
	dst = append(dst, byte(length))
	for range length {
		dst, pattern = append(dst, byte(pattern>>56)), pattern<<8
	}
	return dst
}

// ReadFloat accepts what is not finite, as an honest sum can overflow. The result is then null.
func ReadFloat(r *rowcodec.Reader) float64 {
	var pattern [8]byte
	copy(pattern[:], r.Take(r.Count("the length of a float", len(pattern))))
	return math.Float64frombits(binary.BigEndian.Uint64(pattern[:]))
}
