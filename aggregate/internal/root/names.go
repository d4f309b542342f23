package root

import (
	"fmt"
	"time"

	"strobe/metric"
	"strobe/transport"
)

const mostChallengers = 1024

// challenger is an epoch that wants a name that another has. It may be the same
// node after a crash, whose old connection has yet to be found dead. It is
// certainly another if the holder goes on to send ticks from after it came.
type challenger struct {
	// came is that moment by the holder's clock, or the challenger's start if that
	// is later. The start alone would not do: a restart may set the clock back.
	came             metric.Time
	proven, reported bool
}

func (r *Root) admit(n *node, stream transport.Stream) error {
	c := n.challengers[stream.Epoch]
	if c != nil && c.proven {
		// Only now, since one that never asks again may have been a late frame of a dead epoch.
		if !c.reported {
			c.reported = true
			r.log.Error("two live nodes have one name; only the first is stored", "node", stream.Node)
		}
		// For good, since even once the other has gone, this one holds rows of the same ticks.
		return &transport.Refusal{Final: true, Reason: fmt.Sprintf("two live nodes are named %s, and this one came second; "+
			"give each its own [node] name", stream.Node)}
	}
	// A relay that hangs keeps its streams open, so silence frees a name too.
	holder := n.session
	if holder == nil || holder.ended || n.stopped || holder.stream.Epoch == stream.Epoch || holder.overdue() || r.hasSilentRelay(holder) {
		delete(n.challengers, stream.Epoch)
		return nil
	}
	if c == nil && len(n.challengers) < mostChallengers {
		came := metric.TimeOf(time.Now())
		if holder.clockOffset != nil {
			came = came.Add(*holder.clockOffset)
		}
		n.challengers[stream.Epoch] = &challenger{came: max(came, stream.Started)}
	}
	return fmt.Errorf("another node named %s is connected; give each its own [node] name "+
		"(after a crash, this clears by itself within a few sampling intervals)", stream.Node)
}

// hasSilentRelay tells sooner than overdue if all that is due is a long window.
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
