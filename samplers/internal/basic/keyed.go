package basic

import (
	"bytes"
	"encoding/binary"
	"math/bits"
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
// between kernels, so it learns them. Most values stand still between two ticks,
// so afterwards it parses only the lines that differ from last time.
type keyedParser struct {
	describe describer
	filter   source.Filter
	columns  *source.Columns
	// text is the last file, and lines and values are what was made of it.
	text   []byte
	lines  []keyedLine
	values metric.Vector
}

// keyedLine is small, because caches are cold on every tick and misses are most of the cost.
type keyedLine struct {
	// length counts the newline too.
	length int32
	// valueAt follows the key and one blank. It is 0 if the line is of no use.
	valueAt   int32
	scale     uint32
	column    int16 // -1 if not wanted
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
	if sameKeys := p.update(data); !sameKeys {
		p.learn(data)
	}
	p.text = append(p.text[:0], data...)
	t.Reset(p.columns.Schema())
	t.Add("").CopyFrom(&p.values)
	return len(data) > 0 && !slices.ContainsFunc(p.lines, func(line keyedLine) bool { return line.malformed })
}

// update takes the values of the lines that have changed. It gives up at one that has changed in kind.
func (p *keyedParser) update(data []byte) (sameKeys bool) {
	before := p.text
	same := commonPrefix(data, before)
	for i := range p.lines {
		line := &p.lines[i]
		length := int(line.length)
		if same >= length {
			data, before, same = data[length:], before[length:], same-length
			continue
		}
		if line.valueAt == 0 || same < int(line.valueAt) {
			return false
		}
		rest, hasValue := p.readLine(line, data)
		if !hasValue {
			return false
		}
		data, before = rest, before[length:]
		same = commonPrefix(data, before)
	}
	return len(data) == 0
}

// commonPrefix returns how many bytes a and b begin with alike.
func commonPrefix(a, b []byte) int {
	n, limit := 0, min(len(a), len(b))
	for ; n+8 <= limit; n += 8 {
		if differing := binary.LittleEndian.Uint64(a[n:n+8]) ^ binary.LittleEndian.Uint64(b[n:n+8]); differing != 0 {
			return n + bits.TrailingZeros64(differing)/8
		}
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}

// readLine takes the length and the value of the line that data begins with, and returns the lines after it.
func (p *keyedParser) readLine(line *keyedLine, data []byte) (rest []byte, hasValue bool) {
	text, rest := source.NextLine(data)
	line.length = int32(len(data) - len(rest))
	field, _ := source.NextField(text[line.valueAt:])
	value, ok := source.ParseScaled(field, uint64(line.scale))
	if line.column >= 0 {
		p.values.Bits[line.column], p.values.Known[line.column], line.malformed = value, ok, !ok
	}
	return rest, ok || isValue(field)
}

// isValue allows a minus, since some kernels let an estimate dip below zero for a moment.
func isValue(field []byte) bool { return isNumber(bytes.TrimPrefix(field, []byte("-"))) }

// learn takes all of a file anew.
func (p *keyedParser) learn(file []byte) {
	p.lines = p.lines[:0]
	for data := file; len(data) > 0; {
		var line []byte
		line, data = source.NextLine(data)
		p.lines = append(p.lines, p.learnLine(line, file))
	}
	p.values.Reset(len(p.columns.Schema().Metrics))
	p.ignoreRepeatedKeys()
	for i := range p.lines {
		file, _ = p.readLine(&p.lines[i], file)
	}
}

// ignoreRepeatedKeys leaves each column to the last of its lines, whichever of them changes.
func (p *keyedParser) ignoreRepeatedKeys() {
	var taken [metric.MaxMetrics]bool
	for i, line := range slices.Backward(p.lines) {
		if line.column < 0 {
			continue
		}
		if taken[line.column] {
			p.lines[i].column = -1
		}
		taken[line.column] = true
	}
}

func (p *keyedParser) learnLine(line, file []byte) keyedLine {
	key, afterKey := source.NextField(line)
	value, rest := source.NextField(afterKey)
	unit, _ := source.NextField(rest)
	// Any change to such a line makes us learn again.
	unusable := keyedLine{malformed: len(key) > 0, column: -1}
	if !isValue(value) {
		return unusable
	}
	name := string(bytes.TrimSuffix(key, []byte(":")))
	m, scale := p.describe(name, string(unit), file)
	if scale == 0 {
		return unusable
	}
	learned := keyedLine{valueAt: int32(len(line) - len(afterKey) + 1), column: -1, scale: uint32(scale)}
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
