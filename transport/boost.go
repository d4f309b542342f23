package transport

import "strobe/transport/internal/wire"

// Boost asks a node to sample some sets faster for a while. It is all that an
// aggregator can ask of a node, and the node's own bounds apply.
type Boost = wire.Boost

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
