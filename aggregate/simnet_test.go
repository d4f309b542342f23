package aggregate

import (
	"bytes"
	"context"
	"hash/crc32"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"strobe/transport"
)

const (
	// simKeepAlive is how long TCP takes to find a peer gone.
	simKeepAlive    = 30 * time.Second
	simSocketBuffer = 32 << 10
)

// simNet is TCP in memory and in simulated time.
type simNet struct {
	seed uint64

	mu        sync.Mutex
	listeners map[transport.Address]*simListener
	conns     []*simConn
	// held says until when nothing leaves a host, or reaches it.
	heldOut, heldIn map[string]time.Time
}

// simHost is one life of a machine.
type simHost struct {
	net  *simNet
	name string
	dead bool
}

func newSimNet(seed uint64) *simNet {
	return &simNet{seed: seed, listeners: map[transport.Address]*simListener{}, heldOut: map[string]time.Time{}, heldIn: map[string]time.Time{}}
}

func simAddress(name string) transport.Address { return transport.Address(name + ":1") }

func (n *simNet) latency(from, to string) time.Duration {
	return time.Duration(100+(uint64(crc32.ChecksumIEEE([]byte(from+to)))+n.seed*7919)%20000) * time.Microsecond
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (n *simNet) arrival(from, to string) time.Time {
	return latest(time.Now(), latest(n.heldOut[from], n.heldIn[to])).Add(n.latency(from, to))
}

// hold delays what a host sends, or is sent, as TCP does across a partition.
func (n *simNet) hold(name string, out, in time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.heldOut[name] = latest(n.heldOut[name], time.Now().Add(out))
	n.heldIn[name] = latest(n.heldIn[name], time.Now().Add(in))
}

// each visits the open ends of a host's connections.
func (n *simNet) each(name string, visit func(*simConn)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.conns {
		if c.host.name == name && !c.closed {
			visit(c)
		}
	}
}

// sever loses what is under way, and tells each end after its own delay.
func (c *simConn) sever(here, there time.Duration) {
	for end, after := range map[*simConn]time.Duration{c: here, c.peer: there} {
		if at := time.Now().Add(after); end.resetAt.IsZero() || at.Before(end.resetAt) {
			end.inbox, end.buffered, end.resetAt = nil, 0, at
			end.notify()
		}
	}
}

// crash cuts a host off at once. What it had sent still arrives, and its peers
// learn of the end after the given time.
func (h *simHost) crash(noticed time.Duration) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	h.dead = true
	for _, c := range h.net.conns {
		if c.host == h {
			c.close(noticed)
		}
	}
}

