// Package basic holds the six samplers that every Linux host has. They run on
// each tick of each node, so they parse in place and never allocate.
package basic

import (
	"strobe/metric"
	"strobe/samplers/internal/source"
)

// Definitions returns the samplers of this package.
func Definitions() []source.Definition {
	return []source.Definition{cpu(), meminfo(), vmstat(), netdev(), diskstats(), loadavg()}
}

// parser fills a table from a file's content, and reports whether it
// understood all of it.
type parser func(data []byte, t *metric.Table) (ok bool)

func isNumber(field []byte) bool {
	_, ok := source.ParseUint(field)
	return ok
}

// fileSampler is a sampler of one procfs file.
type fileSampler struct {
	file  *source.File
	parse parser
}

func openFileSampler(path string, parse parser) (source.Sampler, error) {
	file, err := source.OpenQuickFile(path)
	if err != nil {
		return nil, err
	}
	return &fileSampler{file: file, parse: parse}, nil
}

func (s *fileSampler) Sample(t *metric.Table) error {
	data, err := s.file.Read()
	// After a failed read there is no data, and parsing that resets the table.
	ok := s.parse(data, t)
	if len(t.Schema.Metrics) == 0 {
		t.Reset(t.Schema) // no store takes a row without columns
	}
	if !ok && err == nil {
		return s.file.Fail(source.ErrMalformed)
	}
	return err
}

func (s *fileSampler) Close() error { return s.file.Close() }
