package growth

import (
	"net"
	"net/textproto"
	"sync"

	"strobe/bench/internal/harness"
)

// mailSink is an SMTP server on loopback that accepts everything.
type mailSink struct {
	net.Listener
	mu       sync.Mutex
	received []byte
}

func newMailSink() *mailSink {
	m := &mailSink{Listener: harness.Must(net.Listen("tcp", "127.0.0.1:0"))}
	go func() {
		for {
			conn, err := m.Accept()
			if err != nil {
				return
			}
			m.converse(textproto.NewConn(conn))
		}
	}()
	return m
}

// converse ends at any error, which the sender then reports.
func (m *mailSink) converse(conn *textproto.Conn) {
	defer conn.Close()
	for reply := "220 ready"; conn.PrintfLine("%s", reply) == nil; {
		line, err := conn.ReadLine()
		switch {
		case err != nil:
			return
		case line == "QUIT":
			reply = "221 goodbye"
			continue
		case line == "DATA":
			_ = conn.PrintfLine("354 go on")
			message, _ := conn.ReadDotBytes()
			m.mu.Lock()
			m.received = append(m.received, message...)
			m.mu.Unlock()
		}
		reply = "250 ok"
	}
}

// take returns the messages that have come since the last call.
func (m *mailSink) take() []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	received := m.received
	m.received = nil
	return received
}
