package parquetfile

import (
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