func (h *simHost) dial(ctx context.Context, address transport.Address) (net.Conn, error) {
	n, to := h.net, string(address[:len(address)-2])
	n.mu.Lock()
	wait := time.Until(latest(n.arrival(h.name, to), n.arrival(to, h.name)))
	n.mu.Unlock()
	select {
	case <-time.After(wait):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.listeners[address]
	if h.dead || l == nil || l.host.dead || l.closed {
		return nil, syscall.ECONNREFUSED
	}
	near, far := &simConn{host: h, dialled: true, changed: make(chan struct{})}, &simConn{host: l.host, changed: make(chan struct{})}
	near.peer, far.peer, n.conns = far, near, append(n.conns, near, far)
	l.accepted <- far
	return near, nil
}

type simListener struct {
	host     *simHost
	accepted chan *simConn
	closed   bool
}

func (h *simHost) listen() net.Listener {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	l := &simListener{host: h, accepted: make(chan *simConn, 1024)}
	h.net.listeners[simAddress(h.name)] = l
	return l
}

func (l *simListener) Accept() (net.Conn, error) {
	if c, ok := <-l.accepted; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l *simListener) Close() error {
	l.host.net.mu.Lock()
	defer l.host.net.mu.Unlock()
	l.closed = true
	close(l.accepted)
	return nil
}

func (l *simListener) Addr() net.Addr { return &net.UnixAddr{Name: l.host.name} }

// simConn is one end of a connection. The network's mutex guards it.
type simConn struct {
	host    *simHost
	peer    *simConn
	dialled bool

	inbox    []simPacket
	buffered int
	// lowWater is how many bytes it takes to wake a reader that waits.
	lowWater int
	// unbidden counts the times that a packet woke the reader, and writes the packets that were sent.
	unbidden, writes int
	// Nothing arrives before stalled.
	stalled, resetAt time.Time
	readBy, writeBy  time.Time
	closed           bool
	changed          chan struct{}
}

// simPacket with no data is the end of the stream.
type simPacket struct {
	data []byte
	at   time.Time
}

func (c *simConn) notify() {
	close(c.changed)
	c.changed = make(chan struct{})
}

func passed(t time.Time) bool { return !t.IsZero() && !t.After(time.Now()) }

// await returns an error if the connection is of no use, and otherwise waits,
// unless ready, for a change or for one of the times.
func (c *simConn) await(ready bool, deadline, next time.Time) error {
	switch {
	case c.closed:
		return net.ErrClosed
	case passed(c.resetAt):
		return syscall.ECONNRESET
	case passed(deadline):
		return os.ErrDeadlineExceeded
	case ready:
		return nil
	}
	wait, changed := 1000*time.Hour, c.changed
	for _, t := range []time.Time{deadline, next, c.resetAt} {
		if !t.IsZero() {
			wait = min(wait, time.Until(t))
		}
	}
	c.host.net.mu.Unlock()
	defer c.host.net.mu.Lock()
	select {
	case <-changed:
	case <-time.After(wait):
	}
	return nil
}

// arrivalOf returns when so many bytes or the end will have come, if they are under way.
func (c *simConn) arrivalOf(bytes int) time.Time {
	at := c.stalled
	for _, packet := range c.inbox {
		at, bytes = latest(at, packet.at), bytes-len(packet.data)
		if bytes <= 0 || packet.data == nil {
			return at
		}
	}
	return time.Time{}
}

func (c *simConn) SetReadLowWater(bytes int) error { return c.set(func() { c.lowWater = bytes }) }

func (c *simConn) Read(p []byte) (int, error) {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	for ready, bytes := false, 1; !ready; bytes = c.lowWater {
		next := c.arrivalOf(bytes)
		ready = passed(next)
		if next.Equal(time.Now()) {
			c.unbidden++
		}
		if err := c.await(ready, c.readBy, next); err != nil {
			return 0, err
		}
	}
	first := &c.inbox[0]
	if first.data == nil {
		return 0, io.EOF
	}
	n := copy(p, first.data)
	first.data = first.data[n:]
	if len(first.data) == 0 {
		c.inbox = c.inbox[1:]
	}
	c.buffered -= n
	if c.buffered+n >= simSocketBuffer {
		c.peer.notify()
	}
	return n, nil
}

func (c *simConn) Write(p []byte) (int, error) {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	for ready := false; !ready; {
		ready = c.peer.buffered < simSocketBuffer || c.peer.closed
		if err := c.await(ready, c.writeBy, time.Time{}); err != nil {
			return 0, err
		}
	}
	if len(p) > 0 {
		c.post(bytes.Clone(p), 0)
		c.writes++
	}
	return len(p), nil
}

func (c *simConn) post(data []byte, delay time.Duration) {
	if to := c.peer; to.resetAt.IsZero() && !to.closed {
		to.inbox = append(to.inbox, simPacket{data, c.host.net.arrival(c.host.name, to.host.name).Add(delay)})
		to.buffered += len(data)
		to.notify()
	}
}

func (c *simConn) close(noticed time.Duration) {
	if !c.closed {
		c.post(nil, noticed)
		c.closed, c.inbox = true, nil
		c.notify()
		c.peer.notify()
	}
}

func (c *simConn) Close() error { return c.set(func() { c.close(0) }) }

func (c *simConn) set(change func()) error {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	change()
	c.notify()
	return nil
}

func (c *simConn) SetDeadline(t time.Time) error      { return c.set(func() { c.readBy, c.writeBy = t, t }) }
func (c *simConn) SetReadDeadline(t time.Time) error  { return c.set(func() { c.readBy = t }) }
func (c *simConn) SetWriteDeadline(t time.Time) error { return c.set(func() { c.writeBy = t }) }
func (c *simConn) LocalAddr() net.Addr                { return &net.UnixAddr{Name: c.host.name} }
func (c *simConn) RemoteAddr() net.Addr               { return c.peer.LocalAddr() }
