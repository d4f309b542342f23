package reduce

import (
	"slices"
	"strings"

	"strobe/internal/summary"
)

// stat summarises the samples of one metric in one accumulator.
type stat struct {
	name string
	summary.Summary
	// ticks counts those with samples in one node's piece, and tickAge is the age of the latest. They are not sent.
	ticks, tickAge uint64
}

// countTick precedes each sample. Several samples share a tick only if the rule merges instances.
func (s *stat) countTick(mergesInstances bool, age uint64) {
	if !mergesInstances || s.Count == 0 || age != s.tickAge {
		s.ticks, s.tickAge = s.ticks+1, age
	}
}

func mergeStats(a, b []stat) []stat {
	return summary.MergeSorted(a, b,
		func(x, y *stat) int { return strings.Compare(x.name, y.name) },
		func(into, from *stat) {
			into.name, into.ticks = from.name, into.ticks+from.ticks
			into.Merge(&from.Summary)
		})
}

// share is one named node's part in a stat, from which its mean follows once
// all its pieces have been merged.
type share struct {
	name  string
	count uint64
	sum   float64
}

// joinShares leaves its arguments as they are, so that accumulators can share them.
func joinShares(a, b []share) []share {
	if len(a) == 0 {
		return b
	}
	return summary.MergeSorted(slices.Clone(a), b,
		func(x, y *share) int { return strings.Compare(x.name, y.name) },
		func(into, from *share) { *into = share{from.name, into.count + from.count, into.sum + from.sum} })
}
