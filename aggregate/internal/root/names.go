package root

import (
	"fmt"
	"time"

	"strobe/metric"
	"strobe/transport"
)

const maxClaimants = 1024

// claimant is a producer that was refused because another holds its node's name. It
// may be the same node after a crash, whose old connection has yet to time out. If
// the holder goes on to send ticks from after it arrived, they are two hosts.
type claimant struct {
	// arrived is that moment by the holder's clock, or the claimant's start if that
	// is later. The start alone would not do: a restart may set the clock back.
	arrived               metric.Time
	isOtherHost, reported bool
}

func (r *Root) admit(n *node, stream transport.Stream) error {
	c := n.claimants[stream.Epoch]
	if c != nil && c.isOtherHost {
		// This is logged only when it tries again: a single try may be a late frame from a dead process.
		if !c.reported {
			c.reported = true
			r.log.Error("two live nodes have one name; only the first is stored", "node", stream.Node)
		}
		// The refusal is final: even after the holder has gone, this one's buffer repeats its ticks.
		return &transport.Refusal{Final: true, Reason: fmt.Sprintf("two live nodes are named %s, and this one came second; "+
			"give each its own [node] name", stream.Node)}
	}
	// A relay that hangs keeps its streams open, so silence frees a name too.
	holder := n.session
	if holder == nil || holder.ended || n.stopped || holder.stream.Epoch == stream.Epoch || holder.overdue() || r.hasSilentRelay(holder) {
		delete(n.claimants, stream.Epoch)
		return nil
	}
	if c == nil && len(n.claimants) < maxClaimants {
		arrived := metric.TimeOf(time.Now())
		if holder.clockOffset != nil {
			arrived = arrived.Add(*holder.clockOffset)
		}
		n.claimants[stream.Epoch] = &claimant{arrived: max(arrived, stream.Started)}
	}
	return fmt.Errorf("another node named %s is connected; give each its own [node] name "+
		"(after a crash, this clears by itself within a few sampling intervals)", stream.Node)
}

// hasSilentRelay reports whether a session's relay has stopped reporting. That shows
// sooner than overdue does, where all that the session sends is a long window's result.
func (r *Root) hasSilentRelay(s *session) bool {
	route := s.stream.Route
	if len(route) < 2 || time.Since(s.heard) <= silentAfter {
		return false
	}
	for relay := range r.relays {
		if relay.route[0] == route[0] && time.Since(relay.heard) <= silentAfter {
			return false
		}
	}
	return true
}
