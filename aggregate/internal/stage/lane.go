package stage

import (
	"context"
	"slices"
	"time"

	"strobe/aggregate/internal/reduce"
	"strobe/metric"
	"strobe/transport"
)

const (
	// waitPerTier is how long a window waits for its last node. Batches leave
	// nodes over one second, and each tier must outwait the one below.
	waitPerTier = 2 * time.Second
	// maxMessageBytes leaves room in a frame for the contributors.
	maxMessageBytes = 8 << 20
)

// input is one node's piece, or a partial result from the tier below.
type input struct {
	partial *reduce.Partial
	size    int
	from    []contribution
	urgent  bool
	arrived time.Time
	// A piece has its fold, and a partial result its done.
	fold *fold
	done func(accepted bool)
}

type contribution struct {
	session *session
	mark    metric.Mark
	settled metric.Time // as the tier below gave it
}

func (in *input) stale() bool {
	return slices.ContainsFunc(in.from, func(c contribution) bool { return c.session.dropped })
}

// pressing reports whether a node can do nothing more until the input is counted.
func (in *input) pressing() bool {
	return in.urgent || in.fold != nil && (in.from[0].session.ended || in.from[0].session.crowded())
}

// lane carries one rule's results up. Only one message is under way at a time,
// so that a node's pieces are counted in order even if a message is refused.
//
// Minima and sketches cannot subtract. So inputs are kept until their message is
// accepted, and if it is not, they are merged again without those that are stale.
type lane struct {
	plan     *reduce.Plan
	queue    []*input
	underWay bool
	used     time.Time
}

type message struct {
	inputs []*input
	from   []transport.Contributor
	urgent bool
}

func (st *Stage) enqueue(plan *reduce.Plan, in *input) {
	l := st.lanes[string(plan.Definition())]
	if l == nil {
		l = &lane{plan: plan}
		st.lanes[string(plan.Definition())] = l
	}
	in.arrived = time.Now()
	l.queue, l.used = append(l.queue, in), in.arrived
	for _, c := range in.from {
		c.session.inputs++
		c.session.active[plan.Name] = in.arrived
	}
	if in.pressing() {
		st.hurry()
	}
}

func (l *lane) idle(now time.Time) bool {
	return len(l.queue) == 0 && !l.underWay && now.Sub(l.used) > time.Minute
}

// take returns the next message, if one is due.
func (l *lane) take(sessions map[*session]bool, now time.Time) *message {
	if l.underWay {
		return nil
	}
	l.queue = slices.DeleteFunc(l.queue, func(in *input) bool {
		stale := in.stale()
		if stale {
			in.finish(false)
		}
		return stale
	})
	if len(l.queue) == 0 || !l.due(sessions, now) {
		return nil
	}
	count, size := 1, l.queue[0].size
	for ; count < len(l.queue) && size+l.queue[count].size <= maxMessageBytes; count++ {
		size += l.queue[count].size
	}
	m := &message{inputs: slices.Clone(l.queue[:count]), urgent: count < len(l.queue)}
	l.queue, l.underWay = slices.Delete(l.queue, 0, count), true

	index, pieces := map[*session]int{}, map[*fold]int{}
	for _, in := range m.inputs {
		m.urgent = m.urgent || in.pressing()
		pieces[in.fold]++
		for _, c := range in.from {
			if _, listed := index[c.session]; !listed {
				index[c.session], m.from = len(m.from), append(m.from, transport.Contributor{})
			}
			below := c.settled
			if in.fold != nil {
				below = c.session.below
			}
			m.from[index[c.session]] = transport.Contributor{
				Session: c.session.up, Mark: c.mark, Settled: c.session.settled(below, in.fold, pieces[in.fold]),
			}
		}
	}
	return m
}

// due reports whether every node that is expected is in, or the wait is over.
func (l *lane) due(sessions map[*session]bool, now time.Time) bool {
	present, depth := map[*session]bool{}, 0
	for _, in := range l.queue {
		if in.pressing() {
			return true
		}
		for _, c := range in.from {
			present[c.session], depth = true, max(depth, c.session.depth)
		}
	}
	if now.Sub(l.queue[0].arrived) >= time.Duration(depth)*waitPerTier {
		return true
	}
	allIn := true
	for s := range sessions {
		if s.ended && !s.closed && !s.dropped {
			// It is stopping, and its last pieces may wait below for this message's verdict.
			return true
		}
		if !present[s] && !s.ended && !s.dropped && now.Sub(s.active[l.plan.Name]) < l.plan.ExpectedFor() {
			allIn = false
		}
	}
	return allIn
}

func (st *Stage) send(ctx context.Context, l *lane, m *message) {
	merged := l.plan.NewPartial()
	for _, in := range m.inputs {
		merged.Merge(in.partial)
	}
	done := func(accepted bool) {
		st.mu.Lock()
		defer st.mu.Unlock()
		l.underWay = false
		if !accepted {
			l.queue = append(m.inputs, l.queue...)
			return
		}
		for _, in := range m.inputs {
			in.finish(true)
		}
		st.hurry()
	}
	partial := transport.Partial{Rule: l.plan.Definition(), Data: merged.Append(nil), Urgent: m.urgent, From: m.from}
	if err := st.next.Reduce(ctx, partial, done); err != nil {
		if ctx.Err() == nil {
			st.log.Error("cannot pass a reduction on; nothing is acknowledged, and this is tried again", "rule", l.plan.Name, "error", err)
		}
		done(false)
	}
}

// finish lets go of an input, which has been counted or never will be.
func (in *input) finish(counted bool) {
	for _, c := range in.from {
		c.session.inputs--
		if counted && in.fold == nil {
			c.session.below = c.settled
		}
	}
	if in.fold == nil {
		in.done(counted)
	} else if counted {
		in.fold.holds = in.fold.holds[1:]
		in.from[0].session.acknowledge()
	}
}
