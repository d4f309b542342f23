package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"strobe/metric"
	"strobe/transport/internal/poll"
	"strobe/transport/internal/wire"
)

const maxDepth = 64

// downlink is one connection of a Receiver, from a node or from a relay.
type downlink struct {
	*Receiver
	conn     net.Conn
	input    frameSource
	identity identity
	replies  *replyQueue
	// streams belongs to the goroutine that reads.
	streams map[uint32]*stream
}

// log is made when it is needed, which is seldom.
func (d *downlink) log() *slog.Logger {
	return d.Receiver.log.With("peer", d.conn.RemoteAddr().String())
}

func (d *downlink) closeAll() {
	for _, s := range d.streams {
		d.close(s)
	}
	d.replies.close()
}

// read handles frames until there is an error, or until a polled connection has no more for now.
func (d *downlink) read(ctx context.Context) (idle bool, _ error) {
	frames := d.frameReaders.Get().(*wire.FrameReader)
	frames.Reset(&d.input)
	defer d.frameReaders.Put(frames)
	defer frames.Reset(nil)
	for {
		d.input.beginFrame()
		frame, err := frames.Next()
		if err != nil {
			return errors.Is(err, poll.ErrIdle), err
		}
		s := d.streams[frame.Stream]
		switch typ := frame.Type; {
		case typ == wire.FramePartial:
			err = d.reduce(ctx, frame)
		case typ == wire.FrameOpen && s == nil:
			err = d.open(frame)
		case typ == wire.FrameClose && s != nil && !s.direct:
			d.close(s)
		case typ == wire.FrameDelayAck && s != nil:
			s.delayNextAck = true
		case (typ == wire.FrameBatch || typ == wire.FrameContext || typ == wire.FrameStatus) && s != nil:
			err = d.receive(ctx, s, frame)
		default:
			err = fmt.Errorf("unexpected frame of type %d on stream %d", typ, frame.Stream)
		}
		if err != nil {
			return false, err
		}
	}
}

func (d *downlink) receive(ctx context.Context, s *stream, frame wire.Frame) error {
	if s.dropped.Load() {
		return nil // the peer has yet to hear of it
	}
	// The frames behind this one wait too, and their sender must not take that for silence.
	d.replies.oweOthers(+1)
	err := s.receive(ctx, frame)
	d.replies.oweOthers(-1)
	switch {
	case err == nil || s.dropped.Load():
	case s.direct || ctx.Err() != nil:
		return fmt.Errorf("node %s: %w", s.producer.Node, err)
	default:
		// A relay's other nodes are not to blame.
		d.log().Warn("dropped a node", "node", s.producer.Node, "error", err)
		s.Drop(err)
	}
	return nil
}

func (d *downlink) close(s *stream) {
	delete(d.streams, s.id)
	d.unindex(s)
	d.replies.oweNothing(&s.replies)
	if s.session != nil {
		s.session.Close()
	}
}

func (d *downlink) open(frame wire.Frame) error {
	request, err := wire.ParseJSON[wire.Open](frame)
	if err = errors.Join(err, d.replies.checkBacklog()); err != nil {
		return err
	}
	s := &stream{link: d, id: frame.Stream, producer: request.Producer, probe: request.Probe, decoder: wire.NewDecoder(&d.schemas)}
	s.replies.stream = s.id
	s.direct = len(request.Route) == 0 && len(request.Rules) == 0 && !request.Probe
	if len(d.streams) >= wire.MaxStreams || len(d.streams) > 0 && (s.direct || d.identity.mayRelay() != nil) {
		return fmt.Errorf("a node may open one stream, and a relay %d", wire.MaxStreams)
	}
	d.streams[s.id] = s
	if err := d.admit(request, s.direct); err != nil {
		d.log().Warn("refused a stream", "node", fmt.Sprintf("%.140s", request.Node), "error", err)
		s.Drop(err)
		return nil
	}
	s.takesNotices = request.TakesNotices
	s.records.Store(request.Status.Records)
	request.Status = s.excess.Pass(request.Status)
	request.Route = append(request.Route, d.self)
	d.replies.owe(&s.replies, 0)
	s.session = d.sink.Open(request, s)
	return d.conn.SetReadDeadline(time.Time{})
}

func (d *downlink) admit(request wire.Open, direct bool) error {
	err := errors.Join(metric.CheckNodeName(request.Node), metric.CheckClusterName(request.Cluster))
	if request.Epoch == "" || len(request.Epoch) > 64 {
		err = errors.Join(err, errors.New("an epoch must have 1 to 64 bytes"))
	}
	switch {
	case err != nil:
		return err
	case direct && len(wire.AppendJSONFrame(nil, wire.FrameOpen, 0, request)) > wire.MaxOpenBytes:
		// Passed on, it would break the connection that other nodes share.
		return fmt.Errorf("a node may open its stream with %d bytes", wire.MaxOpenBytes)
	case direct:
		if err := d.identity.maySpeakAs(request.Node); err != nil {
			return &Refusal{Reason: err.Error(), Foreign: true}
		}
		return nil
	case d.identity.mayRelay() != nil:
		return d.identity.mayRelay()
	case len(request.Route) >= maxDepth:
		return fmt.Errorf("a tree may have %d tiers", maxDepth)
	}
	if at := slices.Index(request.Route, d.self); at >= 0 {
		var names []string
		for _, hop := range append(request.Route[at:], d.self) {
			names = append(names, hop.Name)
		}
		return fmt.Errorf("the [upstream] addresses form a loop, and never reach a root: %s", strings.Join(names, " -> "))
	}
	return nil
}

func (d *downlink) reduce(ctx context.Context, frame wire.Frame) error {
	message, err := wire.ParsePartial(frame.Payload)
	if err = errors.Join(d.identity.mayRelay(), err); err != nil {
		return err
	}
	d.replies.oweOthers(+1)
	id := frame.Stream
	done := func(accepted bool) {
		verdict := []byte{0}
		if accepted {
			verdict[0] = 1
		}
		d.replies.oweOthers(-1)
		d.replies.add(wire.AppendFrame(nil, wire.FrameVerdict, id, verdict))
	}
	partial := Partial{Rule: message.Rule, Data: message.Data, Urgent: message.Urgent}
	for _, c := range message.From {
		s := d.streams[c.Stream]
		if s == nil || s.dropped.Load() || !s.opened.Load() {
			done(false)
			return nil
		}
		partial.From = append(partial.From, Contributor{Session: s.session, Mark: c.Mark, Settled: c.Settled})
	}
	return d.sink.Reduce(ctx, partial, done)
}
