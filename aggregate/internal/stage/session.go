package stage

import (
	"context"
	"slices"
	"time"

	"strobe/aggregate/internal/gate"
	"strobe/aggregate/internal/horizon"
	"strobe/metric"
	"strobe/transport"
)

// maxPieces is how many of a stream's pieces may wait before it is held back.
// It bounds the memory that a replay takes.
const maxPieces = 32

// session is a stream to which some rule applies, here or below. It is the
// Session of the side below, and the Peer of the side above.
type session struct {
	stage        *Stage
	peer         transport.Peer
	up           transport.Session
	node         string
	depth        int
	folds        []*fold
	reducedBelow bool

	// work is held while calling up, and taken before the stage's mutex.
	work    gate.Gate
	horizon horizon.Horizon

	// The rest is guarded by the stage's mutex.
	dropped, closed bool
	// ended is set if no more will come, though the stream stays open.
	ended bool
	// inputs counts those in the lanes that the stream has a part in.
	inputs int
	// active says when each rule last had any of it.
	active map[string]time.Time
	// Batches up to processed have been seen, and up to forwarded sent up. Those in
	// between had nothing left to send.
	processed, forwarded  uint64
	upReceived, upDurable uint64
	received, durable     uint64
	// below is what the tier below has settled, and next the earliest tick yet to come.
	below, next metric.Time
	// final is the epoch's last batch, which waits until all before it is counted.
	final *metric.Batch
	// eased is closed when a stream that is held back may go on.
	eased chan struct{}
}

func (s *session) Opened(resume transport.Resume) {
	s.stage.mu.Lock()
	defer s.stage.mu.Unlock()
	for _, f := range s.folds {
		f.counted = resume.Counted[f.plan.Name]
		// The root may have rows that the rule has not counted, so all must come again.
		resume.Acknowledged = 0
	}
	s.peer.Opened(resume)
}

func (s *session) Acknowledge(received, durable uint64) {
	s.stage.mu.Lock()
	defer s.stage.mu.Unlock()
	s.upReceived, s.upDurable = max(s.upReceived, received), max(s.upDurable, durable)
	s.acknowledge()
}

func (s *session) acknowledge() {
	through := func(up uint64) uint64 {
		if up >= s.forwarded {
			return s.processed
		}
		return up
	}
	received, durable := through(s.upReceived), through(s.upDurable)
	if s.final != nil {
		durable = min(durable, s.final.Last-1)
	}
	for _, f := range s.folds {
		if len(f.holds) > 0 {
			durable = min(durable, f.holds[0].seq-1)
		}
	}
	if received > s.received || durable > s.durable {
		s.received, s.durable = max(s.received, received), max(s.durable, durable)
		s.peer.Acknowledge(s.received, s.durable)
	}
	s.ease()
}

func (s *session) Drop(reason error) {
	s.stage.mu.Lock()
	defer s.stage.mu.Unlock()
	s.dropped = true
	s.peer.Drop(reason)
	s.ease()
}

func (s *session) crowded() bool {
	return !s.dropped && slices.ContainsFunc(s.folds, func(f *fold) bool { return len(f.holds) > maxPieces })
}

func (s *session) ease() {
	if s.eased != nil && !s.crowded() {
		close(s.eased)
		s.eased = nil
	}
}

// settled returns the tick before which everything is counted, once the first
// n pieces of one fold are.
func (s *session) settled(below metric.Time, counted *fold, n int) metric.Time {
	settled := s.next
	if s.reducedBelow {
		settled = below
	}
	for _, f := range s.folds {
		holds := f.holds
		if f == counted {
			holds = holds[n:]
		}
		if len(holds) > 0 {
			settled = min(settled, holds[0].tick)
		}
	}
	return settled
}

func (s *session) withholds(set string) bool {
	return slices.ContainsFunc(s.folds, func(f *fold) bool { return f.plan.Set == set && !f.plan.ForwardsRaw })
}

func (s *session) Prime(t *metric.Table) error {
	s.work.Lock()
	defer s.work.Unlock()
	s.horizon.Observe(t)
	for _, f := range s.folds {
		if f.plan.Set == t.Schema.Set {
			f.folder.Prime(t)
		}
	}
	if s.withholds(t.Schema.Set) {
		return nil
	}
	return s.up.Prime(t)
}

func (s *session) Report(status transport.Status) {
	s.work.Lock()
	defer s.work.Unlock()
	s.up.Report(status)
	if !status.Ended {
		return
	}
	s.stage.mu.Lock()
	defer s.stage.mu.Unlock()
	s.ended = true
	s.stage.hurry()
}

