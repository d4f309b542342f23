// Package kernel holds the samplers of the kernel's finer statistics. Their
// cost grows with the number of CPUs, so each has a slower default interval.
package kernel

import (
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
