// Package kernel holds the samplers of the kernel's finer statistics. Their
// cost grows with the number of CPUs, so each has a slower default interval.
package kernel

import (
	"cmp"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// Definitions returns the samplers of this package.
func Definitions() []source.Definition {
	return []source.Definition{pressure(), numa(), tcpip(), cpufreq(), interrupts()}
}

// parseFile reads a file and passes its content to parse, which reports
// whether it understood all of it.
func parseFile(file *source.File, parse func(data []byte) bool) error {
	data, err := file.Read()
	if err == nil && !parse(data) {
		return file.Fail(source.ErrMalformed)
	}
	return err
}

// instanceFiles is a sampler whose instances each have a few files, all of one format.
type instanceFiles struct {
	schema    *metric.Schema
	parse     func(data []byte, row *metric.Row) (ok bool)
	instances []instance
}

type instance struct {
	name  string
	files []*source.File
}

func (s *instanceFiles) add(name string, files ...*source.File) {
	s.instances = append(s.instances, instance{name, files})
}

func (s *instanceFiles) Sample(t *metric.Table) (err error) {
	t.Reset(s.schema)
	for _, in := range s.instances {
		row := t.Add(in.name)
		for _, file := range in.files {
			err = cmp.Or(err, parseFile(file, func(data []byte) bool { return s.parse(data, row) }))
		}
	}
	return err
}

func (s *instanceFiles) Close() {
	for _, in := range s.instances {
		for _, file := range in.files {
			file.Close()
		}
	}
}
