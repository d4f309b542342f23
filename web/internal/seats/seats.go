// Package seats bounds a server's connections in a way that no client can use to
// shut others out. A limit for each address would not do, since all users of a
// login node, or of a proxy, have the same one.
package seats

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync"
)

// Listener makes room for a connection by closing one that is not held: the one
// that has waited longest, of the address that has most such.
type Listener struct {
	net.Listener
	limit int

	mu   sync.Mutex
	open map[*conn]struct{}
	// clock orders the moments at which connections began to wait.
	clock uint64
}

// Limit returns a Listener that keeps so many connections of inner.
func Limit(inner net.Listener, limit int) *Listener {
	return &Listener{Listener: inner, limit: limit, open: map[*conn]struct{}{}}
}

type conn struct {
	net.Conn
	listener *Listener
	from     netip.Addr
	// since is 0 while it is held.
	since uint64
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		inner, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c := &conn{Conn: inner, listener: l}
		if address, ok := inner.RemoteAddr().(*net.TCPAddr); ok {
			c.from = address.AddrPort().Addr()
		}
		evicted := l.seat(c)
		if evicted != nil {
			_ = evicted.Conn.Close() // its reader finds out
		}
		if evicted != c {
			return c, nil
		}
	}
}

// seat returns the connection that has to go, if any. That is c itself if all others are held.
func (l *Listener) seat(c *conn) (evicted *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.clock++
	c.since, l.open[c] = l.clock, struct{}{}
	if len(l.open) <= l.limit {
		return nil
	}
	waiting := map[netip.Addr]int{}
	for other := range l.open {
		if other.since > 0 {
			waiting[other.from]++
		}
	}
	evicted = c
	for other := range l.open {
		if more := waiting[other.from] - waiting[evicted.from]; other.since > 0 && (more > 0 || more == 0 && other.since < evicted.since) {
			evicted = other
		}
	}
	delete(l.open, evicted)
	return evicted
}

func (c *conn) Close() error {
	c.listener.mu.Lock()
	delete(c.listener.open, c)
	c.listener.mu.Unlock()
	return c.Conn.Close()
}

type connKey struct{}

// ConnContext is for the field of that name in http.Server.
func ConnContext(ctx context.Context, c net.Conn) context.Context {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	return context.WithValue(ctx, connKey{}, c)
}

// Hold keeps a request's connection open until release is called. The caller
// must bound how many one client holds.
func Hold(ctx context.Context) (release func()) {
	c, ok := ctx.Value(connKey{}).(*conn)
	if !ok {
		return func() {}
	}
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	c.since = 0
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.clock++
		c.since = l.clock
	}
}
