package transport

import (
	"sync/atomic"

	"strobe/metric"
)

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
		switch {
		case metric.IsRecorded(t.Schema.Set): // policies and /metrics are about the present
		case !s.probe:
			r.observe(s.producer.Node, t)
		case t.Schema.Set != metric.GapSet:
			r.observe(Subject(t))
		}
	}
	r.traffic.Batches.Add(1)
	r.traffic.Values.Add(uint64(values))
}
