// Package root is the top of the tree: it admits one producer for each node's
// name, and commits batches and reductions to the store.
package root

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"strobe/metric"
	"strobe/store"
	"strobe/transport"
)

var errSuperseded = errors.New("the node has connected again by another way")

// Root is the transport.Sink that ends in a store.
type Root struct {
	store *store.Writer
	log   *slog.Logger

	// fence is held from the check of a partial's sessions until it is appended,
	// and while a session replaces another and learns how far it is counted. So
	// each table is counted through the old session or the new, never both. It is
	// taken before mu, and guards ledgers.
	fence   sync.Mutex
	ledgers ledgers

	mu      sync.Mutex
	nodes   map[string]*node
	relays  map[*relay]bool
	columns columnBudget
}

// node is what the root knows of a name, since it started.
type node struct {
	// session is the latest, which may have been closed.
	session *session
	// challengers are the epochs that were refused because this name was taken.
	challengers map[string]*challenger
	// active says when each rule last had anything of it.
	active  map[string]time.Time
	stopped bool
}

// New returns a Root that writes to a store.
func New(writer *store.Writer, log *slog.Logger) *Root {
	return &Root{store: writer, log: log, nodes: map[string]*node{}, relays: map[*relay]bool{}}
}

// Open implements transport.Sink.
func (r *Root) Open(stream transport.Stream, peer transport.Peer) transport.Session {
	if stream.Probe {
		return r.openRelay(stream, peer)
	}
	r.fence.Lock()
	defer r.fence.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &session{root: r, stream: stream, peer: peer, heard: time.Now()}
	n := r.nodes[stream.Node]
	if n == nil {
		n = &node{challengers: map[string]*challenger{}}
	}
	err := transport.CheckStore(stream.Store, r.store.ID())
	if err == nil {
		err = n.admit(stream)
	}
	if err != nil {
		r.log.Warn("refused a node", "node", stream.Node, "error", err)
		s.drop(err)
		return s
	}

	if n.session != nil {
		n.session.drop(errSuperseded)
	}
	n.session, n.stopped, n.active = s, false, map[string]time.Time{}
	for _, rule := range stream.Rules {
		n.active[rule] = s.heard
	}
	r.nodes[stream.Node], s.node = n, n
	s.report(stream.Status)
	peer.Opened(transport.Resume{
		Store: r.store.ID(), Acknowledged: r.store.Durable(stream.Producer), Counted: r.store.Counted(stream.Producer),
	})
	return s
}

// challenger is an epoch that wants a name that another has. It may be the same
// node after a crash, whose old connection has yet to be found dead. It is
// certainly another if the holder goes on to send ticks from after its start.
type challenger struct {
	started metric.Time
	proven  bool
}

func (n *node) admit(stream transport.Stream) error {
	const mostChallengers = 1024
	if c := n.challengers[stream.Epoch]; c != nil && c.proven {
		// For good, since even once the other has gone, this one holds rows of the same ticks.
		return &transport.Refusal{Final: true, Reason: fmt.Sprintf("two live nodes are named %s, and this one came second; "+
			"give each its own [node] name", stream.Node)}
	}
	// A relay that hangs keeps its streams open, so silence frees a name too.
	if holder := n.session; holder == nil || holder.ended || holder.overdue() || holder.stream.Epoch == stream.Epoch {
		delete(n.challengers, stream.Epoch)
		return nil
	}
	if len(n.challengers) < mostChallengers {
		n.challengers[stream.Epoch] = &challenger{started: stream.Started}
	}
	return fmt.Errorf("another node named %s is connected; give each its own [node] name "+
		"(after a crash, this clears by itself within a few sampling intervals)", stream.Node)
}
