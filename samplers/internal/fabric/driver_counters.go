package fabric

import (
	"path/filepath"
	"slices"
	"strings"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

const (
	driverPrefix = "hw_"
	driverHelp   = "A counter that the driver defines"
	driverNaming = "the name is `hw_`, then the file's name in lower case, then `_count` unless it ends in `bytes`"
)

// driverCounter is a counter that is known by its file's name alone.
type driverCounter struct{ file, help string }

func (c driverCounter) metric() metric.Metric {
	stem := driverPrefix + metric.Identifier(c.file)
	if stem, isBytes := strings.CutSuffix(stem, "_bytes"); isBytes {
		return source.Counter(stem, "bytes", c.help)
	}
	return source.Counter(stem, "count", c.help)
}

func describeDriverCounter(name string) (metric.Metric, bool) {
	file, ok := strings.CutPrefix(name, driverPrefix)
	m := driverCounter{strings.TrimSuffix(file, "_count"), driverHelp}.metric()
	return m, ok && m.Name == name
}

// catalogue lists the driver counters that are read by default.
type catalogue []driverCounter

func (c catalogue) patterns() []source.Pattern {
	patterns := make([]source.Pattern, len(c))
	for i, counter := range c {
		patterns[i] = source.Pattern(counter.file)
	}
	return patterns
}

// selection gives columns to the driver counters that a site wants. A counter
// that no device has gets none.
type selection struct {
	columns  *source.Columns
	known    catalogue
	patterns []source.Pattern
	decode   source.Decoder
}

// scanner lists the devices of a fabric, with the driver counters that are selected.
type scanner func(source.Env, *selection) ([]source.Member, error)

// define completes def, which has a fabric's standard metrics, with the driver
// counters. The last arguments are those of source.OpenGroup.
func (c catalogue) define(def source.Definition, decode source.Decoder, scan scanner, what, dir string) source.Definition {
	standard := def.Metrics
	for _, counter := range c {
		def.Metrics = append(def.Metrics, counter.metric())
	}
	def.Describe = describeDriverCounter
	def.Lacking = source.Without(dir)
	def.Options = func() any { return &options{HWCounters: c.patterns()} }
	def.New = func(env source.Env) (source.Sampler, error) {
		columns := source.NewColumns(def.Name, standard...)
		s := &selection{columns: columns, known: c, patterns: env.Options.(*options).HWCounters, decode: decode}
		withColumns := func(env source.Env) (*metric.Schema, []source.Member, error) {
			members, err := scan(env, s)
			return columns.Schema(), members, err
		}
		return source.OpenGroup(withColumns, what, dir)(env)
	}
	return def
}

// addTo adds the wanted counters in dirs. Of two with one name, the first wins.
func (s *selection) addTo(m *source.Member, dirs ...string) error {
	taken := map[string]bool{"lifespan": true} // a setting, not a counter
	for _, dir := range dirs {
		files, err := s.candidates(dir)
		if err != nil {
			return err
		}
		for _, file := range files {
			if taken[file] || !m.Add(0, s.decode, filepath.Join(dir, file)) {
				continue
			}
			taken[file] = true
			last := len(m.Attributes) - 1
			m.Attributes[last].Column = s.column(file)
			if m.Attributes[last].Column < 0 {
				m.Attributes = m.Attributes[:last]
			}
		}
	}
	return nil
}

// candidates lists dir only for wildcards, since it can hold 1,400 files.
func (s *selection) candidates(dir string) ([]string, error) {
	var literals []string
	for _, pattern := range s.patterns {
		if strings.ContainsAny(string(pattern), `*?[\/`) {
			files, err := source.EntryNames(dir)
			wanted := source.Filter{Include: s.patterns}
			return slices.DeleteFunc(files, func(file string) bool { return !wanted.Keeps(file) }), err
		}
		literals = append(literals, string(pattern))
	}
	return literals, nil
}

func (s *selection) column(file string) int {
	counter := driverCounter{file, driverHelp}
	if i := slices.IndexFunc(s.known, func(c driverCounter) bool { return c.file == file }); i >= 0 {
		counter = s.known[i]
	}
	return s.columns.Add(file, counter.metric())
}
