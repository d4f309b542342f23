// Package horizon follows how far a node's tables are complete. That is not
// simply the latest tick, since a source that can block is read apart from the
// rest, and its table may come in a later batch.
package horizon

import (
	"slices"
	"time"

	"strobe/metric"
)

// A node waits this long for a source, or its interval if that is longer.
const patience = 2 * time.Second

// mostSets is how many a producer may have at once.
const mostSets = 256

// Horizon follows one stream. The zero value has seen nothing.
type Horizon struct{ sets []set }

type set struct {
	name     string
	due      metric.Time
	interval time.Duration
}

// Observe notes a set's latest table.
func (h *Horizon) Observe(t *metric.Table) {
	if t.Interval <= 0 {
		return
	}
	at := slices.IndexFunc(h.sets, func(s set) bool { return s.name == t.Schema.Set })
	if at < 0 {
		// Only a stream that keeps changing its sets has more, and those have long ended.
		h.sets = append(h.sets[max(0, len(h.sets)-mostSets+1):], set{})
		at = len(h.sets) - 1
	}
	h.sets[at] = set{t.Schema.Set, t.Time.Add(t.Interval), t.Interval}
}

// Advance observes a batch, and returns the earliest tick that a later one can
// have. That is unknown if the batch has no ticks.
func (h *Horizon) Advance(b *metric.Batch) (next metric.Time, known bool) {
	for i := range b.Tables {
		h.Observe(&b.Tables[i])
	}
	latest, known := b.Latest()
	next = min(latest+1, metric.MaxTime)
	for _, s := range h.sets {
		next = min(next, max(s.due, latest.Add(-max(patience, s.interval))))
	}
	return next, known
}
