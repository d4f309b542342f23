package e2e

import (
	"context"
	"io"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/transport"
)

// proxy records what a node sends to its root. That, and not the clock, says
// which ticks must be stored, since a loaded node misses some.
type proxy struct {
	c  *cluster
	mu sync.Mutex
	// sent has an entry for each connection.
	sent []*testenv.Log
}

func (c *cluster) startProxy() *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(c.t, err)
	c.t.Cleanup(func() { listener.Close() })
	p := &proxy{c: c}
	c.upstream = listener.Addr().String()
	go func() {
		for {
			node, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(node)
		}
	}()
	return p
}

func (p *proxy) relay(node net.Conn) {
	defer node.Close()
	root, err := net.Dial("tcp", p.c.listen)
	if err != nil {
		return
	}
	defer root.Close()
	record := &testenv.Log{}
	p.mu.Lock()
	p.sent = append(p.sent, record)
	p.mu.Unlock()
	go func() {
		defer root.Close()
		_, _ = io.Copy(io.MultiWriter(record, root), node) // either end may be killed
	}()
	_, _ = io.Copy(node, root)
}

// rows decodes the recordings, and returns each row of a set once, as "time instance", sorted.
func (p *proxy) rows(t *testing.T, set string) []string {
	sink := &rowSink{set: set, rows: map[string]bool{}}
	receiver, err := transport.NewReceiver(transport.NewHop("replay"), sink, transport.Security{}, slog.New(slog.DiscardHandler))
	check(t, err)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, record := range p.sent {
		idle, _ := net.Pipe()
		receiver.ServeConn(t.Context(), replay{idle, strings.NewReader(record.String())})
	}
	return slices.Sorted(maps.Keys(sink.rows))
}

// replay is a connection that says what was recorded, whatever it is told.
type replay struct {
	net.Conn
	recording io.Reader
}

func (r replay) Read(p []byte) (int, error)    { return r.recording.Read(p) }
func (replay) Write(p []byte) (int, error)     { return len(p), nil }
func (replay) SetReadDeadline(time.Time) error { return nil }

type rowSink struct {
	transport.Sink
	set  string
	rows map[string]bool
}

func (*rowSink) Prime(*metric.Table) error { return nil }
func (*rowSink) Report(transport.Status)   {}
func (*rowSink) Close()                    {}

func (s *rowSink) Open(_ transport.Stream, peer transport.Peer) transport.Session {
	peer.Opened(transport.Resume{})
	return s
}

func (s *rowSink) Append(_ context.Context, b *metric.Batch) error {
	for _, table := range b.Tables {
		for _, r := range table.Rows {
			if table.Schema.Set == s.set {
				s.rows[table.Time.String()+" "+r.Instance] = true
			}
		}
	}
	return nil
}
