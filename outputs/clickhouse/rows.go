package clickhouse

import (
	"encoding/hex"
	"fmt"

	"strobe/internal/rowcodec"
	"strobe/metric"
)

// The columns that come before a set's metrics.
const (
	atTime = iota
	atNode
	atInstance
	atJob
	atOffset
	atInterval
	atStore
	atPlace
	keyColumns
)

var keyFields = [keyColumns]field{
	atTime:     {name: "time", typ: metric.Int},
	atNode:     {name: "node", typ: metric.Text},
	atInstance: {name: "instance", typ: metric.Text},
	atJob:      {name: "job_id", typ: metric.Text},
	atOffset:   {name: "offset_us", typ: metric.Int, nullable: true},
	atInterval: {name: "_interval_us", typ: metric.Int},
	atStore:    {name: "_store", typ: metric.Text},
	atPlace:    {name: "_place", typ: metric.Uint},
}

const (
	// rowOrder ends in where the row lay in its journal, so a row sent twice is the same row.
	rowOrder = "node, instance, time, _store, _place"
	rowDay   = "intDiv(time, 86400000000)"
)

// columnOf returns the name of a metric's column. A server passes queries on to its shards
// with no quotes, and these names would then be read as values or keywords.
func columnOf(name string) string {
	switch name {
	case "null", "true", "false", "inf", "infinity", "nan", "not", "case", "interval", "select", "distinct", "all", "top":
		return "_" + name
	}
	return name
}

func setLayout(schema *metric.Schema) layout {
	fields := append([]field(nil), keyFields[:]...)
	for _, m := range withSummaries(schema).Metrics {
		fields = append(fields, field{columnOf(m.Name), m.Type, true})
	}
	return layout{name: schema.Set, fields: fields, shardBy: "node", engine: fmt.Sprintf("ReplacingMergeTree() PARTITION BY %s ORDER BY (%s)", rowDay, rowOrder)}
}

// batch is one insert: a set's rows of one day, in a block for each schema.
// They keep their own types until the table's are known.
type batch struct {
	batchKey
	entry  setEntry
	blocks map[*metric.Schema]block
}

type batchKey struct {
	set string
	day metric.Time
}

func (p *batch) add(store, node string, t *metric.Table, place uint64) {
	b := p.blocks[t.Schema]
	if b == nil {
		b = newBlock(setLayout(t.Schema).fields)
		p.blocks[t.Schema], p.entry.Schema = b, p.entry.Schema.Union(t.Schema)
	}
	p.entry.Interval, p.entry.Since = max(p.entry.Interval, metric.AssumedInterval(t.Interval)), min(p.entry.Since, t.Time)
	summaries := rowcodec.NewReader(t.Summaries)
	if summaries.Len() > 0 {
		p.entry.Rule = hex.EncodeToString(summaries.Bytes())
	}
	for i := range t.Rows {
		row := &t.Rows[i]
		b[atTime].addNumber(uint64(t.Time), true)
		b[atNode].addText(node, true)
		b[atInstance].addText(row.Instance, true)
		b[atJob].addText(row.Job, true)
		b[atOffset].addNumber(uint64(t.Offset), t.Offset != metric.NoOffset)
		b[atInterval].addNumber(uint64(t.Interval.Microseconds()), true)
		b[atStore].addText(store, true)
		b[atPlace].addNumber(place, true)
		for j, known := range row.Known {
			if c := &b[keyColumns+j]; c.typ == metric.Text {
				c.addText(row.Get(j, metric.Text).String(), known)
			} else {
				c.addNumber(row.Bits[j], known)
			}
		}
		for j := keyColumns + row.Len(); j < len(b); j++ {
			encoded := summaries.Bytes() // empty if the table has none
			b[j].addText(string(encoded), len(encoded) > 0)
		}
	}
}

// fitted returns the blocks with the same columns, in the table's types.
func (p *batch) fitted(types map[string]metric.Type) (blocks []block) {
	all := withSummaries(p.entry.Schema)
	for schema, b := range p.blocks {
		fitted := append(block(nil), b[:keyColumns]...)
		for i, at := range all.Positions(withSummaries(schema)) {
			if name := columnOf(all.Metrics[i].Name); at < 0 {
				fitted = append(fitted, nulls(field{name, types[name], true}, b.rows()))
			} else {
				fitted = append(fitted, b[keyColumns+at].as(types[name]))
			}
		}
		blocks = append(blocks, fitted)
	}
	return blocks
}

func (p *batch) fits(types map[string]metric.Type) bool {
	for _, m := range p.entry.Schema.Metrics {
		if typ, exists := types[columnOf(m.Name)]; !exists || typ.Widen(m.Type) != typ {
			return false
		}
	}
	return true
}
