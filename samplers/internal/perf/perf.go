// Package perf holds the samplers of hardware counters: perf events, and
// model-specific registers.
package perf

import "strobe/samplers/internal/source"

// Definitions returns the samplers of this package.
func Definitions() []source.Definition {
	return []source.Definition{
		memoryBandwidth(directOpener),
		uncore(directOpener),
		perfSoftware(libraryOpener),
		perfCore(libraryOpener),
		msr(),
	}
}
