package parquetfile

import (
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"strobe/metric"
)

// The numbers of the fields in this file are those of parquet.thrift.

// footer is as much of a file's metadata as it takes to choose row groups.
type footer struct {
	metrics  []storedMetric
	groups   []rowGroup
	data     []byte
	metadata map[string][]byte
}

// storedMetric is all that a scan needs of a column. Parsing schemaKey would cost more than a small query does.
type storedMetric struct {
	name []byte
	typ  metric.Type
}

type rowGroup struct {
	rows int64
	// keys are the bounds of the time, the node and the instance.
	keys [sortedColumns]bounds
	// starts has where in the footer each column's ColumnChunk is. It is parsed if the column is read.
	starts []uint32
}

// sortedColumns is the number of the first columns, by which rows are sorted and skipped.
const sortedColumns = instanceColumn + 1

// bounds are the statistics of a chunk or a page.
type bounds struct {
	least, greatest []byte
	nulls           int64
}

// chunkInfo says where one column of a row group is.
type chunkInfo struct {
	bounds
	codec format.CompressionCodec
	// values counts nulls too.
	values int64
	// size is that of the dictionary and the pages. dictionaryAt is 0 if there is none.
	dictionaryAt, pagesAt, size int64
	offsetIndex, columnIndex    extent
	// checksums are those of the two indexes.
	checksums []byte
	// encodings has a bit for each that the chunk uses, and pageEncodings is the value of encodingsKey.
	encodings     uint32
	pageEncodings []byte
}

// allows reports whether the footer agrees with a page's header, which has no checksum. Where the first release
// has mixed encodings in a chunk, the footer does not say which page has which.
func (c *chunkInfo) allows(page int, encoding format.Encoding) bool {
	if page < len(c.pageEncodings) {
		return format.Encoding(c.pageEncodings[page]-'0') == encoding
	}
	return c.encodings>>uint32(encoding)&1 != 0
}

type extent struct{ offset, length int64 }

// location is where a page is.
type location struct {
	extent
	firstRow int64
}

// parse reuses the memory of the footer that f was before.
func (f *footer) parse(data []byte) error {
	r := newThriftReader(data)
	*f = footer{metrics: f.metrics[:0], groups: f.groups[:0], data: data, metadata: map[string][]byte{}}
	r.fields(func(field int) bool {
		switch field {
		case 2:
			f.metrics = r.metrics(f.metrics)
		case 4:
			r.each(func(i int) {
				f.groups = slices.Grow(f.groups[:i], 1)[:i+1]
				f.groups[i] = r.rowGroup(f.groups[i].starts)
			})
		case 5:
			r.keyValues(func(key, value []byte) { f.metadata[string(key)] = value })
		default:
			return false
		}
		return true
	})
	return r.Err()
}

// metrics reads a list of SchemaElement, of which the root and the key columns come first.
func (r *thriftReader) metrics(all []storedMetric) []storedMetric {
	r.each(func(i int) {
		var name []byte
		var physical format.Type
		converted := false
		r.fields(func(field int) bool {
			switch field {
			case 1:
				physical = format.Type(r.Varint())
			case 4:
				name = r.Bytes()
			default:
				converted = converted || field == 6
				return false
			}
			return true
		})
		if i > keyColumns {
			all = append(all, storedMetric{name, typeOf(physical, converted)})
		}
	})
	return all
}

// rowGroup reads a RowGroup, in the memory of spare.
func (r *thriftReader) rowGroup(spare []uint32) (g rowGroup) {
	r.fields(func(field int) bool {
		switch field {
		case 1:
			length, _ := r.list()
			g.starts = slices.Grow(spare[:0], length)[:length]
			for i := range g.starts {
				g.starts[i] = uint32(r.position())
				if i < len(g.keys) {
					g.keys[i] = r.chunk().bounds
				} else {
					r.skip(thriftStruct)
				}
			}
		case 3:
			g.rows = r.Varint()
		default:
			return false
		}
		return true
	})
	return g
}

// chunkOf returns where a column of a row group is.
func (f *footer) chunkOf(group *rowGroup, column int) (chunkInfo, error) {
	r := newThriftReader(f.data[group.starts[column]:])
	c := r.chunk()
	return c, r.Err()
}

// chunk reads a ColumnChunk.
func (r *thriftReader) chunk() (c chunkInfo) {
	r.fields(func(field int) bool {
		switch field {
		case 3:
			r.columnMetadata(&c)
		case 4:
			c.offsetIndex.offset = r.Varint()
		case 5:
			c.offsetIndex.length = r.Varint()
		case 6:
			c.columnIndex.offset = r.Varint()
		case 7:
			c.columnIndex.length = r.Varint()
		default:
			return false
		}
		return true
	})
	return c
}

func (r *thriftReader) columnMetadata(c *chunkInfo) {
	r.fields(func(field int) bool {
		switch field {
		case 2:
			r.each(func(int) { c.encodings |= 1 << uint32(r.Varint()) })
		case 4:
			c.codec = format.CompressionCodec(r.Varint())
		case 5:
			c.values = r.Varint()
		case 7:
			c.size = r.Varint()
		case 8:
			r.keyValues(func(key, value []byte) {
				switch string(key) {
				case checksumsKey:
					c.checksums = value
				case encodingsKey:
					c.pageEncodings = value
				}
			})
		case 9:
			c.pagesAt = r.Varint()
		case 11:
			c.dictionaryAt = r.Varint()
		case 12:
			c.bounds = r.statistics()
		default:
			return false
		}
		return true
	})
}

func (r *thriftReader) statistics() (b bounds) {
	r.fields(func(field int) bool {
		switch field {
		case 3:
			b.nulls = r.Varint()
		case 5:
			b.greatest = r.Bytes()
		case 6:
			b.least = r.Bytes()
		default:
			return false
		}
		return true
	})
	return b
}

// parseOffsetIndex returns the locations of a column's pages.
func parseOffsetIndex(data []byte, memory *slab[location]) (pages []location, _ error) {
	r := newThriftReader(data)
	r.fields(func(field int) bool {
		if field != 1 {
			return false
		}
		length, _ := r.list()
		pages = memory.take(length)
		for i := range pages {
			r.location(&pages[i])
		}
		return true
	})
	return pages, r.Err()
}

func (r *thriftReader) location(page *location) {
	r.fields(func(field int) bool {
		switch field {
		case 1:
			page.offset = r.Varint()
		case 2:
			page.length = r.Varint()
		case 3:
			page.firstRow = r.Varint()
		default:
			return false
		}
		return true
	})
}

// parseColumnIndex returns the bounds of each of a column's pages.
func parseColumnIndex(data []byte, pages int, memory *slab[bounds]) ([]bounds, error) {
	r, all := newThriftReader(data), memory.take(pages)
	eachPage := func(read func(*bounds)) {
		if length, _ := r.list(); length != pages {
			r.Fail(errThrift)
		}
		for i := range all {
			read(&all[i])
		}
	}
	r.fields(func(field int) bool {
		switch field {
		case 2:
			eachPage(func(b *bounds) { b.least = r.Bytes() })
		case 3:
			eachPage(func(b *bounds) { b.greatest = r.Bytes() })
		case 5:
			eachPage(func(b *bounds) { b.nulls = r.Varint() })
		default:
			return false
		}
		return true
	})
	return all, r.Err()
}
