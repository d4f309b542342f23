package store

import (
	"maps"
	"slices"
	"sync"
)

// progress tells the followers how far the journal is durable, and knows how
// far each of them is.
type progress struct {
	mu      sync.Mutex
	now     journalEnd
	through map[string]uint64
}

type journalEnd struct {
	// segment is the one being written, of which size bytes are durable.
	segment uint64
	size    int64
	final   bool
	// moved is closed when there is a later journalEnd.
	moved chan struct{}
}

func newProgress(segment uint64, through map[string]uint64) *progress {
	return &progress{now: journalEnd{segment: segment, moved: make(chan struct{})}, through: through}
}

func (p *progress) current() journalEnd {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.now
}

func (p *progress) set(end journalEnd) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.now.moved)
	p.now, p.now.moved = end, make(chan struct{})
}

func (p *progress) publish(segment uint64, size int64) {
	p.set(journalEnd{segment: segment, size: size})
}

func (p *progress) end() {
	end := p.current()
	end.final = true
	p.set(end)
}

// advance records a consumer's progress, and returns that of the slowest.
func (p *progress) advance(name string, through uint64) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.through[name] = through
	return slices.Min(slices.Collect(maps.Values(p.through)))
}

// all returns the last segment that each consumer has finished.
func (p *progress) all() map[string]uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.through)
}

func (p *progress) of(name string) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.through[name]
}

func (p *progress) slowest() uint64 { return slices.Min(slices.Collect(maps.Values(p.all()))) }
