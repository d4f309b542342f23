package apps

import (
	"fmt"
	"sync"
	"time"

	"strobe/client/shm"
	"strobe/metric"
)

type resource int

const (
	connections resource = iota
	mappedBytes
	seriesCount
	textBytes
	resources
)

// MaxSeries is the most series that one user can be allowed.
const MaxSeries = metric.MaxRows / 2

// Each user's connections are rate limited. Every connection and slot costs some time, and once
// the costs are a burst ahead of the clock, the user waits. That keeps a flood to a small part of one CPU.
const (
	connectionCost = time.Millisecond
	slotCost       = 20 * time.Microsecond
	burst          = 3 * time.Second
)

// limit is how much of a resource there is.
type limit struct {
	what                    string
	perUser, perNode, taken int
}

func newLimits(options Options) [resources]limit {
	return [resources]limit{
		connections: {what: "connected processes ([apps] processes_per_user)", perUser: options.Processes, perNode: 4 * options.Processes},
		mappedBytes: {what: "bytes of shared memory", perUser: 16 * shm.MaxSegmentBytes, perNode: 64 * shm.MaxSegmentBytes},
		seriesCount: {what: "series ([apps] series_per_user)", perUser: options.Series, perNode: metric.MaxRows},
		textBytes:   {what: "bytes of names and tags", perUser: metric.MaxTableText / 2, perNode: metric.MaxTableText},
	}
}

// quota is what one user holds.
type quota struct {
	uid  uint32
	held [resources]int
	// idle has the user's series that nothing writes and that have been sent.
	idle map[*series]struct{}
	// paidUntil is when the user's attaching so far will have been paid for.
	paidUntil int64
	// descriptorMu is held while the user's descriptors are handled. A user can make closing
	// one wait for ever, and so holds one thread, however many connections they have.
	descriptorMu sync.Mutex
}

func (s *Server) quotaOf(uid uint32) *quota {
	q := s.quotas[uid]
	if q == nil {
		q = &quota{uid: uid, idle: map[*series]struct{}{}}
		s.quotas[uid] = q
	}
	return q
}

// take gives a user some of a resource. Nobody gets more than is left for the
// rest, so several users at their limits still leave room for a newcomer.
func (s *Server) take(q *quota, r resource, amount int) (err error) {
	switch l := &s.limits[r]; {
	case q.held[r]+amount > l.perUser:
		err = fmt.Errorf("a user may have %d %s on a node", l.perUser, l.what)
	case q.held[r]+amount > l.perNode-l.taken:
		err = fmt.Errorf("the node's users share %d %s, and this user's share is taken", l.perNode, l.what)
	default:
		q.held[r] += amount
		l.taken += amount
		return nil
	}
	s.warn(q.uid, err)
	return err
}

func (s *Server) release(q *quota, r resource, amount int) {
	q.held[r] -= amount
	s.limits[r].taken -= amount
}

// rateLimit waits until a user can afford some work.
func (s *Server) rateLimit(q *quota, cost time.Duration) {
	s.mu.Lock()
	now := s.now()
	q.paidUntil = max(q.paidUntil, now) + int64(cost)
	wait := time.Duration(q.paidUntil-now) - burst
	s.mu.Unlock()
	time.Sleep(wait)
}

// Admit counts a connection against its user's limit, until leave has had it closed.
func (s *Server) Admit(uid uint32) (leave func(closeIt func()), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.quotaOf(uid)
	if err := s.take(q, connections, 1); err != nil {
		return nil, err
	}
	return func(closeIt func()) {
		q.descriptorMu.Lock() // descriptors may wait in it unread
		closeIt()
		q.descriptorMu.Unlock()
		s.rateLimit(q, connectionCost)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.release(q, connections, 1)
	}, nil
}
