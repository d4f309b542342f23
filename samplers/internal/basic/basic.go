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

func isNumber(field []byte) bool {
	_, ok := source.ParseUint(field)
	return ok
}

// fromFile returns a Definition's New for one file under the root.
func fromFile(open func(string) (*source.File, error), path string, newParser func(*metric.Schema, source.Filter) source.Parser) func(source.Env) (source.Sampler, error) {
	return func(env source.Env) (source.Sampler, error) {
		file, err := open(env.Path(path))
		if err != nil {
			return nil, err
		}
		return &source.FileSampler{File: file, Parse: newParser(env.Schema, env.Filter)}, nil
	}
}
