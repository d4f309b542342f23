// The race detector makes sync.Pool drop objects at random, which then count as allocations.
//go:build !race

package daemon

import (
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"strobe/daemon/internal/tick"
	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/transport"
)

// nullStore acknowledges everything and keeps nothing.
type nullStore struct {
	transport.Sink
	peer transport.Peer
	last atomic.Uint64
}

func (*nullStore) Prime(*metric.Table) error { return nil }
func (*nullStore) Report(transport.Status)   {}
func (*nullStore) Close()                    {}

func (s *nullStore) Open(_ transport.Stream, peer transport.Peer) transport.Session {
	s.peer = peer
	peer.Opened(transport.Resume{Store: "null"})
	return s
}

func (s *nullStore) Append(_ context.Context, b *metric.Batch) error {
	s.peer.Acknowledge(b.Last, b.Last)
	s.last.Store(b.Last)
	return nil
}

// The count covers every goroutine: sampling the live procfs, encoding, sending,
// and the acknowledgement. Go's TLS adds one small object to each read of a
// socket, which is one at either end for each batch.
func TestSteadyStateAllocatesNothing(t *testing.T) {
	key := filepath.Join(t.TempDir(), "key")
	if err := transport.GenerateKey(key); err != nil {
		t.Fatal(err)
	}
	if allocs := allocsPerBatch(t, transport.Security{}); allocs > 0 {
		t.Errorf("a batch of ten ticks allocates %v times", allocs)
	}
	if allocs := allocsPerBatch(t, transport.Security{KeyFile: key}); allocs > 2 {
		t.Errorf("with TLS, a batch of ten ticks allocates %v times", allocs)
	}
}

func allocsPerBatch(t *testing.T, security transport.Security) float64 {
	log, config := slog.New(slog.DiscardHandler), DefaultConfig()
	if err := config.Only("cpu", "meminfo", "vmstat", "netdev", "diskstats", "loadavg"); err != nil {
		t.Fatal(err)
	}
	store := new(nullStore)
	listener := testenv.Must(net.Listen("tcp", "127.0.0.1:0"))
	go testenv.Must(transport.NewReceiver(transport.NewHop("root"), store, security, log)).Serve(t.Context(), listener)
	config.Upstream.Addresses = []transport.Address{transport.Address(listener.Addr().String())}
	sender := testenv.Must(transport.NewSender(transport.SenderOptions{Node: "n1", Upstream: config.Upstream, Security: security, Log: log}))
	defer sender.Close(t.Context())

	clock := testenv.Must(tick.NewClock())
	defer clock.Close()
	entries := New(Node{Name: "n1"}, config.Plans(), sender, log).start(clock).entries
	at, batches := clock.Now(), uint64(0)
	batch := func() {
		for range 10 {
			at++
			for _, e := range entries {
				e.runner.run(at)
			}
		}
		sender.Flush()
		for batches++; store.last.Load() < batches; {
			_ = clock.WaitUntil(clock.Now().Add(100 * time.Microsecond))
		}
	}
	for range 20 {
		batch()
	}
	for _, e := range entries {
		if task := e.runner.(*task); task.health != working {
			t.Fatalf("%s does not work", task.plan.Name)
		}
	}
	return testing.AllocsPerRun(50, batch)
}
