package tier

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"

	"strobe/internal/testenv"
)

const testProbeInterval = 40 * time.Millisecond

// wires carries the gossip of one test over loopback, except to addresses that
// the test does not hold, and across a partition.
type wires struct {
	mu sync.Mutex
	// side holds the side of the partition that each bound address is on.
	side map[string]int
}

func newWires(t *testing.T) *wires {
	t.Parallel()
	return &wires{side: map[string]int{}}
}

func (w *wires) move(side int, members ...*testMember) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range members {
		w.side[m.gossip] = side
	}
}

func (w *wires) connected(from, to string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	side, bound := w.side[to]
	return bound && side == w.side[from]
}

type plug struct {
	memberlist.NodeAwareTransport
	wires   *wires
	address string
}

func (p plug) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	if !p.wires.connected(p.address, to.Addr) {
		return time.Now(), nil
	}
	return p.NodeAwareTransport.WriteToAddress(packet, to)
}

func (p plug) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	if !p.wires.connected(p.address, to.Addr) {
		return nil, errors.New("no route to host")
	}
	return p.NodeAwareTransport.DialAddressTimeout(to, timeout)
}

func (p plug) Shutdown() error {
	p.wires.mu.Lock()
	delete(p.wires.side, p.address)
	p.wires.mu.Unlock()
	return p.NodeAwareTransport.Shutdown()
}

type testMember struct {
	*Tier
	options      Options
	gossip, data string
	log          testenv.Log

	mu      sync.Mutex
	reports [][]string
}

// optionsFor returns those of a member on 127.0.0.host. All have one name.
func optionsFor(host int, seeds ...*testMember) Options {
	ip := fmt.Sprintf("127.0.0.%d", host)
	options := Options{Config: Config{Name: "racks", Gossip: ip + ":0"}, Member: "agg", Listen: ip + ":7411"}
	for _, seed := range seeds {
		options.Join = append(options.Join, seed.gossip)
	}
	return options
}

func (w *wires) start(t *testing.T, options Options) *testMember {
	t.Helper()
	return w.startPaced(t, options, testProbeInterval)
}

func (w *wires) startPaced(t *testing.T, options Options, probeInterval time.Duration) *testMember {
	t.Helper()
	return startWith(t, options, func(m *testMember, options Options) (*Tier, error) {
		listen := func(bind netip.AddrPort, logger *log.Logger) (memberlist.Transport, uint16, error) {
			transport, port, err := listenForGossip(bind, logger)
			if err != nil {
				return nil, 0, err
			}
			m.gossip = netip.AddrPortFrom(bind.Addr(), port).String()
			w.move(0, m)
			return plug{transport.(memberlist.NodeAwareTransport), w, m.gossip}, port, nil
		}
		return join(options, environment{hostNetwork{}, probeInterval, listen})
	})
}

func startWith(t *testing.T, options Options, join func(*testMember, Options) (*Tier, error)) *testMember {
	t.Helper()
	m := &testMember{options: options, data: options.Listen}
	options.Log = m.log.Logger()
	options.Changed = func(addresses []string, _ string) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if n := len(m.reports); n > 0 && slices.Equal(m.reports[n-1], addresses) || !slices.IsSorted(addresses) {
			t.Errorf("%v was reported after %v", addresses, m.reports)
		}
		m.reports = append(m.reports, addresses)
	}
	var err error
	m.Tier, err = join(m, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		m.kill()
		if t.Failed() {
			t.Logf("%s reported %v, and logged:\n%s", m.gossip, m.reports, m.log.String())
		}
	})
	return m
}

// restart starts a member that has stopped, at the same address.
func (w *wires) restart(t *testing.T, m *testMember) *testMember {
	t.Helper()
	options := m.options
	options.Gossip = m.gossip
	return w.start(t, options)
}

// kill stops a member with no goodbye.
func (m *testMember) kill() {
	m.leave.Do(func() {
		m.routines.Stop()
		_ = m.list.Shutdown()
	})
}

func (m *testMember) history() [][]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.reports)
}

// awaitTier waits until each of the members sees just these.
func awaitTier(t *testing.T, members ...*testMember) {
	t.Helper()
	var want []string
	for _, m := range members {
		want = append(want, m.data)
	}
	slices.Sort(want)
	testenv.Eventually(t, "a tier of "+strings.Join(want, " "), func() bool {
		return !slices.ContainsFunc(members, func(m *testMember) bool {
			history := m.history()
			return len(history) == 0 || !slices.Equal(history[len(history)-1], want)
		})
	})
}

// keyFile stands for a file of keys, each a repeated byte.
type keyFile struct {
	mu    sync.Mutex
	fills string
	err   error
	reads int
}

func (f *keyFile) read() ([][]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reads++
	var keys [][]byte
	for _, fill := range []byte(f.fills) {
		keys = append(keys, bytes.Repeat([]byte{fill}, 32))
	}
	return keys, f.err
}

// write returns once the new content has been dealt with, which a second read proves.
func (f *keyFile) write(t *testing.T, fills string, err error) {
	t.Helper()
	f.mu.Lock()
	f.fills, f.err, f.reads = fills, err, 0
	f.mu.Unlock()
	testenv.Eventually(t, "the keys to be read", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.reads >= 2
	})
}

func withKeys(options Options, file *keyFile) Options {
	options.Keys = file.read
	return options
}
