package site

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"strobe/internal/pattern"
	"strobe/internal/textfile"
	"strobe/metric"
	"strobe/samplers/internal/source"
)

// maxFiles bounds the descriptors that stay open.
const maxFiles = 2048

var (
	errNoMatch  = errors.New("no file matches")
	errNoKey    = errors.New("no line starts with the key")
	errNoNumber = errors.New("the field does not hold a number")
)

func file() source.Definition {
	return source.Definition{
		Name:     "file",
		Help:     "A site's own numbers, read from the files that `[[samplers.file.metrics]]` tables name.",
		Instance: "the table's `instance`, followed by the names that the wildcards in its path matched: `thermal_zone0`",
		Extra:    "Each table gives a column, named by its `name` and `unit`.",
		Options:  func() any { return &fileOptions{} },
		New:      openFiles,
		Lacking:  func(env source.Env) bool { return len(env.Options.(*fileOptions).Metrics) == 0 },
	}
}

type fileSampler struct {
	env     source.Env
	metrics []fileMetric
	guard   source.Guard
	decoder textfile.Decoder

	schema *metric.Schema
	// needs is what each column has had to hold so far.
	needs     []needs
	instances []string
	values    []fileValue
	// problem says which tables the last scan could not serve.
	problem error
	// excess is set while files are left out.
	excess error
}

// fileValue is one value of the set, and where it comes from.
type fileValue struct {
	valueID
	row, column int
	file        *source.File
	value       number
}

type valueID struct {
	metric *fileMetric
	match
}

