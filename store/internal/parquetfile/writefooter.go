package parquetfile

import (
	"encoding/binary"
	"encoding/json"
	"math/bits"
	"strconv"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"strobe/internal/rowcodec"
	"strobe/metric"
)

// The numbers of the fields in this file are those of parquet.thrift.

// writtenGroup is what the footer will say of a row group.
type writtenGroup struct {
	part int
	extent
	rows, plainBytes int64
	chunks           []writtenChunk
	// metadata has each chunk's ColumnMetaData in turn.
	metadata []byte
	// The indexes go after the last row group. The chunks' offsets count from their start until then.
	columnIndexes, offsetIndexes []byte
}

type writtenChunk struct {
	metadataBytes            int
	offsetIndex, columnIndex extent
}

// appendMetadata appends the ColumnMetaData of a chunk that has been written.
func (c *chunk) appendMetadata(dst []byte, name string, info *chunkInfo) []byte {
	w := thriftWriter{data: dst}
	w.structure(func() {
		w.integer(1, thriftInt32, int64(physicalType(c.typ)))
		w.list(2, thriftInt32, bits.OnesCount32(info.encodings))
		for rest := info.encodings; rest != 0; rest &= rest - 1 {
			w.data = binary.AppendVarint(w.data, int64(bits.TrailingZeros32(rest)))
		}
		w.list(3, thriftBinary, 1)
		w.data = rowcodec.AppendBytes(w.data, name)
		w.integer(4, thriftInt32, int64(info.codec))
		w.integer(5, thriftInt64, info.values)
		w.integer(6, thriftInt64, c.plainBytes)
		w.integer(7, thriftInt64, info.size)
		if checksums := [2]string{checksumsKey, string(info.checksums)}; len(info.pageEncodings) > 0 {
			w.keyValues(8, checksums, [2]string{encodingsKey, string(info.pageEncodings)})
		} else if len(info.checksums) > 0 {
			w.keyValues(8, checksums)
		}
		w.integer(9, thriftInt64, info.pagesAt)
		if info.dictionaryAt > 0 {
			w.integer(11, thriftInt64, info.dictionaryAt)
		}
		w.field(12, thriftStruct)
		w.structure(func() {
			w.integer(3, thriftInt64, info.nulls)
			if info.least != nil {
				w.text(5, string(info.greatest))
				w.text(6, string(info.least))
			}
		})
	})
	return w.data
}

// appendOffsetIndex takes pages whose offsets count from base.
func appendOffsetIndex(dst []byte, pages []location, base int64) []byte {
	w := thriftWriter{data: dst}
	w.structure(func() {
		w.list(1, thriftStruct, len(pages))
		for _, page := range pages {
			w.structure(func() {
				w.integer(1, thriftInt64, base+page.offset)
				w.integer(2, thriftInt32, page.length)
				w.integer(3, thriftInt64, page.firstRow)
			})
		}
	})
	return w.data
}

func (w *thriftWriter) rowGroup(g *writtenGroup, ordinal int) {
	w.list(1, thriftStruct, len(g.chunks))
	metadata := g.metadata
	for _, c := range g.chunks {
		w.structure(func() {
			w.integer(2, thriftInt64, 0) // an offset that is required, and has no meaning any more
			w.field(3, thriftStruct)
			w.data, metadata = append(w.data, metadata[:c.metadataBytes]...), metadata[c.metadataBytes:]
			for i, index := range [...]extent{c.offsetIndex, c.columnIndex} {
				if index.length > 0 {
					w.integer(4+2*i, thriftInt64, index.offset)
					w.integer(5+2*i, thriftInt32, index.length)
				}
			}
		})
	}
	w.integer(2, thriftInt64, g.plainBytes)
	w.integer(3, thriftInt64, g.rows)
	w.list(4, thriftStruct, sortedColumns)
	for _, column := range [sortedColumns]int64{nodeColumn, instanceColumn, timeColumn} {
		w.structure(func() {
			w.integer(1, thriftInt32, column)
			w.field(2, thriftFalse) // descending
			w.field(3, thriftTrue)  // nulls first
		})
	}
	w.integer(5, thriftInt64, g.offset)
	w.integer(6, thriftInt64, g.length)
	w.integer(7, thriftInt16, int64(int16(ordinal)))
}

// footer returns the FileMetaData.
func (w *output) footer() ([]byte, error) {
	pairs := [][2]string{{formatKey, formatVersion}, {intervalKey, strconv.FormatInt(w.info.step().Microseconds(), 10)}, {setKey, w.info.Set}}
	if !w.isRollUp {
		described, err := json.Marshal(w.schema)
		if err != nil {
			return nil, err
		}
		pairs[2] = [2]string{schemaKey, string(described)}
	}
	// These only have to be near, to spare the footer growing.
	const perColumn, perChunk = 56, 16
	columns := w.columns
	rows, size := int64(0), len(pairs[2][1])+perColumn*len(columns)
	for i := range w.written {
		rows, size = rows+w.written[i].rows, size+len(w.written[i].metadata)+perChunk*len(columns)
	}
	t := thriftWriter{data: make([]byte, 0, size)}
	t.structure(func() {
		t.integer(1, thriftInt32, 2)
		t.list(2, thriftStruct, 1+len(columns))
		t.structure(func() {
			t.text(4, w.schema.Set)
			t.integer(5, thriftInt32, int64(len(columns)))
		})
		for i := range columns {
			t.structure(func() { t.schemaElement(i, &columns[i]) })
		}
		t.integer(3, thriftInt64, rows)
		t.list(4, thriftStruct, len(w.written))
		for i := range w.written {
			t.structure(func() { t.rowGroup(&w.written[i], i) })
		}
		t.keyValues(5, pairs...)
		t.text(6, "strobe")
		t.list(7, thriftStruct, len(columns))
		for range columns {
			t.union(1, func() {}) // the order that the type defines
		}
	})
	return t.data, nil
}

func (w *thriftWriter) schemaElement(column int, m *metric.Metric) {
	repetition := format.Required
	if isOptional(column) {
		repetition = format.Optional
	}
	w.integer(1, thriftInt32, int64(physicalType(m.Type)))
	w.integer(3, thriftInt32, int64(repetition))
	w.text(4, m.Name)
	annotate := func(converted deprecated.ConvertedType, logical int, fields func()) {
		w.integer(6, thriftInt32, int64(converted))
		w.field(10, thriftStruct)
		w.union(logical, fields)
	}
	switch {
	case column == timeColumn:
		annotate(deprecated.TimestampMicros, 8, func() {
			w.field(1, thriftTrue) // in UTC
			w.field(2, thriftStruct)
			w.union(2, func() {}) // microseconds
		})
	case m.Type == metric.Text:
		annotate(deprecated.UTF8, 1, func() {})
	case m.Type == metric.Uint:
		annotate(deprecated.Uint64, 10, func() {
			w.field(1, thriftByte)
			w.data = append(w.data, 64)
			w.field(2, thriftFalse) // signed
		})
	}
}
