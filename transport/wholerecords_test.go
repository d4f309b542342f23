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

func TestConnectionIsDrainedOnceAllItsTextIsRead(t *testing.T) {
	record := func(text int) []byte {
		size := text + recordOverhead - recordHeaderBytes
		return append(binary.BigEndian.AppendUint16([]byte{23, 3, 3}, uint16(size)), make([]byte, size)...)
	}
	ours, theirs := net.Pipe()
	defer ours.Close()
	go func() { _, _ = theirs.Write(append(record(30), record(12)...)) }() // the read fails if this does
	conn := wholeRecords{Conn: ours}
	if _, err := conn.Read(make([]byte, 512)); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		read    int
		drained bool
	}{{0, false}, {30, false}, {11, false}, {1, true}} {
		conn.noteRead(step.read, false)
		if conn.isDrained() != step.drained {
			t.Errorf("after %d more bytes, %d are taken to be unread", step.read, conn.unread)
		}
	}
	// A record of the handshake has no text, and only an idle connection shows that.
	conn.noteRecord(100)
	conn.noteRead(0, true)
	if !conn.isDrained() {
		t.Errorf("an idle connection has %d bytes unread", conn.unread)
	}
}
