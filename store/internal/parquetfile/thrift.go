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
type thriftReader struct{ rowcodec.Reader }

func newThriftReader(data []byte) *thriftReader { return &thriftReader{rowcodec.NewReader(data)} }

// fields calls read with the number of each field of a struct. That reads its value, or returns false to have it skipped.
func (r *thriftReader) fields(read func(field int) bool) {
	field := 0
	for header := r.Byte(); header != endOfStruct; header = r.Byte() {
		field += int(header >> 4)
		if header>>4 == 0 {
			field = int(r.Varint())
		}
		if !read(field) {
			r.skip(header&0xf, 0)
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
func (r *thriftReader) skip(typ byte, depth int) {
	const deepest = 16
	switch {
	case typ == thriftInt64, typ == thriftInt32, typ == thriftInt16:
		r.Uvarint()
	case typ == thriftBinary:
		r.Bytes()
	case typ == thriftTrue, typ == thriftFalse:
	case typ == thriftByte:
		r.Byte()
	case typ == thriftList && depth < deepest:
		length, element := r.list()
		for range length {
			r.skip(max(element, thriftByte), depth+1) // in a list, a Boolean is a byte
		}
	case typ == thriftStruct && depth < deepest:
		for header := r.Byte(); header != endOfStruct; header = r.Byte() {
			if header>>4 == 0 {
				r.Uvarint()
			}
			r.skip(header&0xf, depth+1)
		}
	default:
		r.Fail(errThrift)
	}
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
