package transport

import (
	"context"
	"fmt"

	"strobe/metric"
	"strobe/transport/internal/wire"
)

// branch is the Session of one stream on a trunk. It builds each batch again from
// tables that have been decoded, so that a stage before it may take some out, and
// nothing that a node sends can break the connection that others share.
type branch struct {
	trunk *trunk
	id    uint32
	peer  Peer

	encoder wire.Encoder
	payload []byte

	// These are guarded by the trunk's mutex.
	sent    uint64
	dropped bool
}

func (b *branch) drop(reason error) {
	if !b.dropped {
		b.dropped = true
		delete(b.trunk.waiting, b.id)
		b.peer.Drop(reason)
	}
}

func (b *branch) Prime(t *metric.Table) (err error) {
	if b.payload, err = b.encoder.AppendContext(b.payload[:0], t); err != nil {
		return err
	}
	// A broken trunk ends this wait, and a silent one is soon broken.
	return b.send(context.Background(), wire.FrameContext, 0)
}

func (b *branch) Append(ctx context.Context, batch *metric.Batch) (err error) {
	if b.payload, err = b.encoder.AppendBatch(b.payload[:0], batch); err != nil {
		return err
	}
	return b.send(ctx, wire.FrameBatch, batch.Last)
}

func (b *branch) send(ctx context.Context, typ wire.FrameType, seq uint64) error {
	if len(b.payload) > wire.MaxDataBytes {
		return fmt.Errorf("a batch of %d bytes, and the limit is %d", len(b.payload), wire.MaxDataBytes)
	}
	t := b.trunk
	if err := t.lockWithRoom(ctx); err != nil {
		return err
	}
	defer t.mu.Unlock()
	if b.dropped {
		return nil
	}
	defer func() {
		if cap(b.payload) > max(2<<10, 4*len(b.payload)) {
			b.payload = nil // only a stream's first batch, with its schemas, is that large
		}
	}()
	t.queue(wire.AppendFrame(t.queued, typ, b.id, b.payload))
	if typ == wire.FrameBatch {
		b.sent, t.waiting[b.id] = seq, true
		t.link.expect()
	}
	return nil
}

func (b *branch) Report(status Status) {
	t := b.trunk
	t.mu.Lock()
	defer t.mu.Unlock()
	if !b.dropped && len(t.queued) < maxQueuedBytes {
		t.queue(wire.AppendJSONFrame(t.queued, wire.FrameStatus, b.id, status))
	}
}

func (b *branch) Close() {
	t := b.trunk
	t.mu.Lock()
	defer t.mu.Unlock()
	b.dropped = true
	if !t.broken {
		delete(t.branches, b.id)
		delete(t.waiting, b.id)
		t.queue(wire.AppendFrame(t.queued, wire.FrameClose, b.id, nil))
		if len(t.waiting)+len(t.verdicts) == 0 {
			t.link.heard(false)
		}
	}
}
