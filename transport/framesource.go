package transport

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"

	"strobe/transport/internal/poll"
)

// frameSource is what a downlink reads. A polled connection may go idle between two frames, and waits within one.
type frameSource struct {
	buffered io.Reader
	// socket is nil if the connection is not polled.
	socket *poll.Conn
	// records is nil without TLS.
	records *wholeRecords
}

// newFrameSource reads conn, which is raw or else TLS on top of that.
func newFrameSource(conn, raw net.Conn) frameSource {
	source := frameSource{buffered: conn}
	source.socket, _ = raw.(*poll.Conn)
	if secured, ok := conn.(*tls.Conn); ok { // which has a buffer of its own
		source.records, _ = secured.NetConn().(*wholeRecords)
	} else {
		source.buffered = bufio.NewReaderSize(conn, 2048)
	}
	return source
}

func (s *frameSource) beginFrame() {
	if s.socket != nil {
		s.socket.AllowIdle(true)
	}
}

func (s *frameSource) Read(p []byte) (int, error) {
	// Package tls allocates for each read of the socket, even one that finds it idle.
	if s.socket != nil && s.records != nil && s.records.isDrained() && s.socket.IsIdle() {
		return 0, poll.ErrIdle
	}
	n, err := s.buffered.Read(p)
	if s.records != nil {
		s.records.noteRead(n, errors.Is(err, poll.ErrIdle))
	}
	if n == 0 || s.socket == nil {
		return n, err
	}
	s.socket.AllowIdle(false)
	if errors.Is(err, poll.ErrIdle) { // TLS has looked ahead
		return n, nil
	}
	return n, err
}
