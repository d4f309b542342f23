package transport

import (
	"context"
	"fmt"

	"strobe/metric"
	"strobe/transport/internal/wire"
)

// relayStream is the Session of one stream on a relayConn. It builds each batch again from
// tables that have been decoded, so that a stage before it may take some out, and
// nothing that a node sends can break the connection that others share.
type relayStream struct {
	conn *relayConn
	id   uint32
	peer Peer

	encoder wire.Encoder
	payload []byte

	// These are guarded by the connection's mutex.
	sent    uint64
	dropped bool
}

func (s *relayStream) drop(reason error) {
	if !s.dropped {
		s.dropped = true
		delete(s.conn.waiting, s.id)
		s.peer.Drop(reason)
	}
}

func (s *relayStream) Prime(table *metric.Table) (err error) {
	s.payload, err = s.encoder.AppendContext(s.payload[:0], table)
	if err != nil {
		return err
	}
	// A broken connection ends this wait, and a silent one is soon broken.
	return s.send(context.Background(), wire.FrameContext, 0)
}

func (s *relayStream) Append(ctx context.Context, batch *metric.Batch) (err error) {
	s.payload, err = s.encoder.AppendBatch(s.payload[:0], batch)
	if err != nil {
		return err
	}
	return s.send(ctx, wire.FrameBatch, batch.Last)
}

func (s *relayStream) send(ctx context.Context, typ wire.FrameType, seq uint64) error {
	if len(s.payload) > wire.MaxDataBytes {
		return fmt.Errorf("a batch of %d bytes, and the limit is %d", len(s.payload), wire.MaxDataBytes)
	}
	c := s.conn
	if err := c.lockWithRoom(ctx); err != nil {
		return err
	}
	defer c.mu.Unlock()
	if s.dropped {
		return nil
	}
	defer func() {
		if cap(s.payload) > max(2<<10, 4*len(s.payload)) {
			s.payload = nil // only a stream's first batch, with its schemas, is that large
		}
	}()
	c.queue(wire.AppendFrame(c.queued, typ, s.id, s.payload))
	if typ == wire.FrameBatch {
		s.sent, c.waiting[s.id] = seq, true
		c.link.expect()
	}
	return nil
}

func (s *relayStream) Report(status Status) {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if !s.dropped && len(c.queued) < maxQueuedBytes {
		c.queue(wire.AppendJSONFrame(c.queued, wire.FrameStatus, s.id, status))
	}
}

func (s *relayStream) Close() {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	s.dropped = true
	if !c.broken {
		delete(c.streams, s.id)
		delete(c.waiting, s.id)
		c.queue(wire.AppendFrame(c.queued, wire.FrameClose, s.id, nil))
		if len(c.waiting)+len(c.verdicts) == 0 {
			c.link.heard(false)
		}
	}
}
