package query

import "strobe/metric"

// LongAgo reports whether a run that has ended did so too long ago for Provisional or ScoredTooSoon to be true of it.
func (a Arrivals) LongAgo(end metric.Time) bool {
	return a.Now.Sub(end).Abs() > max(silentRunLimit, rescoredAfter)
}
