package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"strobe/internal/testenv"
	"strobe/metric"
)

// memorySink is a store that syncs at once unless it is stalled.
type memorySink struct {
	mu      sync.Mutex
	id      string
	stalled bool
	seq     map[string]uint64
	values  []uint64
	ticks   []metric.Time
	gaps    []metric.Gap
	spans   []metric.Span
	final   bool
	fault   error
	held    []func()
}

func newSink() *memorySink { return &memorySink{id: "one", seq: map[string]uint64{}} }

func (s *memorySink) with(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *memorySink) rows() (n int) {
	s.with(func() { n = len(s.ticks) })
	return n
}

func (s *memorySink) stall(stalled bool) {
	s.with(func() {
		s.stalled = stalled
		for _, acknowledge := range s.held {
			acknowledge()
		}
		s.held = nil
	})
}

func (s *memorySink) Open(stream Stream, peer Peer) Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	peer.Opened(Resume{Store: s.id, Acknowledged: s.seq[stream.Epoch]})
	return memorySession{s, stream.Epoch, func(seq uint64) { peer.Acknowledge(seq, seq) }}
}

func (*memorySink) Reduce(context.Context, Partial, func(bool)) error { return errors.ErrUnsupported }

type memorySession struct {
	*memorySink
	epoch       string
	acknowledge func(uint64)
}

func (memorySession) Close()                    {}
func (memorySession) Prime(*metric.Table) error { return nil }
func (memorySession) Report(Status)             {}

func (s memorySession) Append(_ context.Context, b *metric.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if have := s.seq[s.epoch]; b.Last > have {
		if b.First > have+1 && s.id == "one" {
			s.fault = fmt.Errorf("batch %d came after %d", b.First, have)
		}
		for _, t := range b.Tables {
			s.ticks, s.values = append(s.ticks, t.Time), append(s.values, t.Rows[0].Bits[0])
		}
		s.gaps, s.spans, s.final = append(s.gaps, b.Gaps...), append(s.spans, b.Spans...), b.Final
		s.seq[s.epoch] = b.Last
	}
	last := b.Last
	if s.stalled {
		s.held = append(s.held, func() { s.acknowledge(last) })
	} else {
		s.acknowledge(last)
	}
	return nil
}

// check fails unless each of the first n ticks is stored once, with its value, or lies in a gap.
func (s *memorySink) check(t *testing.T, n int) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fault != nil {
		t.Error(s.fault)
	}
	stored := map[metric.Time]int{}
	for i, tick := range s.ticks {
		stored[tick]++
		if s.values[i] != valueAt(tick) || stored[tick] > 1 {
			t.Fatalf("tick %d is stored %d times, with %d for %d", tick, stored[tick], s.values[i], valueAt(tick))
		}
	}
	for tick := range metric.Time(n) {
		if stored[tick] == 0 && !slices.ContainsFunc(s.gaps, func(g metric.Gap) bool { return g.From <= tick && tick <= g.To }) {
			t.Fatalf("tick %d is lost, with gaps %v", tick, s.gaps)
		}
	}
}

// valueAt never has the same step twice, so a wrong context gives a wrong value.
func valueAt(tick metric.Time) uint64 { return uint64(tick*tick*tick) + 7 }

// network joins a Sender to a Receiver by pipes.
type network struct {
	receiver *Receiver
	log      testenv.Log

	mu    sync.Mutex
	down  bool
	dials int
	conns []net.Conn
	wrap  func(net.Conn) net.Conn
}

func newNetwork(t *testing.T, sink Sink) *network {
	n := &network{}
	var err error
	n.receiver, err = NewReceiver(NewHop("root"), sink, Security{}, n.log.Logger())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.setDown(true) })
	return n
}

func (n *network) dial(_ context.Context, address Address) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.down || address == "dead:1" {
		return nil, errors.New("connection refused")
	}
	near, far := net.Pipe()
	n.dials, n.conns = n.dials+1, append(n.conns, near)
	go n.receiver.ServeConn(context.Background(), far)
	if n.wrap != nil {
		return n.wrap(near), nil
	}
	return near, nil
}

func (n *network) setDown(down bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.down = down; down && len(n.conns) > 0; n.conns = n.conns[1:] {
		n.conns[0].Close()
	}
}

// node sends numbered ticks.
type node struct {
	*Sender
	log    testenv.Log
	table  metric.Table
	schema *metric.Schema
	sent   int
}

func startNode(t *testing.T, options SenderOptions) *node {
	t.Helper()
	n := &node{schema: &metric.Schema{Set: "s", Metrics: []metric.Metric{{Name: "n", Kind: metric.Counter}}}}
	options.Node, options.Log = cmp.Or(options.Node, "n1"), n.log.Logger()
	if options.Upstream.Buffer == 0 {
		options.Upstream.Buffer = 1 << 20
	}
	if options.Upstream.Addresses == nil {
		options.Upstream.Addresses = []Address{"root:1"}
	}
	var err error
	n.Sender, err = NewSender(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.closeWithin(0) })
	return n
}

// send sends one tick as a batch.
func (n *node) send(t *testing.T) {
	n.table.Reset(n.schema)
	n.table.Time = metric.Time(n.sent)
	n.table.Add("").SetUint(0, valueAt(n.table.Time))
	if err := n.Send(&n.table); err != nil {
		t.Fatal(err)
	}
	n.Flush()
	n.sent++
}

// run sends a tick each second.
func (n *node) run(t *testing.T, seconds int) {
	for range seconds {
		n.send(t)
		time.Sleep(time.Second)
	}
}

func (n *node) closeWithin(limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return n.Close(ctx)
}

func (n *node) finish(t *testing.T, sink *memorySink) {
	t.Helper()
	if err := n.closeWithin(time.Minute); err != nil {
		t.Fatalf("%v\n%s", err, n.log.String())
	}
	sink.check(t, n.sent)
	if !sink.final {
		t.Error("the epoch's end did not arrive")
	}
}
