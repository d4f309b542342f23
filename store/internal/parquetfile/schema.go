// Package parquetfile writes and reads the store's Parquet files.
//
// It encodes pages itself, straight from and to vectors: going through the
// library's values costs several times more, and fixes each column's encoding
// in advance. It reads only what it writes. The pages of all columns break at
// the same rows, so a reader skips or decodes a block of rows as a whole.
package parquetfile

import (
	"github.com/parquet-go/parquet-go/format"

	"strobe/metric"
)

// Keys in a file's metadata.
const (
	formatKey   = "strobe.format"
	schemaKey   = "strobe.schema"
	intervalKey = "strobe.interval_us"
	// setKey is in roll-ups, which have no schemaKey. Those of the first release lack it.
	setKey = "strobe.set"
	// checksumsKey is a column chunk's, for its offset index and then its column index.
	checksumsKey = "strobe.crc"
	// encodingsKey is a column chunk's too, if its pages of numbers differ in their encodings. It has a digit for each page.
	encodingsKey = "strobe.encodings"

	formatVersion = "1"
	magic         = "PAR1"
)

// The positions of the key columns. Metrics follow them.
const (
	timeColumn = iota
	nodeColumn
	instanceColumn
	jobColumn
	offsetColumn
	keyColumns
)

// summaryInstance has row groups of its own in a roll-up, since views of many
// nodes want it alone, and it may be one among hundreds.
const summaryInstance = metric.AllInstances

// columnsOf returns the key columns and then the metrics.
func columnsOf(schema *metric.Schema) []metric.Metric {
	types := [keyColumns]metric.Type{metric.Int, metric.Text, metric.Text, metric.Text, metric.Int}
	columns := make([]metric.Metric, 0, keyColumns+len(schema.Metrics))
	for i, name := range metric.KeyColumns() {
		columns = append(columns, metric.Metric{Name: name, Type: types[i]})
	}
	return append(columns, schema.Metrics...)
}

func isOptional(column int) bool { return column > nodeColumn }

func physicalType(typ metric.Type) format.Type {
	return [...]format.Type{metric.Uint: format.Int64, metric.Int: format.Int64, metric.Float: format.Double, metric.Text: format.ByteArray}[typ]
}

// typeOf takes whether a column has a converted type, which among integers only the unsigned have.
func typeOf(physical format.Type, converted bool) metric.Type {
	switch {
	case physical == format.ByteArray:
		return metric.Text
	case physical == format.Double:
		return metric.Float
	case converted:
		return metric.Uint
	}
	return metric.Int
}
