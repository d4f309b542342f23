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
}

// newFrameSource reads conn, which is raw or else TLS on top of that.
func newFrameSource(conn, raw net.Conn) frameSource {
	source := frameSource{buffered: conn}
	source.socket, _ = raw.(*poll.Conn)
	if _, hasBuffer := conn.(*tls.Conn); !hasBuffer {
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
	n, err := s.buffered.Read(p)
	if n == 0 || s.socket == nil {
		return n, err
	}
	s.socket.AllowIdle(false)
	if errors.Is(err, poll.ErrIdle) { // TLS has looked ahead
		return n, nil
	}
	return n, err
}
