package store

import (
	"strings"

	"strobe/metric"
	"strobe/store/internal/rollup"
)

// The store rolls up the sums that it is given, such as a node's busy CPUs, and does not know what they mean.
type (
	// Summer works out sums from a set's raw rows.
	Summer = rollup.Summer
	// Sum is what some of a node's columns and instances added up to, at each tick.
	Sum = rollup.Sum
	// SumReading is what the counters of a Sum stood at, at one moment.
	SumReading = rollup.Reading
	// SumQuery asks a scan for the extremes of one sum.
	SumQuery = rollup.SumQuery
	// SumWindow has the extremes of a sum in one window.
	SumWindow = rollup.SumWindow
)

// summedSet reports whether files under a name hold sums, and of which set.
func summedSet(name string) (set string, ok bool) { return strings.CutSuffix(name, rollup.SumSuffix) }

// ownerOf returns the schema of the set that the files under a name belong to, or nil.
func ownerOf(sets map[string]*metric.Schema, name string) *metric.Schema {
	set, _ := summedSet(name)
	return sets[set]
}
