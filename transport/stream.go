package transport

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"strobe/internal/wake"
	"strobe/metric"
	"strobe/transport/internal/wire"
)

// A node may send this many values a second, which is twice what 1,024
// CPUs make at 10 ms, and a few seconds' worth at once. Beyond that it is slowed.
const (
	valuesPerSecond = 4 << 20
	burst           = 4 * time.Second
	// Bytes and frames count too, or they would be free.
	valuesPerFrame = 256
)

// stream is one producer on a downlink, and its Peer.
type stream struct {
	link     *downlink
	id       uint32
	producer metric.Producer
	// direct is set if the peer is the node itself.
	direct bool
	// probe is set if it is a relay's own. closed is guarded by the Receiver's mutex.
	probe, closed bool
	// takesNotices is set if the node, and each relay before this one, knows FrameNotice.
	takesNotices bool
	// records is Status.Records, as last reported.
	records atomic.Bool
	excess  ExcessReporter

	session         Session // nil if the stream was refused here
	opened, dropped atomic.Bool
	decoder         *wire.Decoder
	replies         streamReplies
	// delayNextAck says that the next batch may be acknowledged with the one after it.
	delayNextAck bool
	// paidUntil is the rate limiter: each frame moves it on by its cost, and the node waits while it is over a burst ahead.
	paidUntil time.Time
}

func (s *stream) Opened(resume Resume) {
	s.opened.Store(true)
	s.link.replies.oweNothing(&s.replies)
	s.link.replies.add(wire.AppendJSONFrame(nil, wire.FrameOpened, s.id, resume))
	if !s.probe {
		s.link.index(s)
	}
	if s.direct {
		s.link.log().Info("node connected", "node", s.producer.Node)
	}
}

func (s *stream) Acknowledge(received, durable uint64) {
	s.link.replies.acknowledge(&s.replies, wire.Ack{Received: received, Durable: durable})
}

func (s *stream) Drop(reason error) {
	if s.dropped.Swap(true) {
		return
	}
	refusal := &Refusal{Reason: fmt.Sprintf("%.2000s", reason.Error())}
	errors.As(reason, &refusal)
	s.link.replies.oweNothing(&s.replies)
	s.link.replies.add(wire.AppendJSONFrame(nil, wire.FrameRefused, s.id, *refusal))
}

// receive handles a frame of an open stream.
func (s *stream) receive(ctx context.Context, frame wire.Frame) (err error) {
	if !s.opened.Load() {
		return fmt.Errorf("unexpected frame of type %d before the stream is open", frame.Type)
	}
	b := s.link.batches.Get().(*metric.Batch)
	defer s.link.batches.Put(b)
	b.Reset()
	switch frame.Type {
	case wire.FrameStatus:
		var status Status
		status, err = wire.ParseJSON[Status](frame)
		if err == nil {
			s.records.Store(status.Records)
			s.session.Report(s.excess.Pass(status))
		}
	case wire.FrameContext:
		err = s.decoder.Restore(frame.Payload, b.AddTable)
	default:
		err = s.decoder.DecodeWhole(frame.Payload, b)
		if s.delayNextAck {
			s.link.replies.oweLater(&s.replies, b.Last)
		} else {
			s.link.replies.owe(&s.replies, b.Last)
		}
		s.delayNextAck = false
	}
	if err == nil && s.direct {
		bytes := len(frame.Payload)
		if frame.Type == wire.FrameBatch {
			// What is taken out costs only its decoding, which must not be free either.
			bytes -= s.thin(b) * 7 / 8
		}
		err = s.enforceLimits(ctx, b, bytes)
	}
	if err == nil && frame.Type == wire.FrameBatch {
		s.link.countBatch(s, b)
		return s.session.Append(ctx, b)
	}
	for i := 0; err == nil && i < len(b.Tables); i++ {
		err = s.session.Prime(&b.Tables[i])
	}
	return err
}

// enforceLimits holds a node to its own name and its rate. Only the first hop does
// this: it alone knows the node's identity, and can slow it without slowing others.
func (s *stream) enforceLimits(ctx context.Context, b *metric.Batch, bytes int) error {
	for _, span := range b.Spans {
		if span.Node != s.producer.Node {
			return fmt.Errorf("reported a job for node %s", span.Node)
		}
	}
	values := 0
	for i := range b.Tables {
		t := &b.Tables[i]
		if t.Schema.Reduces != (metric.Reduction{}) {
			return fmt.Errorf("sent set %s as a reduction", t.Schema.Set)
		}
		values += len(t.Rows) * len(t.Schema.Metrics)
	}
	now := time.Now()
	if s.paidUntil.Before(now) {
		s.paidUntil = now
	}
	s.paidUntil = s.paidUntil.Add(time.Duration(max(values, bytes, valuesPerFrame)) * time.Second / valuesPerSecond)
	if debt := s.paidUntil.Sub(now) - burst; debt > 0 && !wake.Sleep(ctx, debt) {
		return ctx.Err()
	}
	return nil
}
