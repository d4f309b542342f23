package transport

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"strobe/metric"
)

const maxOwnTables = 1024

// RelayOptions configures a Relay.
type RelayOptions struct {
	Self      Hop
	Addresses []Address
	Security  Security
	Log       *slog.Logger
	// Dial replaces TCP, if it is set.
	Dial DialFunc
}

// Relay is a Sink that passes many streams up over one connection, and their
// acknowledgements down. It keeps nothing: when that connection breaks it drops
// every stream, and the nodes send again, through it or through any other.
type Relay struct {
	self    Hop
	router  *router
	current atomic.Pointer[trunk]
	own     chan metric.Table
}

// NewRelay returns a Relay that refuses every stream until it runs.
func NewRelay(options RelayOptions) (*Relay, error) {
	router, err := newRouter(options.Self.Name, options.Addresses, options.Security, options.Dial, options.Log)
	return &Relay{self: options.Self, router: router, own: make(chan metric.Table, maxOwnTables)}, err
}

// Run keeps the Relay connected until ctx ends.
func (r *Relay) Run(ctx context.Context) {
	_ = r.router.run(ctx, func(ctx context.Context, l *link) error { // only ctx ends it
		t := newTrunk(r.self, l, r.own)
		r.current.Store(t)
		return t.serve(ctx)
	})
}

// SendOwn queues a copy of a table that the relay has made itself, and reports
// whether there was room. One that is under way when the connection breaks is lost.
func (r *Relay) SendOwn(t *metric.Table) bool {
	var kept metric.Table
	kept.CopyFrom(t)
	select {
	case r.own <- kept:
		return true
	default:
		return false
	}
}

// Open implements Sink.
func (r *Relay) Open(stream Stream, peer Peer) Session {
	t := r.current.Load()
	if t == nil {
		t = &trunk{self: r.self, broken: true}
	}
	return t.open(stream, peer)
}

// Reduce implements Sink.
func (r *Relay) Reduce(ctx context.Context, partial Partial, done func(bool)) error {
	// Sessions of an earlier connection have been dropped, and are refused here.
	if t := r.current.Load(); t != nil {
		return t.reduce(ctx, partial, done)
	}
	done(false)
	return nil
}

func errNoRoute(self Hop) error {
	return fmt.Errorf("relay %s has no connection to its upstream", self.Name)
}
