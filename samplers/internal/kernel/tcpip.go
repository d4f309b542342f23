package kernel

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"time"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

type tcpipOptions struct {
	// All has every counter of the kernel read, about 400, in place of a selection.
	All bool `toml:"all"`
}

func tcpip() source.Definition {
	def := source.Definition{
		Name: "tcpip",
		Help: "IP, ICMP, TCP and UDP, from snmp, snmp6, netstat, sockstat and sockstat6 in /proc/net. " +
			"The TCP counters cover both IPv4 and IPv6.",
		Extra: "With `all = true`, the rest of snmp, snmp6 and netstat follow, some 400 values. Each is named by its protocol, " +
			"the kernel's name in lower case with underscores, and its unit: `tcp_fast_retrans_events`.",
		Describe:    describeNetValue,
		MinInterval: 10 * time.Second,
		NeverBlocks: true,
		Options:     func() any { return &tcpipOptions{} },
		New:         openTCPIP,
	}
	for _, v := range usualNetValues() {
		def.Metrics = append(def.Metrics, v.metric)
	}
	return def
}

type tcpipSampler struct {
	filter source.Filter
	all    bool
	files  []netFile
	denial source.Denial

	columns *source.Columns
	// declared are the first columns. Those that are learnt later are all unsigned.
	declared []metric.Metric
	// unwanted holds the keys that were met and given no column.
	unwanted map[string]bool
	key      []byte
	// values gathers a reading, during which the schema may grow.
	values metric.Row
}

type netFile struct {
	*source.File
	parse func(data []byte) bool
	// A file may be missing, as without IPv6, but it may not vanish.
	seen bool
}

func openTCPIP(env source.Env) (source.Sampler, error) {
	s := &tcpipSampler{
		filter:   env.Filter,
		all:      env.Options.(*tcpipOptions).All,
		columns:  source.NewColumns(env.Schema.Set),
		unwanted: map[string]bool{},
	}
	declared := usualNetValues()
	needed := map[string]bool{"snmp": s.all, "snmp6": s.all, "netstat": s.all}
	if s.all {
		declared = append(declared, otherNetGauges()...)
	}
	for _, v := range declared {
		if s.addColumn(v.key, v.metric) >= 0 {
			needed[v.file] = true
		}
	}
	s.declared = s.columns.Schema().Metrics
	for _, f := range []struct {
		name  string
		parse func([]byte) bool
	}{
		{"snmp", s.parseTables}, {"netstat", s.parseTables}, {"snmp6", s.parseList},
		{"sockstat", s.parsePairs}, {"sockstat6", s.parsePairs},
	} {
		if path := env.Path("proc/net", f.name); needed[f.name] {
			s.files = append(s.files, netFile{File: source.NewQuickFile(path), parse: f.parse, seen: source.Exists(path)})
		}
	}
	if !slices.ContainsFunc(s.files, func(f netFile) bool { return f.seen }) {
		return nil, source.Absent("no protocol statistics to read in %s", env.Path("proc/net"))
	}
	return s, nil
}

// addColumn returns -1 for a value that is not wanted.
func (s *tcpipSampler) addColumn(key string, m metric.Metric) int {
	column := -1
	if s.filter.Keeps(m.Name) {
		column = s.columns.Add(key, m)
	}
	if column < 0 && len(s.unwanted) < metric.MaxMetrics {
		s.unwanted[key] = true
	}
	return column
}

func (s *tcpipSampler) Sample(t *metric.Table) error {
	s.values.Reset(len(s.columns.Schema().Metrics))
	var fault error
	for i := range s.files {
		f := &s.files[i]
		err := parseFile(f.File, f.parse)
		f.seen = f.seen || !errors.Is(err, fs.ErrNotExist)
		if f.seen {
			fault = cmp.Or(fault, err)
		}
	}
	t.Reset(s.columns.Schema())
	t.Add("").CopyFrom(&s.values.Vector)
	return s.denial.Explain(fault)
}

// parseTables reads pairs of lines: "Udp: InDatagrams NoPorts", then "Udp: 45 0".
func (s *tcpipSampler) parseTables(data []byte) bool {
	ok := len(data) > 0
	for len(data) > 0 {
		var heading []byte
		heading, data = source.NextLine(data)
		line, rest := source.NextLine(data)
		protocol, names, _ := bytes.Cut(heading, []byte(":"))
		again, values, isPair := bytes.Cut(line, []byte(":"))
		if !isPair || !bytes.Equal(protocol, again) {
			ok = ok && len(heading) == 0
			continue
		}
		data = rest
		// With a field missing, the rest would land under the wrong names.
		if countFields(names) != countFields(values) {
			ok = false
			continue
		}
		for name := range bytes.FieldsSeq(names) {
			var value []byte
			value, values = source.NextField(values)
			ok = s.set(protocol, name, value, s.all) && ok
		}
	}
	return ok
}

func countFields(line []byte) (count int) {
	for field, rest := source.NextField(line); len(field) > 0; field, rest = source.NextField(rest) {
		count++
	}
	return count
}

// parseList reads lines such as "Udp6InDatagrams 45".
func (s *tcpipSampler) parseList(data []byte) bool {
	ok := len(data) > 0
	for line := range bytes.Lines(data) {
		key, rest := source.NextField(line)
		value, _ := source.NextField(rest)
		cut := bytes.IndexByte(key, '6') + 1
		ok = (len(key) == 0 || cut > 0 && s.set(key[:cut], key[cut:], value, s.all)) && ok
	}
	return ok
}

// parsePairs reads lines such as "UDP: inuse 3 mem 1".
func (s *tcpipSampler) parsePairs(data []byte) bool {
	ok := len(data) > 0
	for line := range bytes.Lines(data) {
		protocol, rest, found := bytes.Cut(line, []byte(":"))
		ok = ok && found
		for name, rest := source.NextField(rest); len(name) > 0; name, rest = source.NextField(rest) {
			var value []byte
			value, rest = source.NextField(rest)
			ok = s.set(protocol, name, value, false) && ok
		}
	}
	return ok
}

// set keeps a value if it is wanted, and reports whether it is sound. With
// learn, a key that is new becomes a counter.
func (s *tcpipSampler) set(protocol, name, text []byte, learn bool) bool {
	s.key = append(append(append(s.key[:0], protocol...), ':'), name...)
	column, known := s.columns.Lookup(s.key)
	if !known {
		if !learn || s.unwanted[string(s.key)] {
			return true
		}
		if _, isCount := source.ParseUint(text); !isCount {
			return false
		}
		column = s.addColumn(string(s.key), nameNetCounter(string(s.key)))
		if column < 0 {
			return true
		}
		s.values.Append(metric.Value{})
	}
	if column >= len(s.declared) || s.declared[column].Type == metric.Uint {
		return source.SetScaled(&s.values, column, text, 1)
	}
	level, ok := source.ParseInt(text)
	if ok {
		s.values.Set(column, metric.IntValue(level))
	}
	return ok
}

func (s *tcpipSampler) Close() {
	for _, f := range s.files {
		f.Close()
	}
}
