// Package munge makes and checks MUNGE credentials. It speaks to munged's socket
// itself, which needs no C library, and no process for each request.
package munge

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"strings"
	"time"
)

// DefaultSocket is where the distributions' munged listens.
const DefaultSocket = "/var/run/munge/munge.socket.2"

const (
	magic   = 0x00606d4b
	version = 4
	// Each answer's type is one more than its request's.
	encodeRequest = 2
	decodeRequest = 4
	// headerBytes covers the magic, version, type, count of retries and length.
	headerBytes = 11
	// siteDefault chooses munged's own cipher, MAC or compression.
	siteDefault = 1
	anyone      = math.MaxUint32

	maxMessageBytes = 1 << 16
	timeout         = 5 * time.Second
)

// Refusal is munged's reason for not accepting a credential.
type Refusal string

func (r Refusal) Error() string { return "munged says: " + string(r) }

// Socket is the path of a munged's socket.
type Socket string

// Encode returns a credential that proves this process's UID and holds the
// payload. Each munged accepts it once.
func (s Socket) Encode(ctx context.Context, payload []byte, lifetime time.Duration) (string, error) {
	request := []byte{siteDefault, siteDefault, siteDefault, 0} // and no realm
	for _, field := range []uint32{uint32(lifetime.Seconds()), anyone, anyone, uint32(len(payload))} {
		request = binary.BigEndian.AppendUint32(request, field)
	}
	answer, err := s.call(ctx, encodeRequest, append(request, payload...))
	if err != nil {
		return "", err
	}
	credential := answer.take(answer.number(4))
	return strings.TrimRight(string(credential), "\x00\n"), answer.err
}

// Decode returns who made a credential, and its payload.
func (s Socket) Decode(ctx context.Context, credential string) (uid uint32, payload []byte, err error) {
	if len(credential) > maxMessageBytes/2 {
		return 0, nil, Refusal("the credential is too long")
	}
	request := binary.BigEndian.AppendUint32(nil, uint32(len(credential)+1))
	answer, err := s.call(ctx, decodeRequest, append(request, credential+"\x00"...))
	if err != nil {
		return 0, nil, err
	}
	answer.take(3)                // cipher, MAC and compression
	answer.take(answer.number(1)) // realm
	answer.take(4)                // lifetime
	answer.take(answer.number(1)) // address of origin
	answer.take(8)                // times of encoding and decoding
	uid = answer.number(4)
	answer.take(12) // GID, and who may decode
	payload = answer.take(answer.number(4))
	return uid, payload, answer.err
}

// call returns the answer's fields after its status.
func (s Socket) call(ctx context.Context, kind byte, body []byte) (*fields, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", string(s))
	if err != nil {
		return nil, fmt.Errorf("cannot reach munged: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	answer, err := exchange(conn, kind, body)
	if err != nil {
		return nil, fmt.Errorf("munged at %s: %w", s, errors.Join(ctx.Err(), err))
	}
	status := answer.number(1)
	if reason := answer.take(answer.number(1)); status != 0 {
		return nil, Refusal(strings.TrimRight(string(reason), "\x00"))
	}
	return answer, answer.err
}

func exchange(conn io.ReadWriter, kind byte, body []byte) (*fields, error) {
	message := append(binary.BigEndian.AppendUint32(nil, magic), version, kind, 0)
	message = append(binary.BigEndian.AppendUint32(message, uint32(len(body))), body...)
	if _, err := conn.Write(message); err != nil {
		return nil, err
	}
	header := fields{data: make([]byte, headerBytes)}
	if _, err := io.ReadFull(conn, header.data); err != nil {
		return nil, err
	}
	known := header.number(4) == magic && header.number(1) == version && header.number(1) == uint32(kind+1)
	header.take(1)
	length := header.number(4)
	if !known || length > maxMessageBytes {
		return nil, fmt.Errorf("the answer is not in version %d of MUNGE's protocol", version)
	}
	answer := &fields{data: make([]byte, length)}
	_, err := io.ReadFull(conn, answer.data)
	return answer, err
}

// fields reads a message from front to back, and remembers if it was too short.
type fields struct {
	data []byte
	err  error
}

func (f *fields) take(n uint32) (field []byte) {
	if uint64(n) > uint64(len(f.data)) {
		f.data, f.err = nil, errors.New("munged's answer is cut short")
		return nil
	}
	field, f.data = f.data[:n], f.data[n:]
	return field
}

func (f *fields) number(width uint32) (x uint32) {
	for _, b := range f.take(width) {
		x = x<<8 | uint32(b)
	}
	return x
}
