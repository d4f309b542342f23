package aggregate

import (
	"context"
	"fmt"
	"sync"

	"strobe/metric"
	"strobe/store"
	"strobe/transport"
)

// root admits producers to a store, one for each node name at a time.
type root struct {
	store *store.Writer

	mu   sync.Mutex
	live map[string]*tenant
}

// tenant is the epoch that has a node's name. It has a second session when it
// reconnects before its first connection is found dead.
type tenant struct {
	epoch    string
	sessions int
}

// NewRoot returns the sink that commits batches to a store.
func NewRoot(writer *store.Writer) transport.Sink {
	return &root{store: writer, live: map[string]*tenant{}}
}

func (r *root) StoreID() string { return r.store.ID() }

func (r *root) Open(producer metric.Producer, acknowledge func(uint64)) (transport.Session, uint64, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	holder := r.live[producer.Node]
	if holder == nil {
		holder = &tenant{epoch: producer.Epoch}
		r.live[producer.Node] = holder
	} else if holder.epoch != producer.Epoch {
		return nil, 0, fmt.Errorf("another node named %s is connected; give each its own [node] name "+
			"(after a crash, this clears by itself within half a minute)", producer.Node)
	}
	holder.sessions++
	return &session{r, producer, acknowledge}, r.store.Durable(producer), nil
}

type session struct {
	root        *root
	producer    metric.Producer
	acknowledge func(uint64)
}

func (s *session) Append(ctx context.Context, b *metric.Batch) error {
	return s.root.store.Append(ctx, s.producer, b, s.acknowledge)
}

func (s *session) Close() {
	s.root.mu.Lock()
	defer s.root.mu.Unlock()
	holder := s.root.live[s.producer.Node]
	if holder.sessions--; holder.sessions == 0 {
		delete(s.root.live, s.producer.Node)
	}
}
