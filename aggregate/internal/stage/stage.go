// Package stage reduces rows on their way through an aggregator.
//
// It folds each node's tables into pieces, one for each rule and window, and
// merges those with the partial results from the tier below. A node's batch is
// acknowledged only once every piece that it went into is durable, so the node
// still has whatever an aggregator holds, and losing one loses nothing.
package stage

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"strobe/aggregate/internal/gate"
	"strobe/aggregate/internal/reduce"
	"strobe/internal/wake"
	"strobe/transport"
)

const (
	sweepEvery = 100 * time.Millisecond
	// maxRules bounds those in use at once, its own and those from below.
	maxRules = 1024
)

// Stage is a transport.Sink in front of another.
type Stage struct {
	next  transport.Sink
	plans []*reduce.Plan
	log   *slog.Logger

	mu       sync.Mutex
	sessions map[*session]bool
	// lanes is keyed by the rules' definitions.
	lanes map[string]*lane
	wake  chan struct{}
	swept atomic.Pointer[time.Time]
}

// New returns a Stage that applies plans. It passes nothing up until it runs.
func New(next transport.Sink, plans []*reduce.Plan, log *slog.Logger) *Stage {
	st := &Stage{next: next, plans: plans, log: log, sessions: map[*session]bool{}, lanes: map[string]*lane{}, wake: make(chan struct{}, 1)}
	st.swept.Store(new(time.Now()))
	return st
}

// Swept returns when the Stage last went round, which it does many times a second unless it is stuck.
func (st *Stage) Swept() time.Time { return *st.swept.Load() }

// Open implements transport.Sink.
func (st *Stage) Open(stream transport.Stream, peer transport.Peer) transport.Session {
	if stream.Probe {
		return st.next.Open(stream, peer)
	}
	s := &session{
		stage: st, peer: peer, node: stream.Node, depth: len(stream.Route), reducedBelow: len(stream.Rules) > 0,
		work: gate.New(), active: map[string]time.Time{},
	}
	if stream.Rules == nil {
		stream.Rules = map[string]string{}
	}
	for _, plan := range st.plans {
		// The lowest tier that has a rule applies it.
		if _, applied := stream.Rules[plan.Name]; !applied {
			s.folds = append(s.folds, &fold{plan: plan, folder: plan.NewFolder(stream.Node)})
			stream.Rules[plan.Name] = plan.Set
		}
	}
	if len(stream.Rules) == 0 {
		return st.next.Open(stream, peer)
	}
	for rule := range stream.Rules {
		s.active[rule] = time.Now()
	}
	s.up = st.next.Open(stream, s)
	st.mu.Lock()
	defer st.mu.Unlock()
	st.sessions[s] = true
	return s
}

// Reduce implements transport.Sink.
func (st *Stage) Reduce(_ context.Context, partial transport.Partial, done func(bool)) error {
	plan, err := st.planOf(partial.Rule)
	if err != nil {
		return err
	}
	in := &input{size: len(partial.Data), urgent: partial.Urgent, done: done}
	if in.partial, err = plan.ParsePartial(partial.Data); err != nil {
		return fmt.Errorf("rule %s: %w", plan.Name, err)
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, c := range partial.From {
		s, ok := c.Session.(*session)
		if !ok || s.active[plan.Name].IsZero() {
			return fmt.Errorf("rule %s counts a stream that was not opened with it", plan.Name)
		}
		in.from = append(in.from, contribution{session: s, mark: c.Mark, settled: c.Settled})
	}
	st.enqueue(plan, in)
	return nil
}

func (st *Stage) planOf(definition []byte) (*reduce.Plan, error) {
	st.mu.Lock()
	l, full := st.lanes[string(definition)], len(st.lanes) >= maxRules
	st.mu.Unlock()
	switch {
	case l != nil:
		return l.plan, nil
	case full:
		return nil, fmt.Errorf("more than %d rules are in use", maxRules)
	}
	return reduce.ParseDefinition(definition)
}

// Run passes results up until ctx ends.
func (st *Stage) Run(ctx context.Context) {
	var calls sync.WaitGroup
	defer calls.Wait()
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-st.wake:
			// Those who wake us in a crowd are served together.
			time.Sleep(5 * time.Millisecond)
		case <-ctx.Done():
			return
		}
		for _, call := range st.sweep(ctx) {
			calls.Go(call)
		}
	}
}

// sweep returns the calls to the next sink that are due. They may block.
func (st *Stage) sweep(ctx context.Context) (calls []func()) {
	st.mu.Lock()
	defer st.mu.Unlock()
	now := time.Now()
	st.swept.Store(&now)
	for s := range st.sessions {
		if call := s.sweep(ctx, now); call != nil {
			calls = append(calls, call)
		}
	}
	for definition, l := range st.lanes {
		if message := l.take(st.sessions, now); message != nil {
			calls = append(calls, func() { st.send(ctx, l, message) })
		} else if l.idle(now) {
			delete(st.lanes, definition)
		}
	}
	return calls
}

func (st *Stage) hurry() { wake.Signal(st.wake) }

// Drain waits, once the streams have been closed, until what they left has
// gone up or ctx ends.
func (st *Stage) Drain(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(sweepEvery / 10) {
		st.mu.Lock()
		left := len(st.sessions)
		st.mu.Unlock()
		if left == 0 {
			return
		}
	}
}