func (s *session) Append(ctx context.Context, b *metric.Batch) error {
	eased, err := s.reduceAndForward(ctx, b)
	if err != nil || eased == nil {
		return err
	}
	select {
	case <-eased:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// reduceAndForward returns a channel to wait on if the stream is to be held back.
func (s *session) reduceAndForward(ctx context.Context, b *metric.Batch) (chan struct{}, error) {
	s.work.Lock()
	defer s.work.Unlock()
	var ended []piece
	begun := make([][]hold, len(s.folds))
	for i, f := range s.folds {
		begun[i], ended = f.add(b, ended)
		if b.Final {
			ended = f.end(ended)
		}
	}
	complete, hasTicks := s.horizon.Advance(b)
	s.removeWithheld(b)

	s.stage.mu.Lock()
	for i, f := range s.folds {
		f.holds = append(f.holds, begun[i]...)
	}
	before := s.next
	if hasTicks {
		s.next = complete
	}
	forward, next := s.prepare(b), s.next
	s.next = before // no message may call these rows settled before they have gone up
	s.stage.mu.Unlock()

	var err error
	if forward {
		err = s.up.Append(ctx, b)
	} else if b.Final {
		s.up.Report(transport.Status{Ended: true}) // so that the tiers above stop waiting too
	}

	s.stage.mu.Lock()
	defer s.stage.mu.Unlock()
	if err != nil {
		s.dropped = true // its pieces would count rows that never went up
		return nil, err
	}
	s.next = next
	s.submit(ended)
	s.acknowledge()
	if s.crowded() {
		s.eased = make(chan struct{})
		s.stage.hurry()
	}
	return s.eased, nil
}

// removeWithheld swaps tables rather than overwriting them, as the batch reuses their memory.
func (s *session) removeWithheld(b *metric.Batch) {
	kept := 0
	for i := range b.Tables {
		if !s.withholds(b.Tables[i].Schema.Set) {
			b.Tables[kept], b.Tables[i] = b.Tables[i], b.Tables[kept]
			kept++
		}
	}
	b.Tables = b.Tables[:kept]
}

// prepare reports whether a batch is to go up now, and makes it account for
// those before it that did not.
func (s *session) prepare(b *metric.Batch) bool {
	if s.reducedBelow {
		s.below = b.Settled
	}
	s.processed = max(s.processed, b.Last)
	if s.forwarded > 0 {
		b.First = min(b.First, s.forwarded+1)
	}
	if b.Final {
		s.ended, s.final = true, &metric.Batch{First: b.First, Last: b.Last, Final: true}
		s.stage.hurry()
		return false
	}
	// The first always goes, so that the root can tell if it lacks earlier ones.
	if s.forwarded > 0 && len(b.Tables)+len(b.Spans)+len(b.Gaps) == 0 {
		return false
	}
	s.forwarded, b.Settled = s.processed, s.settled(s.below, nil, 0)
	return true
}

func (s *session) submit(pieces []piece) {
	for _, p := range pieces {
		if p.partial.Size() > maxMessageBytes {
			s.stage.log.Error("a node's share of a window is larger than 8 MiB, and is left out; narrow the rule",
				"rule", p.fold.plan.Name, "node", s.node)
			p.partial = p.fold.plan.NewPartial()
		}
		s.stage.enqueue(p.fold.plan, &input{
			partial: p.partial, size: p.partial.Size(), from: []contribution{{session: s, mark: p.mark}}, fold: p.fold,
		})
	}
}

// Close leaves the stream open above until its pieces have gone up: the node
// may have died, and then nobody else has them.
func (s *session) Close() {
	s.stage.mu.Lock()
	defer s.stage.mu.Unlock()
	s.closed, s.ended = true, true
	s.stage.hurry()
}

// sweep ends the pieces that will get no more, and returns any call up that is due.
func (s *session) sweep(ctx context.Context, now time.Time) func() {
	if !s.work.TryLock() {
		return nil
	}
	for _, f := range s.folds {
		if !s.dropped && (s.ended || f.overdue(now)) {
			s.submit(f.end(nil))
		}
	}
	switch final := s.final; {
	case s.inputs > 0:
	case final != nil && !s.dropped:
		s.final, s.forwarded = nil, final.Last
		return func() {
			defer s.work.Unlock()
			if err := s.up.Append(ctx, final); err != nil {
				s.Drop(err)
			}
		}
	case s.closed:
		delete(s.stage.sessions, s)
		return s.up.Close // and work stays locked, as nothing may follow
	}
	s.work.Unlock()
	return nil
}
