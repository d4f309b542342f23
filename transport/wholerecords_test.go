package transport

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"

	"strobe/transport/internal/poll"
)

// fitfulConn gives its bytes in pieces of any size, and is often idle.
type fitfulConn struct {
	net.Conn
	data *bytes.Reader
}

func (c fitfulConn) Read(p []byte) (int, error) {
	if rand.IntN(3) == 0 {
		return 0, poll.ErrIdle
	}
	return c.data.Read(p[:1+rand.IntN(len(p))])
}

func TestReadsEndWithRecordsThatFit(t *testing.T) {
	const smallest, largest = 40, 100
	var sent []byte
	// mayEnd has the ends of records, and all places within those that may not fit.
	mayEnd := map[int]bool{0: true}
	for i := range 2000 {
		size, start := rand.IntN(1+rand.IntN(2*largest)), len(sent)
		sent = binary.BigEndian.AppendUint16(append(sent, 23, 3, 3), uint16(size))
		sent = append(sent, bytes.Repeat([]byte{byte(i)}, size)...)
		for at := start + 1; at <= len(sent); at++ {
			mayEnd[at] = at == len(sent) || len(sent)-start > smallest
		}
	}
	conn := wholeRecords{Conn: fitfulConn{data: bytes.NewReader(sent)}}
	var got []byte
	for err := error(nil); !errors.Is(err, io.EOF); {
		buffer := make([]byte, smallest+rand.IntN(largest-smallest))
		var n int
		n, err = conn.Read(buffer)
		got = append(got, buffer[:n]...)
		if !mayEnd[len(got)] {
			t.Fatalf("a read ends at byte %d, within a short record", len(got))
		}
	}
	if !bytes.Equal(got, sent) || cap(conn.held) > 0 {
		t.Errorf("got %d bytes for %d, or other ones, and room for %d is still held", len(got), len(sent), cap(conn.held))
	}
}
