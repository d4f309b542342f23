// Package perf holds the samplers of hardware counters: perf events, and
// model-specific registers.
package perf

import (
	"time"

	"strobe/samplers/internal/source"
)

// uncoreMinInterval is a floor because reading an event interrupts the CPU on
// which it was opened, and events that share a counter need time for their turns.
const uncoreMinInterval = 100 * time.Millisecond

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
