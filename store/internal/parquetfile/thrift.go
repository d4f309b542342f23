package parquetfile

import (
	"encoding/binary"
	"errors"

	"strobe/internal/rowcodec"
)

var errThrift = errors.New("the metadata is not stored as Strobe stores it")

// The types of Thrift's compact protocol. A field that is a Boolean has its value in its type.
const (
	thriftTrue, thriftFalse, thriftByte    = 1, 2, 3
	thriftInt16, thriftInt32, thriftInt64  = 4, 5, 6
	thriftBinary, thriftList, thriftStruct = 8, 9, 12
)

// thriftReader parses metadata in place. The library's parser builds all of a footer by reflection, which
// costs many times what a small query does.
type thriftReader struct {
	rowcodec.Reader
	all []byte
}

func newThriftReader(data []byte) *thriftReader { return &thriftReader{rowcodec.NewReader(data), data} }

// fields calls read with the number of each field of a struct. That reads its value, or returns false to have it skipped.
func (r *thriftReader) fields(read func(field int) bool) {
	field := 0
	for header := r.Byte(); header != endOfStruct; header = r.Byte() {
		field += int(header >> 4)
		if header>>4 == 0 {
			field = int(r.Varint())
		}
		if !read(field) {
			r.skip(header & 0xf)
		}
	}
}

// list returns the number and the type of the elements that follow.
func (r *thriftReader) list() (length int, typ byte) {
	header := r.Byte()
	if header>>4 == 0xf {
		return r.Count("a list's length", r.Len()), header & 0xf
	}
	return int(header >> 4), header & 0xf
}

// each calls read for each element of a list.
func (r *thriftReader) each(read func(i int)) {
	length, _ := r.list()
	for i := 0; i < length && r.Err() == nil; i++ {
		read(i)
	}
}

// keyValues reads a list of KeyValue.
func (r *thriftReader) keyValues(visit func(key, value []byte)) {
	r.each(func(int) {
		var key, value []byte
		r.fields(func(field int) bool {
			switch field {
			case 1:
				key = r.Bytes()
			case 2:
				value = r.Bytes()
			default:
				return false
			}
			return true
		})
		visit(key, value)
	})
}

// skip passes over a field's value.
func (r *thriftReader) skip(typ byte) {
	length := endOfValue(r.all, r.position(), typ, 0) - r.position()
	r.Take(length)
}

func (r *thriftReader) position() int { return len(r.all) - r.Len() }

// endOfValue returns the position after the value at a given one. That is beyond the data if the value is cut short or
// malformed. Most of a footer is skipped, so this does without a Reader.
func endOfValue(data []byte, at int, typ byte, depth int) int {
	const deepest = 16
	beyond := len(data) + 1
	switch {
	case typ == thriftTrue, typ == thriftFalse:
		return at
	case at >= len(data), depth > deepest:
		return beyond
	}
	switch typ {
	case thriftByte:
		return at + 1
	case thriftInt16, thriftInt32, thriftInt64:
		return endOfVarint(data, at)
	case thriftBinary:
		length, after := countAt(data, at)
		return min(after+length, beyond)
	case thriftList:
		length, element, after := int(data[at]>>4), max(data[at]&0xf, thriftByte), at+1 // in a list, a Boolean is a byte
		if length == 0xf {
			length, after = countAt(data, after)
		}
		for ; length > 0 && after < beyond; length-- {
			after = endOfValue(data, after, element, depth+1)
		}
		return after
	case thriftStruct:
		for at < len(data) && data[at] != endOfStruct {
			header := data[at]
			at++
			if header>>4 == 0 {
				at = endOfVarint(data, at)
			}
			if field := header & 0xf; field == thriftInt64 || field == thriftInt32 {
				at = endOfVarint(data, at)
			} else {
				at = endOfValue(data, at, field, depth+1)
			}
		}
		return min(at+1, beyond)
	}
	return beyond
}

func endOfVarint(data []byte, at int) int {
	for at < len(data) && data[at] >= 0x80 {
		at++
	}
	return at + 1
}

// countAt returns a length and the position after it, which is beyond the data if the length cannot be right.
func countAt(data []byte, at int) (count, after int) {
	value, n := binary.Uvarint(data[at:])
	if n <= 0 || value > uint64(len(data)) {
		return 0, len(data) + 1
	}
	return int(value), at + n
}

// thriftWriter appends metadata. The library's structs for a wide file's row groups would take more memory than its pages.
type thriftWriter struct {
	data []byte
	// last is the number of the struct's latest field. The next must be from 1 to 15 higher.
	last int
}

func (w *thriftWriter) field(number int, typ byte) {
	w.data = append(w.data, byte(number-w.last)<<4|typ)
	w.last = number
}

func (w *thriftWriter) integer(number int, typ byte, value int64) {
	w.field(number, typ)
	w.data = binary.AppendVarint(w.data, value)
}

func (w *thriftWriter) text(number int, value string) {
	w.field(number, thriftBinary)
	w.data = rowcodec.AppendBytes(w.data, value)
}

// list begins a field, whose elements the caller appends.
func (w *thriftWriter) list(number int, typ byte, length int) {
	w.field(number, thriftList)
	w.data = append(w.data, byte(min(length, 0xf))<<4|typ)
	if length >= 0xf {
		w.data = binary.AppendUvarint(w.data, uint64(length))
	}
}

// structure appends the struct whose fields are written by a function.
func (w *thriftWriter) structure(fields func()) {
	outer := w.last
	w.last = 0
	fields()
	w.data = append(w.data, endOfStruct)
	w.last = outer
}

// union appends one whose member is a struct.
func (w *thriftWriter) union(member int, fields func()) {
	w.structure(func() {
		w.field(member, thriftStruct)
		w.structure(fields)
	})
}

func (w *thriftWriter) keyValues(number int, pairs ...[2]string) {
	w.list(number, thriftStruct, len(pairs))
	for _, pair := range pairs {
		w.structure(func() {
			w.text(1, pair[0])
			w.text(2, pair[1])
		})
	}
}
