// Package csvin reads rows from CSV files as people really save them.
package csvin

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"strobe/internal/csvtext"
	"strobe/metric"
)

// Options says how to read a file.
type Options struct {
	Set string
	// Describe returns the metric for a column. If its type is not certain, the
	// values decide.
	Describe func(name string) (m metric.Metric, certain bool)
	// Zone applies to times that name none. If it is nil, they are refused.
	Zone *time.Location
	// Decimal is ',' or '.', or 0 to refuse numbers that could have either.
	Decimal byte
}

// Sink takes a node's table, which it must not keep.
type Sink func(node string, t *metric.Table) error

// Read gives every row of a file to sink, or fails naming the line.
func Read(name string, input io.Reader, options Options, sink Sink) error {
	records, header, skipped, err := findHeader(input)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	p := parser{options: options, sink: sink, instances: map[string]bool{}}
	if err := p.setHeader(header); err != nil {
		return fmt.Errorf("%s:%d: %w", name, skipped, err)
	}
	for {
		record, err := records.Read()
		var syntax *csv.ParseError
		switch {
		case err == io.EOF:
			return p.flush()
		case errors.As(err, &syntax):
			return fmt.Errorf("%s:%d: %w", name, skipped+syntax.StartLine, syntax.Err)
		case err != nil:
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := p.addRecord(record); err != nil {
			line, _ := records.FieldPos(0)
			return fmt.Errorf("%s:%d: %w", name, skipped+line, err)
		}
	}
}

type parser struct {
	options Options
	sink    Sink

	header []string
	// keys maps the key columns to their fields, and fields the metrics to theirs.
	keys    map[string]int
	fields  []int
	schema  *metric.Schema
	certain []bool
	// seen marks the columns that have had a value.
	seen   []bool
	values []metric.Value

	// Successive rows of one node and moment make one table.
	node      string
	table     metric.Table
	instances map[string]bool
}

func (p *parser) setHeader(header []string) error {
	p.header, p.keys, p.schema = header, map[string]int{}, &metric.Schema{Set: p.options.Set}
	p.fields, p.certain = nil, nil
	for i, name := range header {
		switch {
		case name == "":
		case slices.Index(header, name) < i:
			return fmt.Errorf("two columns are named %s", name)
		case slices.Contains(metric.KeyColumns(), name):
			p.keys[name] = i
		default:
			m, certain := p.options.Describe(name)
			p.schema.Metrics, p.certain, p.fields = append(p.schema.Metrics, m), append(p.certain, certain), append(p.fields, i)
		}
	}
	p.seen, p.values = make([]bool, len(p.fields)), make([]metric.Value, len(p.fields))
	return p.schema.Validate()
}

func (p *parser) addRecord(record []string) error {
	if !slices.ContainsFunc(record, func(field string) bool { return strings.TrimSpace(field) != "" }) {
		return nil
	}
	if header := asHeader(record); header != nil { // files that were joined end to end
		return p.setHeader(header)
	}
	if len(record) < len(p.header) {
		return fmt.Errorf("%d fields, and the header has %d; is the file cut short?", len(record), len(p.header))
	}
	for i, field := range record {
		if (i >= len(p.header) || p.header[i] == "") && strings.TrimSpace(field) != "" {
			return fmt.Errorf("field %d, %.60q, has no name in the header", i+1, field)
		}
	}
	if err := p.parseValues(record); err != nil {
		return err
	}
	return p.addRow(record)
}

func (p *parser) key(record []string, name string) string {
	if i, ok := p.keys[name]; ok {
		return csvtext.Unguard(decodeText(strings.TrimSpace(record[i])))
	}
	return ""
}

func (p *parser) addRow(record []string) error {
	node, instance, job := p.key(record, "node"), p.key(record, "instance"), p.key(record, "job_id")
	at, err := parseTime(p.key(record, "time"), p.options.Zone)
	if err != nil {
		return err
	}
	if err := metric.CheckNodeName(node); err != nil {
		return err
	}
	if err := metric.CheckJobID(job); job != "" && err != nil {
		return err
	}
	if len(instance) > metric.MaxTextBytes {
		return fmt.Errorf("an instance may have at most %d bytes", metric.MaxTextBytes)
	}
	offset, err := p.parseOffset(p.key(record, "offset_us"))
	if err != nil {
		return err
	}

	const mostRows = 128
	t := &p.table
	if node != p.node || at != t.Time || offset != t.Offset || p.schema != t.Schema || p.instances[instance] || len(t.Rows) == mostRows {
		if err := p.flush(); err != nil {
			return err
		}
		t.Reset(p.schema)
		p.node, t.Time, t.Offset = strings.Clone(node), at, offset
	}
	p.instances[instance] = true
	row := t.Add(instance)
	row.Job = job
	for i, value := range p.values {
		row.Set(i, value)
	}
	return nil
}

func (p *parser) parseOffset(field string) (metric.Offset, error) {
	if isNull(field) {
		return metric.NoOffset, nil
	}
	value, err := parseNumber(field, p.options.Decimal)
	offset, intErr := strconv.ParseInt(value.String(), 10, 48)
	if err != nil || intErr != nil {
		return 0, fmt.Errorf("offset_us %.60q is not a whole number of microseconds", field)
	}
	return metric.Offset(offset), nil
}

func (p *parser) parseValues(record []string) error {
	for i, at := range p.fields {
		m := p.schema.Metrics[i]
		value, err := p.parseValue(i, strings.TrimSpace(record[at]))
		if err != nil {
			return fmt.Errorf("column %s: %w", m.Name, err)
		}
		if !value.IsNull() {
			if typ := columnType(m.Type, p.seen[i] || p.certain[i], value); typ != m.Type {
				p.schema = &metric.Schema{Set: p.schema.Set, Metrics: slices.Clone(p.schema.Metrics)}
				p.schema.Metrics[i].Type = typ
			}
			p.seen[i], value = true, convert(value, p.schema.Metrics[i].Type)
		}
		p.values[i] = value
	}
	return nil
}

func (p *parser) parseValue(column int, field string) (metric.Value, error) {
	m := p.schema.Metrics[column]
	if m.Type != metric.Text {
		if isNull(field) {
			return metric.Value{}, nil
		}
		value, err := parseNumber(field, p.options.Decimal)
		if x, _ := value.Float(); err == nil && x < 0 && p.certain[column] && m.Type == metric.Uint {
			return metric.Value{}, fmt.Errorf("%s is negative", field)
		}
		if !errors.Is(err, errNotNumber) || p.certain[column] || p.seen[column] || m.Kind == metric.Counter {
			return value, err
		}
	}
	if field = csvtext.Unguard(decodeText(field)); len(field) > metric.MaxTextBytes {
		return metric.Value{}, fmt.Errorf("a text may have at most %d bytes", metric.MaxTextBytes)
	}
	return metric.TextValue(field), nil
}

func (p *parser) flush() error {
	clear(p.instances)
	if len(p.table.Rows) == 0 {
		return nil
	}
	return p.sink(p.node, &p.table)
}
