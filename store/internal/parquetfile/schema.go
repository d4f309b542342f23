// Package parquetfile writes and reads the store's Parquet files.
package parquetfile

import (
	"slices"

	"github.com/parquet-go/parquet-go"

	"strobe/metric"
)

// Keys in a file's metadata.
const (
	formatKey   = "strobe.format"
	schemaKey   = "strobe.schema"
	intervalKey = "strobe.interval_us"

	formatVersion = "1"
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

func parquetSchema(schema *metric.Schema) *parquet.Schema {
	delta := func(n parquet.Node) parquet.Node { return parquet.Encoded(n, &parquet.DeltaBinaryPacked) }
	text := parquet.Encoded(parquet.String(), &parquet.RLEDictionary)
	byType := map[metric.Type]parquet.Node{
		metric.Uint:  parquet.Optional(delta(parquet.Uint(64))),
		metric.Int:   parquet.Optional(delta(parquet.Int(64))),
		metric.Float: parquet.Optional(parquet.Leaf(parquet.DoubleType)),
		metric.Text:  parquet.Optional(text),
	}
	names := metric.KeyColumns()
	nodes := []parquet.Node{delta(parquet.Timestamp(parquet.Microsecond)), text, byType[metric.Text], byType[metric.Text], byType[metric.Int]}
	for _, m := range schema.Metrics {
		names, nodes = append(names, m.Name), append(nodes, byType[m.Type])
	}
	root := orderedGroup{Group: parquet.Group{}}
	position := map[string]int{}
	for i, name := range names {
		root.Group[name], position[name] = nodes[i], i
	}
	root.fields = root.Group.Fields()
	slices.SortFunc(root.fields, func(a, b parquet.Field) int { return position[a.Name()] - position[b.Name()] })
	return parquet.NewSchema(schema.Set, root)
}

// orderedGroup keeps its columns in our order. parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }
