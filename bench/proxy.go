package main

import (
	"io"
	"net"
	"sync/atomic"

	"strobe/bench/internal/harness"
)

// proxy counts the bytes on the way to an aggregator, and back.
type proxy struct {
	net.Listener
	up, down counter
}

type counter struct{ atomic.Int64 }

func (c *counter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

func startProxy(upstream string) *proxy {
	p := &proxy{Listener: harness.Must(net.Listen("tcp", "127.0.0.1:0"))}
	go p.forward(upstream)
	return p
}

func (p *proxy) forward(upstream string) {
	pass := func(to, from net.Conn, count *counter) {
		_, _ = io.Copy(io.MultiWriter(count, to), from) // ends when either side closes
		to.Close()
	}
	for {
		near, err := p.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", upstream)
		if err != nil { // the peer will try again
			near.Close()
			continue
		}
		go pass(far, near, &p.up)
		go pass(near, far, &p.down)
	}
}
