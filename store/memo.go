package store

import (
	"slices"
	"sync"
	"sync/atomic"

	"strobe/internal/disk"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
)

// manifestMemo is what the Readers of one manifest share. Each part grows with the cluster, so it is
// worked out when it is first needed, and from then on only brought up to date.
type manifestMemo struct {
	inventory func() archivedInventory
	progress  func() (archivedProgress, error)
	// openSpans are the manifest's, and spansDamage is set once some of them have failed to decode.
	openSpans   func() jobindex.LiveSpans
	spansDamage atomic.Pointer[error]

	spans latest[jobindex.LiveSpans]
}

func newManifestMemo(dir disk.Dir, m *manifest) *manifestMemo {
	memo := &manifestMemo{
		inventory: sync.OnceValue(func() archivedInventory { return loadInventory(dir, m, false) }),
		progress:  sync.OnceValues(func() (archivedProgress, error) { return loadProgress(dir) }),
	}
	memo.openSpans = sync.OnceValue(func() jobindex.LiveSpans {
		return m.liveSpans(func(err error) { memo.spansDamage.Store(new(errDamagedManifest(dir, err))) })
	})
	return memo
}

// latest is a value that follows from the live segments, as the last Reader to need it saw them.
type latest[T any] struct {
	mu    sync.Mutex
	known bool
	value T
	live  []*journal.Segment
}

// get returns the value, and for each of live the snapshot that it is up to date with, which may be empty.
// It fails if there is no value, or it is of other files or of a later moment.
func (l *latest[T]) get(live []*journal.Segment) (value T, seen []*journal.Segment, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen = slices.Repeat([]*journal.Segment{{}}, len(live))
	if !l.known || len(l.live) > len(live) {
		return value, seen, false
	}
	for i, old := range l.live {
		hasEnded := i < len(l.live)-1
		if old.File() != live[i].File() || old.Size > live[i].Size || hasEnded && old.Size < live[i].Size {
			return value, seen, false
		}
	}
	copy(seen, l.live)
	return l.value, seen, true
}

func (l *latest[T]) set(value T, live []*journal.Segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.known, l.value, l.live = true, value, live
}
