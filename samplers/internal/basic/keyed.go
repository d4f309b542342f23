package basic

import (
	"bytes"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// describer declares the metric for a line of a keyed file, given the line's
// key and the unit printed after its value. The value is multiplied by scale.
type describer func(key, unit string) (m metric.Metric, scale uint64)

// keyedParser reads "key value [unit]" lines into one row. The keys differ
// between kernels, so it learns them, and afterwards expects each line to
// start as it did last time.
type keyedParser struct {
	describe describer
	filter   source.Filter
	columns  *source.Columns
	lines    []keyedLine
}

type keyedLine struct {
	key    string // as printed, with any colon
	column int    // -1 if not wanted
	scale  uint64
}

func newKeyedParser(set string, describe describer, filter source.Filter) parser {
	p := &keyedParser{describe: describe, filter: filter, columns: source.NewColumns(set)}
	return p.parse
}

func (p *keyedParser) parse(data []byte, t *metric.Table) bool {
	ok, sameKeys := p.fill(data, t)
	if !sameKeys {
		p.learn(data)
		ok, _ = p.fill(data, t)
	}
	return ok && len(data) > 0
}

func (p *keyedParser) fill(data []byte, t *metric.Table) (ok, sameKeys bool) {
	t.Reset(p.columns.Schema())
	row, ok := t.Add(""), true
	for i := range p.lines {
		expected := &p.lines[i]
		var line []byte
		line, data = source.NextLine(data)
		n := len(expected.key)
		if len(line) < n || string(line[:n]) != expected.key || n < len(line) && line[n] > ' ' {
			return false, false
		}
		if expected.column >= 0 {
			value, _ := source.NextField(line[n:])
			ok = source.SetScaled(row, expected.column, value, expected.scale) && ok
		} else if expected.scale == 0 {
			ok = false
		}
	}
	return ok, len(data) == 0
}

// learn notes the key of each line. A line that is not understood gets a scale
// of 0 and no column.
func (p *keyedParser) learn(data []byte) {
	p.lines = p.lines[:0]
	for len(data) > 0 {
		var line []byte
		line, data = source.NextLine(data)
		key, rest := source.NextField(line)
		value, rest := source.NextField(rest)
		unit, _ := source.NextField(rest)
		entry := keyedLine{key: string(line[:bytes.Index(line, key)+len(key)]), column: -1}

		name := bytes.TrimSuffix(key, []byte(":"))
		_, isNumber := source.ParseInt(value)
		if _, isLarge := source.ParseUint(value); isNumber || isLarge {
			var m metric.Metric
			if m, entry.scale = p.describe(string(name), string(unit)); p.filter.Keeps(m.Name) {
				entry.column = p.columns.Add(string(name), m)
			}
		} else if len(key) == 0 {
			entry.scale = 1
		} else {
			// Any change to the line then makes us learn again.
			entry.key = string(line)
		}
		p.lines = append(p.lines, entry)
	}
}
