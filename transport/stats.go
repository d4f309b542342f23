package transport

import (
	"errors"
	"sync/atomic"
	"time"

	"strobe/metric"
)

// SenderStats is how delivery is going.
type SenderStats struct {
	Connected bool
	// Lag is the age of the latest tick that is durable, or 0 if nothing waits.
	// While acknowledgements are delayed, up to three batches do not count as waiting.
	Lag                       time.Duration
	BufferedBytes, LimitBytes int
	// LostRows counts those that a full buffer has dropped.
	LostRows uint64
}

// Stats describes the current epoch.
func (s *Sender) Stats() SenderStats {
	connected := s.Err() == nil
	s.mu.Lock()
	defer s.mu.Unlock()
	backlog := s.current.backlog
	stats := SenderStats{Connected: connected, BufferedBytes: backlog.Bytes(), LimitBytes: backlog.Limit(), LostRows: backlog.LostRows()}
	if !backlog.Empty() && (!s.acksUnread || !s.keepingUp()) {
		stats.Lag = max(0, metric.TimeOf(s.now()).Sub(max(s.current.producer.Started, backlog.LatestDelivered())))
	}
	return stats
}

// Err says why the way to a root is not open, if it is not.
func (s *Sender) Err() error { return s.router.err() }

func (r *router) err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.link != nil && r.link.openedAt.Load() != nil {
		return nil
	}
	return errors.Join(errors.New("no root has been reached"), r.lastErr)
}

// Traffic counts what Receivers take. It may outlive them.
type Traffic struct {
	Connections     atomic.Int64
	Batches, Values atomic.Uint64
}

// Watch has the Receiver count in traffic, and show each table of a batch to
// observe, which must not block or keep it. It must come before Serve.
func (r *Receiver) Watch(traffic *Traffic, observe func(node string, t *metric.Table)) {
	r.traffic, r.observe = traffic, observe
}

func (r *Receiver) countBatch(s *stream, b *metric.Batch) {
	values := 0
	for i := range b.Tables {
		t := &b.Tables[i]
		values += len(t.Rows) * len(t.Schema.Metrics)
		if s.probe {
			r.observe(Subject(t))
		} else {
			r.observe(s.producer.Node, t)
		}
	}
	r.traffic.Batches.Add(1)
	r.traffic.Values.Add(uint64(values))
}
