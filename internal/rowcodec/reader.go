package rowcodec

import (
	"encoding/binary"
	"errors"
	"fmt"
)

var errTruncated = errors.New("data ends in the middle of a value")

// Reader takes values off the front of untrusted bytes. After its first error
// it returns zeros, so callers check once, at the end.
type Reader struct {
	data []byte
	err  error
}

// NewReader returns a Reader of data.
func NewReader(data []byte) Reader { return Reader{data: data} }

// Err returns the first error.
func (r *Reader) Err() error { return r.err }

// Len returns how many bytes are left; 0 after an error.
func (r *Reader) Len() int { return len(r.data) }

// Fail records err, unless it is nil or there is an earlier one.
func (r *Reader) Fail(err error) {
	if r.err == nil && err != nil {
		r.err, r.data = err, nil
	}
}

// Take returns the next n bytes, without copying them.
func (r *Reader) Take(n int) []byte {
	if n > len(r.data) {
		r.Fail(errTruncated)
		return nil
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.Take(1); b != nil {
		return b[0]
	}
	return 0
}

// Uvarint reads an unsigned varint.
func (r *Reader) Uvarint() uint64 {
	if len(r.data) > 0 && r.data[0] < 0x80 {
		value := r.data[0]
		r.data = r.data[1:]
		return uint64(value)
	}
	value, n := binary.Uvarint(r.data)
	if n <= 0 {
		r.Fail(errTruncated)
		return 0
	}
	r.data = r.data[n:]
	return value
}

// Varint reads a signed varint.
func (r *Reader) Varint() int64 { return unzigzag(r.Uvarint()) }

// Count reads an unsigned varint that may not exceed limit.
func (r *Reader) Count(what string, limit int) int {
	value := r.Uvarint()
	if limit < 0 || value > uint64(limit) {
		r.Fail(fmt.Errorf("%s is %d, and the limit is %d", what, value, limit))
		return 0
	}
	return int(value)
}

// Bytes reads what AppendBytes wrote, without copying it.
func (r *Reader) Bytes() []byte {
	n := r.Uvarint()
	return r.Take(int(min(n, uint64(len(r.data))+1)))
}

// AppendBytes appends data after its length.
func AppendBytes[T string | []byte](dst []byte, data T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

func zigzag(x int64) uint64   { return uint64(x<<1) ^ uint64(x>>63) }
func unzigzag(z uint64) int64 { return int64(z>>1) ^ -int64(z&1) }
