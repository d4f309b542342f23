package basic

import (
	"bytes"
	"strings"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// describer declares the metric for a line of a keyed file, given the line's
// key, the unit printed after its value, and the whole file. The value is
// multiplied by scale, which is 0 if the line makes no sense.
type describer func(key, unit string, file []byte) (m metric.Metric, scale uint64)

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
	// start is the key as printed, with any colon; or all of a line that has no value.
	start     string
	whole     bool
	malformed bool
	column    int // -1 if not wanted
	scale     uint64
}

func (l *keyedLine) matches(line []byte) bool {
	n := len(l.start)
	if l.whole {
		return string(line) == l.start
	}
	return len(line) > n && line[n] <= ' ' && string(line[:n]) == l.start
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
		if !expected.matches(line) {
			return false, false
		}
		if expected.column >= 0 {
			value, _ := source.NextField(line[len(expected.start):])
			ok = source.SetScaled(row, expected.column, value, expected.scale) && ok
		} else if expected.malformed {
			ok = false
		}
	}
	return ok, len(data) == 0
}

func (p *keyedParser) learn(file []byte) {
	p.lines = p.lines[:0]
	for data := file; len(data) > 0; {
		var line []byte
		line, data = source.NextLine(data)
		p.lines = append(p.lines, p.learnLine(line, file))
	}
}

func (p *keyedParser) learnLine(line, file []byte) keyedLine {
	key, afterKey := source.NextField(line)
	value, rest := source.NextField(afterKey)
	unit, _ := source.NextField(rest)
	// Any change to such a line makes us learn again.
	unusable := keyedLine{start: string(line), whole: true, malformed: len(key) > 0, column: -1}
	// Some kernels let an estimate dip below zero for a moment.
	if !isNumber(bytes.TrimPrefix(value, []byte("-"))) {
		return unusable
	}
	name := string(bytes.TrimSuffix(key, []byte(":")))
	m, scale := p.describe(name, string(unit), file)
	if scale == 0 {
		return unusable
	}
	learned := keyedLine{start: string(line[:len(line)-len(afterKey)]), column: -1, scale: scale}
	if p.filter.Keeps(m.Name) {
		learned.column = p.columns.Add(name+" "+m.Unit, m)
		learned.malformed = learned.column < 0
	}
	return learned
}

// cutUnit splits a metric's name before its last word.
func cutUnit(name string) (stem, unit string) {
	cut := strings.LastIndexByte(name, '_')
	return name[:max(cut, 0)], name[cut+1:]
}

// helpFor looks a key up in a list of keys and their help.
func helpFor(key string, list [][2]string) string {
	for _, entry := range list {
		if entry[0] == key {
			return entry[1]
		}
	}
	return ""
}
