package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"strobe/internal/wake"
	"strobe/metric"
	"strobe/transport/internal/wire"
)

const (
	// maxQueuedBytes is how much may wait to be written before streams are held back.
	maxQueuedBytes = 1 << 20
	// gatherFor is the pause after a write, in which the batches of many nodes gather for the next.
	gatherFor = 5 * time.Millisecond
	// A relay whose upstream does not lead to a root asks again a few times before
	// it tries another. Staying connected is also how relays in a loop find it out.
	probeEvery = 400 * time.Millisecond
	probes     = 4
	// reportEvery is how often a relay tells the root that it is alive.
	reportEvery = 2 * time.Second
)

// trunk is one connection of a Relay.
type trunk struct {
	self Hop
	link *link
	// own has the tables for the relay's own stream.
	own <-chan metric.Table

	mu     sync.Mutex
	broken bool
	queued []byte
	// room is closed, and replaced, when the queue has been taken for writing.
	room     chan struct{}
	lastID   uint32
	branches map[uint32]*branch
	// waiting holds the streams that await an answer, and verdicts the partials.
	waiting  map[uint32]bool
	verdicts map[uint32]func(bool)
	ready    chan struct{}
}

func newTrunk(self Hop, l *link, own <-chan metric.Table) *trunk {
	return &trunk{
		self: self, link: l, own: own, room: make(chan struct{}), ready: make(chan struct{}, 1),
		branches: map[uint32]*branch{}, waiting: map[uint32]bool{}, verdicts: map[uint32]func(bool){},
	}
}

func (t *trunk) serve(ctx context.Context) error {
	var helpers sync.WaitGroup
	helpers.Go(func() { t.link.hangUp(t.write(ctx)) })
	helpers.Go(func() { t.link.hangUp(t.watchRoute(ctx)) })
	err := t.read()
	t.link.hangUp(err)
	helpers.Wait()

	t.mu.Lock()
	defer t.mu.Unlock()
	t.broken = true
	close(t.room)
	for _, b := range t.branches {
		b.drop(errNoRoute(t.self))
	}
	for _, done := range t.verdicts {
		done(false)
	}
	t.branches, t.verdicts, t.queued = nil, nil, nil
	return err
}

// routeProbe is the Peer of a relay's own stream.
type routeProbe struct {
	link    *link
	opened  chan struct{}
	dropped chan error
}

func (p routeProbe) Opened(Resume)         { wake.Signal(p.opened) }
func (routeProbe) Acknowledge(_, _ uint64) {}
func (p routeProbe) Drop(reason error)     { p.dropped <- reason }

// hold reports to the root that the relay is alive, and sends its own tables,
// until the stream is dropped or ctx ends.
func (p routeProbe) hold(ctx context.Context, session Session, own <-chan metric.Table) error {
	defer session.Close()
	var tables <-chan metric.Table
	var sent uint64
	for beat := (<-chan time.Time)(nil); ; beat = time.After(reportEvery) {
		select {
		case <-p.opened:
			p.link.opened()
			tables = own
		case t := <-tables:
			sent++
			if err := session.Append(ctx, &metric.Batch{First: sent, Last: sent, Tables: []metric.Table{t}}); err != nil {
				return err
			}
		case <-beat:
		case err := <-p.dropped:
			return err
		case <-ctx.Done():
			return nil
		}
		session.Report(Status{})
	}
}

// watchRoute returns once this connection has not led to a root for a while.
func (t *trunk) watchRoute(ctx context.Context) error {
	stream := Stream{Producer: metric.Producer{Node: t.self.Name, Epoch: t.self.ID}, Route: []Hop{t.self}, Probe: true}
	for failures := 1; ; failures++ {
		peer := routeProbe{t.link, make(chan struct{}, 1), make(chan error, 1)}
		if err := peer.hold(ctx, t.open(stream, peer), t.own); err == nil {
			return nil
		} else if failures == probes {
			return errors.New(err.Error()) // for a relay, no refusal is final
		}
		select {
		case <-time.After(probeEvery):
		case <-ctx.Done():
		}
	}
}

