package root

import (
	"slices"
	"strings"
	"time"

	"strobe/metric"
	"strobe/transport"
)

// The states of a Member.
const (
	Connected = "connected"
	// Silent is for a node that is gone without a goodbye, or is overdue.
	Silent  = "silent"
	Stopped = "stopped"
)

// Member is a node or a relay, as the root sees it. What is unknown is nil.
type Member struct {
	Name string `json:"name"`
	// Kind is "node" or "relay".
	Kind  string `json:"kind"`
	State string `json:"state"`
	// Via lists the aggregators from the member up to the root.
	Via      []string     `json:"via"`
	LastTick *metric.Time `json:"last_tick"`
	// Lag is the age of LastTick, allowing for ClockOffset.
	Lag           *float64 `json:"lag_seconds"`
	ClockOffset   *float64 `json:"clock_offset_seconds"`
	BufferedBytes *int     `json:"buffered_bytes"`
}

// Members returns the relays that have connected, and every node that the store
// has had, in the order of a walk down the tree.
func (r *Root) Members() []Member {
	stored, now := r.store.Nodes(), time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	members := make([]Member, 0, len(r.relays)+len(stored))
	for relay := range r.relays {
		m := Member{Name: relay.route[0].Name, Kind: "relay", State: Connected, Via: names(relay.route[1:])}
		if relay.silent() {
			m.State = Silent
		}
		members = append(members, m)
	}
	for _, n := range stored {
		m := Member{Name: n.Name, Kind: "node", State: Silent, Via: []string{}, LastTick: &n.LastTime}
		lag := metric.TimeOf(now).Sub(n.LastTime)
		if live := r.nodes[n.Name]; live != nil {
			s := live.session
			m.Via = names(s.stream.Route)
			if !s.ended && (s.period == 0 || !s.overdue()) {
				m.State, m.BufferedBytes = Connected, new(s.buffered)
			}
			if s.clockOffset != nil {
				m.ClockOffset, lag = new(s.clockOffset.Round(time.Millisecond).Seconds()), lag+*s.clockOffset
			}
		}
		m.Lag = new(max(0, lag).Round(time.Millisecond).Seconds())
		if n.Stopped && m.State != Connected {
			m.State, m.Lag = Stopped, nil
		}
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b Member) int { return a.compare(&b) })
	return members
}

// compare orders members by their paths from the root.
func (m *Member) compare(other *Member) int {
	for depth := range min(len(m.Via), len(other.Via)) + 1 {
		if order := strings.Compare(m.step(depth), other.step(depth)); order != 0 {
			return order
		}
	}
	return len(m.Via) - len(other.Via)
}

func (m *Member) step(depth int) string {
	if depth == len(m.Via) {
		return m.Name
	}
	return m.Via[len(m.Via)-1-depth]
}

func names(route []transport.Hop) []string {
	list := []string{}
	for _, hop := range route {
		list = append(list, hop.Name)
	}
	return list
}
