package transport

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"syscall"
	"time"

	"strobe/internal/fdlimit"
	"strobe/internal/rowcodec"
	"strobe/metric"
	"strobe/transport/internal/poll"
	"strobe/transport/internal/wire"
)

// NewHop returns the identity of one life of an aggregator.
func NewHop(name string) Hop { return Hop{Name: name, ID: rand.Text()} }

// Receiver is the aggregator's end of the protocol. A peer that breaks the
// protocol loses its own connection and nothing else.
type Receiver struct {
	self     Hop
	sink     Sink
	security Security
	tls      *tls.Config
	log      *slog.Logger
	schemas  rowcodec.SchemaCache
	// Only the connections that are being read have a batch and a frame's buffer.
	batches, frameReaders sync.Pool
	workers               poll.Workers
	traffic               *Traffic
	observe               func(node string, t *metric.Table)

	mu         sync.Mutex
	members    wire.Members
	inStepUpTo int
	downlinks  map[*downlink]bool
	byNode     map[string]*stream
}

// NewReceiver returns a Receiver that feeds sink.
func NewReceiver(self Hop, sink Sink, security Security, log *slog.Logger) (*Receiver, error) {
	config, err := security.tlsConfig(log)
	if err != nil {
		return nil, err
	}
	r := &Receiver{self: self, sink: sink, security: security, tls: config, log: log, downlinks: map[*downlink]bool{}, byNode: map[string]*stream{}}
	r.Watch(new(Traffic), func(string, *metric.Table) {})
	r.batches.New = func() any { return new(metric.Batch) }
	r.frameReaders.New = func() any { return new(wire.FrameReader) }
	return r, nil
}

// SetMembers tells every peer, now and as they connect, the addresses of this
// aggregator's tier, of which self is its own.
func (r *Receiver) SetMembers(addresses []string, self string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members.Addresses, r.members.Self = addresses, self
	r.announce()
}

// TakeInStep lets peers send all at once while there are at most so many. It must come before Serve.
func (r *Receiver) TakeInStep(peers int) { r.inStepUpTo, r.members.InStep = peers, peers > 0 }

// updateInStep tells the peers if they have become too many to send in step, or few
// enough again. The two limits differ, so that one peer does not stir up all.
func (r *Receiver) updateInStep(peers int) {
	if r.members.InStep && peers > r.inStepUpTo || !r.members.InStep && r.inStepUpTo > 0 && peers <= r.inStepUpTo*3/4 {
		r.members.InStep = !r.members.InStep
		r.announce()
	}
}

func (r *Receiver) announce() {
	frame := wire.AppendJSONFrame(nil, wire.FrameMembers, 0, r.members)
	for d := range r.downlinks {
		d.replies.add(frame)
	}
}

// Serve accepts connections until ctx ends, then closes the listener and
// waits for them to finish.
func (r *Receiver) Serve(ctx context.Context, listener net.Listener) {
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	accept := listener.Accept
	if tcp, ok := listener.(*net.TCPListener); ok {
		poller, err := poll.Start(&r.workers)
		if err != nil {
			r.log.Warn("each connection will take more memory and CPU time than usual", "error", err)
		} else {
			defer poller.Close()
			accept = func() (net.Conn, error) { return poller.Accept(tcp) }
		}
	}
	var connections sync.WaitGroup
	defer connections.Wait()
	gate := fdlimit.Gate{Kind: fdlimit.Nodes, Log: r.log}
	ended := func() {
		gate.Leave()
		connections.Done()
	}
	for {
		conn, err := accept()
		switch {
		case err == nil && gate.Enter():
			connections.Add(1)
			go r.serve(ctx, conn, ended)
		case err == nil:
			conn.Close()
		case ctx.Err() != nil || errors.Is(err, net.ErrClosed):
			return
		default:
			// Most likely descriptors ran out, and some will be freed.
			r.log.Error("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// ServeConn serves one connection until it or ctx ends, and closes it.
func (r *Receiver) ServeConn(ctx context.Context, raw net.Conn) { r.serve(ctx, raw, func() {}) }

// serve calls ended once the connection is closed. For a poll.Conn, that may be after it has returned.
func (r *Receiver) serve(ctx context.Context, raw net.Conn, ended func()) {
	connCtx, cancel := context.WithCancelCause(ctx)
	hangUp := func(cause error) {
		cancel(cause)
		raw.Close()
	}
	// Watching connCtx would take a map and a channel for each connection.
	stopWatching := context.AfterFunc(ctx, func() { hangUp(context.Cause(ctx)) })
	end := func(err error) {
		// A peer that hangs up, as after a probe, is no news.
		if ctx.Err() == nil && !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) {
			r.log.Warn("closed a connection", "peer", raw.RemoteAddr().String(), "error", err)
		}
		stopWatching()
		hangUp(nil)
		ended()
	}
	conn, err := handshake(raw, r.tls, newTLSServer, wire.Answer)
	if err != nil {
		end(err)
		return
	}
	d := &downlink{
		Receiver: r, conn: conn, input: newFrameSource(conn, raw), identity: r.security.identify(conn),
		streams: map[uint32]*stream{}, replies: newReplyQueue(conn, &r.workers, hangUp),
	}
	r.track(d)
	var resume func()
	resume = func() {
		idle, err := d.read(connCtx)
		if idle {
			d.input.socket.Park(resume)
			return
		}
		hangUp(err)
		d.closeAll()
		r.untrack(d)
		end(context.Cause(connCtx))
	}
	resume()
}

func (r *Receiver) track(d *downlink) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.updateInStep(len(r.downlinks) + 1)
	r.downlinks[d] = true
	r.traffic.Connections.Add(1)
	d.replies.add(wire.AppendJSONFrame(nil, wire.FrameMembers, 0, r.members))
}

func (r *Receiver) untrack(d *downlink) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.downlinks, d)
	r.updateInStep(len(r.downlinks))
	r.traffic.Connections.Add(-1)
}

// Boost sends a request toward its node, and reports whether that is connected
// here, directly or through relays. Nothing says whether it arrived.
func (r *Receiver) Boost(request Boost) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.byNode[request.Node]
	if s == nil || s.dropped.Load() || s.link.replies.checkBacklog() != nil {
		return false
	}
	s.link.replies.add(wire.AppendJSONFrame(nil, wire.FrameBoost, s.id, request))
	return true
}

// index notes the way to a node, once a root has let it in.
func (r *Receiver) index(s *stream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !s.closed {
		r.byNode[s.producer.Node] = s
	}
}

func (r *Receiver) unindex(s *stream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.closed = true
	if r.byNode[s.producer.Node] == s {
		delete(r.byNode, s.producer.Node)
	}
}
