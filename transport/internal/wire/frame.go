// Package wire is the protocol between a producer and an aggregator, as
// docs/contributing/formats.md specifies it: frames, and the batches inside them.
package wire

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// FrameType says what a frame holds.
type FrameType byte

// The types of frame, of which docs/contributing/formats.md has the payloads.
const (
	FrameOpen FrameType = iota + 1
	FrameOpened
	FrameRefused
	FrameContext
	FrameBatch
	FrameAck
	FrameBusy
	FrameClose
	FrameStatus
	FramePartial
	FrameVerdict
	FrameMembers
	FrameBoost
	FrameDelayAck
	FrameNotice
	FrameRecord
)

const (
	// MaxDataBytes bounds the payload of a Context, Batch or Partial frame.
	MaxDataBytes = 16 << 20
	// maxControlBytes bounds the payload of any other.
	maxControlBytes = 64 << 10

	// MaxOpenBytes is what a node's FrameOpen may take, which leaves relays room to add to it.
	MaxOpenBytes = 48 << 10

	// MaxStreams bounds the producers on one connection.
	MaxStreams = 1 << 18

	headerBytes = 9
	// UsualAckBytes is the most that FrameAck takes in a node's first thousand years.
	UsualAckBytes = headerBytes + 2*5
)

// Frame is one message. A connection carries a stream for each producer.
type Frame struct {
	Type    FrameType
	Stream  uint32
	Payload []byte
}

// AppendFrame appends a frame.
func AppendFrame(dst []byte, typ FrameType, stream uint32, payload []byte) []byte {
	dst = binary.BigEndian.AppendUint32(append(dst, byte(typ)), stream)
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(payload)))
	return append(dst, payload...)
}

// FrameReader reads frames from a peer that may send anything.
type FrameReader struct {
	r      io.Reader
	header [headerBytes]byte
	buf    []byte
}

// NewFrameReader returns a FrameReader. It does no buffering of its own.
func NewFrameReader(r io.Reader) *FrameReader { return &FrameReader{r: r} }

// Reset makes f read from r, and keeps its memory.
func (f *FrameReader) Reset(r io.Reader) { f.r = r }

// Next returns the next frame, whose payload is good until the next call. The
// error is io.EOF only if the input ends between frames.
func (f *FrameReader) Next() (Frame, error) {
	if _, err := io.ReadFull(f.r, f.header[:]); err != nil {
		return Frame{}, err
	}
	frame := Frame{Type: FrameType(f.header[0]), Stream: binary.BigEndian.Uint32(f.header[1:])}
	size, limit := binary.BigEndian.Uint32(f.header[5:]), uint32(maxControlBytes)
	switch {
	case frame.Type < FrameOpen || frame.Type > FrameRecord:
		return Frame{}, fmt.Errorf("unknown frame type %d", frame.Type)
	case frame.Type == FrameBatch || frame.Type == FrameContext || frame.Type == FramePartial:
		limit = MaxDataBytes
	}
	if size > limit {
		return Frame{}, fmt.Errorf("a frame of %d bytes, and the limit is %d", size, limit)
	}

	// Memory follows the bytes that arrive, not the size that was claimed.
	const step, alwaysKept = 64 << 10, 4 << 10
	f.buf = f.buf[:0]
	if cap(f.buf) > max(alwaysKept, 4*int(size)) {
		f.buf = nil
	}
	for have := 0; have < int(size); have = len(f.buf) {
		more := min(int(size)-have, max(have, step))
		f.buf = slices.Grow(f.buf, more)[:have+more]
		if _, err := io.ReadFull(f.r, f.buf[have:]); err == io.EOF {
			return Frame{}, io.ErrUnexpectedEOF
		} else if err != nil {
			return Frame{}, err
		}
	}
	frame.Payload = f.buf
	return frame, nil
}

// The protocol versions that this build speaks.
const (
	oldestVersion = 1
	newestVersion = 1
)

const (
	magic        = "STRB"
	tlsHandshake = 0x16
)

// TLSRequired is the greeting for a peer that should have begun with TLS.
const TLSRequired = magic + "\x00\x00"

// errPeerWantsTLS means that one end has a key and the other has none.
var errPeerWantsTLS = errors.New("the peer uses TLS and this end does not; give both the same [security] key_file")

// Greet is the start of a connection for the end that dialled. It fails unless
// there is a version that both ends speak.
func Greet(conn io.ReadWriter) error {
	if err := writeGreeting(conn); err != nil {
		return err
	}
	var peer [len(TLSRequired)]byte
	if _, err := io.ReadFull(conn, peer[:]); err != nil {
		return err
	}
	return agree(peer[:])
}

// Answer is Greet for the end that accepted. It answers even a bad greeting,
// so that the peer can tell its administrator what is wrong.
func Answer(conn io.ReadWriter) error {
	var peer [len(TLSRequired)]byte
	if _, err := io.ReadFull(conn, peer[:]); err != nil {
		return err
	}
	writeErr := writeGreeting(conn)
	return cmp.Or(agree(peer[:]), writeErr)
}

func writeGreeting(w io.Writer) error {
	_, err := w.Write(append([]byte(magic), oldestVersion, newestVersion))
	return err
}

func agree(greeting []byte) error {
	oldest, newest := int(greeting[len(magic)]), int(greeting[len(magic)+1])
	switch {
	case greeting[0] == tlsHandshake || string(greeting) == TLSRequired:
		return errPeerWantsTLS
	case string(greeting[:len(magic)]) != magic:
		return fmt.Errorf("the peer does not speak Strobe's protocol: it began with %q", greeting)
	case max(oldest, oldestVersion) > min(newest, newestVersion):
		return fmt.Errorf("the peer speaks protocol versions %d to %d and this program %d to %d; upgrade the older one",
			oldest, newest, oldestVersion, newestVersion)
	}
	return nil
}
