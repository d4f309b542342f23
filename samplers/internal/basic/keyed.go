package basic

import (
	"bytes"
	"slices"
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
	keys     []byte
}

// keyedLine is small, and the keys are packed together, because caches are cold
// on every tick and misses are most of the cost.
type keyedLine struct {
	// keyBytes is the length of the key as printed, with any colon; or of all of
	// a line that has no value.
	keyBytes  int32
	scale     uint32
	column    int16 // -1 if not wanted
	whole     bool
	malformed bool
}

// newParser returns a parser that starts with no columns, and gets each from describe.
func (describe describer) newParser(declared *metric.Schema, filter source.Filter) source.Parser {
	p := &keyedParser{describe: describe, filter: filter, columns: source.NewColumns(declared.Set)}
	return p.parse
}

// declare returns the metrics for a list of keys and their help.
func (describe describer) declare(list [][2]string) (metrics []metric.Metric) {
	for _, entry := range list {
		m, _ := describe(entry[0], "", nil)
		metrics = append(metrics, m)
	}
	return metrics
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
	row, keys, ok := t.Add(""), p.keys, true
	for _, expected := range p.lines {
		n := int(expected.keyBytes)
		if len(data) < n || string(data[:n]) != string(keys[:n]) {
			return false, false
		}
		data, keys = data[n:], keys[n:]
		if expected.column >= 0 && len(data) > 0 && data[0] == ' ' {
			if taken := source.SetPlain(row, int(expected.column), data, uint64(expected.scale)); taken > 0 {
				data = skipLine(data[taken:])
				continue
			}
		}
		var rest []byte
		rest, data = source.NextLine(data)
		switch {
		case expected.whole != (len(rest) == 0), len(rest) > 0 && rest[0] > ' ':
			return false, false
		case expected.column >= 0:
			value, _ := source.NextField(rest)
			ok = source.SetScaled(row, int(expected.column), value, uint64(expected.scale)) && ok
		case expected.malformed:
			ok = false
		}
	}
	return ok, len(data) == 0
}

// skipLine is for a line's last few bytes, where a library search would cost more.
func skipLine(data []byte) []byte {
	for i, c := range data {
		if c == '\n' {
			return data[i+1:]
		}
	}
	return nil
}

func (p *keyedParser) learn(file []byte) {
	p.lines, p.keys = p.lines[:0], p.keys[:0]
	for data := file; len(data) > 0; {
		var line []byte
		line, data = source.NextLine(data)
		learned := p.learnLine(line, file)
		p.lines, p.keys = append(p.lines, learned), append(p.keys, line[:learned.keyBytes]...)
	}
}

func (p *keyedParser) learnLine(line, file []byte) keyedLine {
	key, afterKey := source.NextField(line)
	value, rest := source.NextField(afterKey)
	unit, _ := source.NextField(rest)
	// Any change to such a line makes us learn again.
	unusable := keyedLine{keyBytes: int32(len(line)), whole: true, malformed: len(key) > 0, column: -1}
	// Some kernels let an estimate dip below zero for a moment.
	if !isNumber(bytes.TrimPrefix(value, []byte("-"))) {
		return unusable
	}
	name := string(bytes.TrimSuffix(key, []byte(":")))
	m, scale := p.describe(name, string(unit), file)
	if scale == 0 {
		return unusable
	}
	learned := keyedLine{keyBytes: int32(len(line) - len(afterKey)), column: -1, scale: uint32(scale)}
	if p.filter.Keeps(m.Name) {
		learned.column = int16(p.columns.Add(name+" "+m.Unit, m))
		learned.malformed = learned.column < 0
	}
	return learned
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

// MetricOfKey returns the metric for a key of /proc/meminfo or /proc/vmstat in any
// letter case, and what its values are multiplied by. It returns "" if it cannot tell.
func MetricOfKey(set, key string) (name string, scale uint64) {
	if set == "vmstat" {
		m, scale := describeVmstat(strings.ToLower(key), "", nil)
		return m.Name, scale
	}
	for _, entry := range meminfoHelp {
		if set == "meminfo" && strings.EqualFold(key, entry[0]) {
			m, scale := describeMeminfo(entry[0], "", nil)
			return m.Name, scale
		}
	}
	return "", 0
}

// KeyOfMetric is the inverse of MetricOfKey.
func KeyOfMetric(set, name string) (key string, scale uint64) {
	stem, unit := source.CutUnit(name)
	keys := []string{stem, name}
	// These keys end in their unit already, and would give the same metric without it.
	if unit == "hugepages" && !strings.Contains(stem, "pmdmapped") || slices.Contains([]string{
		"nr_free", "nr_anon", "nr_file", "nr_page_table", "nr_sec_page_table", "nr_iommu",
		"nr_memmap", "nr_memmap_boot", "nr_balloon", "nr_kernel_file", "workingset",
	}, stem) {
		keys = []string{name}
	}
	if set == "meminfo" {
		keys = nil
		for _, entry := range meminfoHelp {
			keys = append(keys, entry[0])
		}
	}
	for _, key := range keys {
		if found, scale := MetricOfKey(set, key); found == name {
			return key, scale
		}
	}
	return "", 0
}
