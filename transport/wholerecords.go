package transport

import (
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"slices"
)

// recordHeaderBytes are a TLS record's type and version, and then its length in two.
const recordHeaderBytes = 5

// recordOverhead is the least that TLS 1.3 adds to a record's text: the header, the true type and the tag.
const recordOverhead = recordHeaderBytes + 1 + 16

// wholeRecords ends each read at the end of a TLS record, and changes no byte. Package tls doubles
// a connection's buffer when a read ends within a record, and keeps that. For a node's
// records it would so take 5 KiB in place of 2, which is a seventh of all that the connection costs.
type wholeRecords struct {
	net.Conn
	// held has been read from Conn, and comes next.
	held []byte
	// rest is what is to come of a record that did not fit the reader's buffer.
	rest int
	// unread is at least the bytes of text that package tls has been given and has not passed on.
	// Handshakes and padding make it too high, until the connection is next idle.
	unread int
}

// noteRecord counts any record as text, so that none is taken for read before it is.
func (c *wholeRecords) noteRecord(size int) { c.unread += max(1, size-recordOverhead) }

// noteRead takes the outcome of a read from the TLS connection.
func (c *wholeRecords) noteRead(n int, isIdle bool) {
	c.unread -= n
	if n == 0 && isIdle && c.rest == 0 {
		c.unread = 0
	}
}

// isDrained reports that any more text would have to come from the socket.
func (c *wholeRecords) isDrained() bool { return c.unread == 0 && len(c.held) == 0 }

func newTLSServer(conn net.Conn, config *tls.Config) *tls.Conn {
	return tls.Server(&wholeRecords{Conn: conn}, config)
}

func (c *wholeRecords) Read(p []byte) (int, error) {
	if c.rest > 0 {
		n, err := c.readAny(p[:min(len(p), c.rest)])
		c.rest -= n
		return n, err
	}
	if len(p) < recordHeaderBytes {
		return 0, io.ErrShortBuffer
	}
	for filled := 0; ; {
		n, err := c.readAny(p[filled:])
		filled += n
		whole := 0
		for whole+recordSize(p[whole:filled]) <= filled {
			size := recordSize(p[whole:filled])
			c.noteRecord(size)
			whole += size
		}
		if size := recordSize(p[:filled]); size > len(p) {
			c.noteRecord(size)
			c.rest = size - filled
			return filled, err
		}
		if whole > 0 || err != nil {
			c.held = slices.Concat(p[whole:filled], c.held)
			return whole, err
		}
	}
}

func (c *wholeRecords) readAny(p []byte) (int, error) {
	if len(c.held) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.held)
	c.held = c.held[n:]
	return n, nil
}

// recordSize returns that of the record which data begins with. It counts only the header until all of that is there.
func recordSize(data []byte) int {
	if len(data) < recordHeaderBytes {
		return recordHeaderBytes
	}
	return recordHeaderBytes + int(binary.BigEndian.Uint16(data[recordHeaderBytes-2:]))
}
