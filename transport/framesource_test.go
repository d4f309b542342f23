package transport

import (
	"context"
	"math/rand/v2"
	"net"
	"testing"
	"time"
)

// dribblingConn writes a few bytes at a time, so that the other end runs dry within TLS records and frames.
type dribblingConn struct{ net.Conn }

func (c dribblingConn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		left := len(p) - written
		n, err = c.Conn.Write(p[written : written+1+rand.IntN(left)])
		written += n
		time.Sleep(100 * time.Microsecond)
	}
	return written, err
}

func TestAConnectionMayGoIdleAtAnyByte(t *testing.T) {
	for name, security := range map[string]Security{"TLS": newKey(t), "plain": {}} {
		t.Run(name, func(t *testing.T) {
			sink, dialled := newSink(), 0
			address, log := serve(t, sink, security)
			dial := func(ctx context.Context, address Address) (net.Conn, error) {
				dialled++
				conn, err := new(net.Dialer).DialContext(ctx, "tcp", string(address))
				return dribblingConn{conn}, err
			}
			n := startNode(t, SenderOptions{Upstream: Upstream{Addresses: []Address{address}}, Security: security, Dial: dial})
			for range 40 {
				n.send(t)
				time.Sleep(5 * time.Millisecond)
			}
			n.finish(t, sink)
			if dialled != 1 {
				t.Errorf("the node connected %d times:\n%s", dialled, log.String())
			}
		})
	}
}