func (t *trunk) write(ctx context.Context) error {
	var out []byte
	for {
		select {
		case <-t.ready:
		case <-ctx.Done():
			return nil
		}
		t.mu.Lock()
		out, t.queued = t.queued, out[:0]
		close(t.room)
		t.room = make(chan struct{})
		t.mu.Unlock()
		if _, err := t.link.conn.Write(out); err != nil {
			return err
		}
		if len(out) < maxQueuedBytes/2 {
			time.Sleep(gatherFor)
		}
	}
}

func (t *trunk) read() error {
	for {
		frame, err := t.link.next()
		if err == nil {
			err = t.dispatch(frame)
		}
		if err != nil {
			return err
		}
	}
}

func (t *trunk) dispatch(frame wire.Frame) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer func() { t.link.heard(len(t.waiting)+len(t.verdicts) > 0) }()
	b, done := t.branches[frame.Stream], t.verdicts[frame.Stream]
	switch {
	case frame.Type == wire.FrameVerdict && done != nil && len(frame.Payload) == 1:
		delete(t.verdicts, frame.Stream)
		done(frame.Payload[0] == 1)
	case frame.Type != wire.FrameOpened && frame.Type != wire.FrameAck && frame.Type != wire.FrameRefused && frame.Type != wire.FrameBusy:
		err = fmt.Errorf("the aggregator sent an unexpected frame of type %d", frame.Type)
	case frame.Type == wire.FrameBusy || b == nil || b.dropped:
	case frame.Type == wire.FrameRefused:
		b.drop(parseRefusal(frame))
	case frame.Type == wire.FrameOpened:
		var resume Resume
		if resume, err = wire.ParseJSON[Resume](frame); err == nil {
			delete(t.waiting, b.id)
			b.peer.Opened(resume)
		}
	default:
		var ack wire.Ack
		if ack, err = wire.ParseAck(frame.Payload); err == nil {
			if ack.Received >= b.sent {
				delete(t.waiting, b.id)
			}
			b.peer.Acknowledge(ack.Received, ack.Durable)
		}
	}
	return err
}

// lockWithRoom takes the lock once the queue has room, or the trunk is broken.
func (t *trunk) lockWithRoom(ctx context.Context) error {
	for t.mu.Lock(); !t.broken && len(t.queued) >= maxQueuedBytes; t.mu.Lock() {
		room := t.room
		t.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (t *trunk) queue(frames []byte) {
	t.queued = frames
	wake.Signal(t.ready)
}

func (t *trunk) open(stream Stream, peer Peer) Session {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastID++
	b := &branch{trunk: t, id: t.lastID, peer: peer}
	if t.broken {
		b.drop(errNoRoute(t.self))
		return b
	}
	t.branches[b.id], t.waiting[b.id] = b, true
	t.queue(wire.AppendJSONFrame(t.queued, wire.FrameOpen, b.id, stream))
	t.link.expect()
	return b
}

func (t *trunk) reduce(ctx context.Context, partial Partial, done func(bool)) error {
	if err := t.lockWithRoom(ctx); err != nil {
		return err
	}
	defer t.mu.Unlock()
	message, stale := wire.Partial{Rule: partial.Rule, Data: partial.Data, Urgent: partial.Urgent}, t.broken
	for _, c := range partial.From {
		b := c.Session.(*branch)
		stale = stale || b.trunk != t || b.dropped
		message.From = append(message.From, wire.Contributor{Stream: b.id, Mark: c.Mark, Settled: c.Settled})
	}
	if stale {
		done(false)
		return nil
	}
	slices.SortFunc(message.From, func(a, b wire.Contributor) int { return cmp.Compare(a.Stream, b.Stream) })
	t.lastID++
	t.verdicts[t.lastID] = done
	t.queue(wire.AppendFrame(t.queued, wire.FramePartial, t.lastID, wire.AppendPartial(nil, message)))
	t.link.expect()
	return nil
}
