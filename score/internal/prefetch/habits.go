package prefetch

import (
	"slices"
	"sync"

	"strobe/store"
)

// Habits is what scans have asked of Views. Jobs are scored alike, so with it a new View reads each set
// once, with all the columns that will be wanted. The zero value is ready, and it is safe for concurrent use.
type Habits struct {
	mu    sync.Mutex
	kinds map[kind]habit
}

// habit covers the scans of a kind. Its lists are sorted, and never changed.
type habit struct {
	metrics, instances []string
	margin             int
	// repeats means that some View has had more than one.
	repeats bool
}

// note adds a scan to the habit of its kind, and returns that.
func (h *Habits) note(k kind, q *store.Query, isRepeat bool) habit {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.kinds == nil {
		h.kinds = map[kind]habit{}
	}
	known := h.kinds[k]
	known.metrics, known.margin, known.repeats = union(known.metrics, q.Metrics), max(known.margin, q.Margin), known.repeats || isRepeat
	if k.instances == namedInstances {
		known.instances = union(known.instances, q.Instances)
	}
	h.kinds[k] = known
	return known
}

func union(sorted, more []string) []string {
	if hasAll(sorted, more) {
		return sorted
	}
	all := slices.Concat(sorted, more)
	slices.Sort(all)
	return slices.Compact(all)
}