func openFiles(env source.Env) (source.Sampler, error) {
	metrics := env.Options.(*fileOptions).Metrics
	if len(metrics) == 0 {
		return nil, source.Absent("no files are configured; add a [[samplers.file.metrics]] table with name, unit and path")
	}
	s := &fileSampler{env: env, metrics: metrics, needs: make([]needs, len(metrics))}
	columns := source.NewColumns("file")
	for i := range metrics {
		declared := metrics[i].declare()
		column := columns.Add(declared.Name, declared)
		if column < 0 {
			return nil, fmt.Errorf("%q cannot name a metric", declared.Name)
		}
		if !isWhole(metrics[i].scale()) {
			s.needs[column] = needsFraction
		}
	}
	s.schema = columns.Schema()
	_ = s.Rescan() // checkAccess looks at its problems
	if err := s.checkAccess(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// checkAccess returns an error if there is no file that may be read.
func (s *fileSampler) checkAccess() error {
	err := s.problem
	for i := range s.values {
		_, err = s.values[i].read(&s.decoder)
		if !errors.Is(err, fs.ErrPermission) {
			return nil
		}
	}
	switch {
	case err == nil:
		return source.Absent("include and exclude leave no file to read")
	case errors.Is(err, errNoMatch) && !errors.Is(err, fs.ErrPermission):
		return source.Absent("%v", err)
	}
	return source.Classify(err)
}

// Rescan leaves its problems to Sample, which reports them on every tick.
func (s *fileSampler) Rescan() error {
	s.guard.Forbid(s.env.Secrets)
	previous := make(map[valueID]*source.File, len(s.values))
	for _, v := range s.values {
		previous[v.valueID] = v.file
	}
	s.values, s.instances, s.problem = s.values[:0], s.instances[:0], nil
	rows, filled := map[string]int{}, map[[2]int]bool{}
	matches := make([][]match, len(s.metrics))
	for i := range s.metrics {
		matches[i] = s.find(&s.metrics[i])
	}
	s.trimLongest(matches)
	for i := range s.metrics {
		m := &s.metrics[i]
		name := m.declare().Name
		column := s.schema.Index(name)
		for _, found := range matches[i] {
			row, known := rows[found.instance]
			if !known {
				row, s.instances = len(rows), append(s.instances, found.instance)
				rows[found.instance] = row
			}
			if filled[[2]int{row, column}] {
				s.noteProblem(name, fmt.Errorf("%s is a second file for instance %q", found.path, found.instance))
				continue
			}
			filled[[2]int{row, column}] = true
			id := valueID{m, found}
			if previous[id] == nil {
				previous[id] = s.guard.NewFile(found.path)
			}
			s.values = append(s.values, fileValue{valueID: id, row: row, column: column, file: previous[id]})
			delete(previous, id)
		}
	}
	for _, gone := range previous {
		gone.Close()
	}
	return nil
}

// find returns the files of one table.
func (s *fileSampler) find(m *fileMetric) []match {
	name := m.declare().Name
	matches, err := glob(match{s.env.Root, m.Instance}, m.pathParts())
	if err == nil && len(matches) == 0 {
		err = fmt.Errorf("%w %s", errNoMatch, s.env.Path(m.Path))
	}
	if err != nil {
		s.noteProblem(name, source.Classify(err))
	}
	return slices.DeleteFunc(matches, func(found match) bool { return !s.env.Filter.Keeps(cmp.Or(found.instance, name)) })
}

// trimLongest cuts the tables with the most files to one length, at which all fit in the set.
func (s *fileSampler) trimLongest(tables [][]match) {
	fits := func(most int) bool {
		files, instances := 0, map[string]bool{}
		for _, matches := range tables {
			for _, found := range matches[:min(len(matches), most)] {
				files++
				instances[found.instance] = true
			}
		}
		return files <= maxFiles && len(instances)*len(s.schema.Metrics) <= maxValues
	}
	s.excess = nil
	if fits(maxFiles + 1) {
		return
	}
	most := largestFitting(maxFiles, fits)
	for i, matches := range tables {
		if len(matches) > most {
			tables[i] = matches[:most]
			s.excess = cmp.Or(s.excess, metric.Excessf("%s: some files are left out, as they take the set past %d files, or past %d instances times metrics",
				s.metrics[i].declare().Name, maxFiles, maxValues))
		}
	}
}

// noteProblem keeps the first problem of a scan, but any other before a lack of
// matches, which is normal where one configuration serves unlike nodes.
func (s *fileSampler) noteProblem(name string, err error) {
	if s.problem == nil || errors.Is(s.problem, errNoMatch) && !errors.Is(err, errNoMatch) {
		s.problem = fmt.Errorf("%s: %w", name, err)
	}
}

func (s *fileSampler) Sample(t *metric.Table) error {
	var firstErr error
	for i := range s.values {
		v := &s.values[i]
		var err error
		v.value, err = v.read(&s.decoder)
		firstErr = cmp.Or(firstErr, err)
		s.needs[v.column] |= v.value.needs
	}
	s.widenSchema()
	t.Reset(s.schema)
	for _, instance := range s.instances {
		t.Add(instance)
	}
	for i := range s.values {
		v := &s.values[i]
		t.Rows[v.row].Set(v.column, v.value.as(s.schema.Metrics[v.column].Type))
	}
	if s.excess != nil {
		return errors.Join(s.excess, firstErr, s.problem)
	}
	return cmp.Or(firstErr, s.problem)
}

func (s *fileSampler) widenSchema() {
	inUse := s.schema
	for column := range inUse.Metrics {
		m := &inUse.Metrics[column]
		if typ := s.needs[column].narrowestType(m.Kind); typ != m.Type {
			if s.schema == inUse {
				s.schema = &metric.Schema{Set: inUse.Set, Metrics: slices.Clone(inUse.Metrics)}
			}
			s.schema.Metrics[column].Type = typ
		}
	}
}

func (s *fileSampler) Close() {
	for _, v := range s.values {
		v.file.Close()
	}
}

// read's errors never quote the file, which the daemon may read and those who
// see its log may not.
func (c *fileValue) read(decoder *textfile.Decoder) (number, error) {
	read := c.file.Read
	if c.metric.Key == "" {
		read = c.file.ReadLine
	}
	data, err := read()
	if err != nil {
		return number{}, err
	}
	value, err := extractNumber(decoder.Text(data), c.metric.Key, c.metric.field())
	if err != nil {
		return number{}, c.file.Fail(err)
	}
	return value.times(c.metric.scale()), nil
}

// extractNumber takes a field of the first line or, given a key, of what
// follows it on the first line that starts with it.
func extractNumber(data []byte, key string, field int) (number, error) {
	line, rest := source.NextLine(data)
	for found := key == ""; !found; {
		line, found = cutKey(line, key)
		if !found {
			if len(rest) == 0 {
				return number{}, errNoKey
			}
			line, rest = source.NextLine(rest)
		}
	}
	var word []byte
	for range min(field, len(line)+1) {
		word, line = source.NextField(line)
	}
	if value := parseNumber(word); value.known {
		return value, nil
	}
	return number{}, errNoNumber
}

// cutKey takes "key value", "key: value" and "key=value".
func cutKey(line []byte, key string) (rest []byte, found bool) {
	line = bytes.TrimSpace(line)
	if len(line) < len(key) || string(line[:len(key)]) != key {
		return nil, false
	}
	after := line[len(key):]
	rest = bytes.TrimSpace(after)
	if len(rest) > 0 && (rest[0] == ':' || rest[0] == '=') {
		return rest[1:], true
	}
	last := key[len(key)-1]
	return rest, len(rest) < len(after) || last == ':' || last == '='
}

// match is a path that fits a pattern. Its instance is made of the names that
// wildcards matched.
type match struct{ path, instance string }

// glob returns what lies under from and fits the parts of a pattern. Unlike
// filepath.Glob it reports a directory that it may not enter, and skips hidden
// files, which are how most writers prepare a replacement.
func glob(from match, parts []string) ([]match, error) {
	for len(parts) > 0 && !pattern.HasWildcard(parts[0]) {
		from.path, parts = filepath.Join(from.path, parts[0]), parts[1:]
	}
	if len(parts) == 0 {
		if _, err := os.Lstat(from.path); err != nil {
			return nil, source.UnlessMissing(err)
		}
		return []match{from}, nil
	}
	names, firstErr := source.EntryNames(from.path)
	var matches []match
	for _, name := range names {
		if fits, _ := path.Match(parts[0], name); !fits || name[0] == '.' && parts[0][0] != '.' {
			continue
		}
		more, err := glob(match{filepath.Join(from.path, name), path.Join(from.instance, name)}, parts[1:])
		matches = append(matches, more...)
		firstErr = cmp.Or(firstErr, err)
	}
	return matches, firstErr
}
