// Package live shows rows to whoever wants them as they pass through an
// aggregator. Nothing is kept, and a row that a node sends again is shown again.
package live

import (
	"slices"
	"sync"
	"sync/atomic"

	"strobe/metric"
)

// Listener is called from many goroutines, in the path of ingest. It must not
// block, or keep the table. A reduction that is not by node has the node "all".
type Listener func(node string, t *metric.Table)

// Feed is safe for concurrent use. The zero value is ready.
type Feed struct {
	mu        sync.Mutex
	listeners atomic.Pointer[[]*Listener]
}

// Publish shows a table to every listener.
func (f *Feed) Publish(node string, t *metric.Table) {
	for _, listener := range f.current() {
		(*listener)(node, t)
	}
}

// Subscribe adds a listener. A call that is under way may outlast cancel.
func (f *Feed) Subscribe(listener Listener) (cancel func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listeners.Store(new(append(slices.Clone(f.current()), &listener)))
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.listeners.Store(new(slices.DeleteFunc(slices.Clone(f.current()), func(l *Listener) bool { return l == &listener })))
	}
}

func (f *Feed) current() []*Listener {
	if listeners := f.listeners.Load(); listeners != nil {
		return *listeners
	}
	return nil
}
