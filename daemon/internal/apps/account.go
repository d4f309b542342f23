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

// What attaching costs a user, in time that the daemon makes them wait once
// their burst is spent. That keeps a flood to a small part of one CPU.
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
	const tableText = 2 << 20
	return [resources]limit{
		connections: {what: "connected processes ([apps] processes_per_user)", perUser: options.Processes, perNode: 4 * options.Processes},
		mappedBytes: {what: "bytes of shared memory", perUser: 16 * shm.MaxSegmentBytes, perNode: 64 * shm.MaxSegmentBytes},
		seriesCount: {what: "series ([apps] series_per_user)", perUser: options.Series, perNode: metric.MaxRows},
		textBytes:   {what: "bytes of names and tags", perUser: tableText / 2, perNode: tableText},
	}
}

// account is what one user holds.
type account struct {
	uid  uint32
	held [resources]int
	// idle has the user's series that nothing writes and that have been sent.
	idle map[*series]struct{}
	// paidUntil is when the user's attaching so far will have been paid for.
	paidUntil int64
	// turn is held while the user's descriptors are handled. A user can make closing
	// one wait for ever, and so holds one thread, however many connections they have.
	turn sync.Mutex
}

func (s *Server) account(uid uint32) *account {
	a := s.accounts[uid]
	if a == nil {
		a = &account{uid: uid, idle: map[*series]struct{}{}}
		s.accounts[uid] = a
	}
	return a
}

// take gives a user some of a resource. Nobody gets more than is left for the
// rest, so several users at their limits still leave room for a newcomer.
func (s *Server) take(a *account, r resource, amount int) (err error) {
	switch l := &s.limits[r]; {
	case a.held[r]+amount > l.perUser:
		err = fmt.Errorf("a user may have %d %s on a node", l.perUser, l.what)
	case a.held[r]+amount > l.perNode-l.taken:
		err = fmt.Errorf("the node's users share %d %s, and this user's share is taken", l.perNode, l.what)
	default:
		a.held[r] += amount
		l.taken += amount
		return nil
	}
	s.warn(a.uid, err)
	return err
}

func (s *Server) release(a *account, r resource, amount int) {
	a.held[r] -= amount
	s.limits[r].taken -= amount
}

// pace waits until a user can afford some work.
func (s *Server) pace(a *account, cost time.Duration) {
	s.mu.Lock()
	now := s.now()
	a.paidUntil = max(a.paidUntil, now) + int64(cost)
	wait := time.Duration(a.paidUntil-now) - burst
	s.mu.Unlock()
	time.Sleep(wait)
}

// Admit counts a connection against its user's limit, until leave has had it closed.
func (s *Server) Admit(uid uint32) (leave func(closeIt func()), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.account(uid)
	if err := s.take(a, connections, 1); err != nil {
		return nil, err
	}
	return func(closeIt func()) {
		a.turn.Lock() // descriptors may wait in it unread
		closeIt()
		a.turn.Unlock()
		s.pace(a, connectionCost)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.release(a, connections, 1)
	}, nil
}
