package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"strobe/transport/internal/backlog"
	"strobe/transport/internal/wire"
)

const (
	// ownStream is the stream on which a node speaks for itself.
	ownStream = 1

	shortestRetry = 100 * time.Millisecond
	longestRetry  = 4 * time.Second
)

// deliver connects to each address in turn, until the epoch is fully
// acknowledged or ctx ends.
func (s *Sender) deliver(ctx context.Context) {
	defer close(s.stopped)
	retry, closing := shortestRetry, s.closing
	reported := map[Address]string{}
	for attempt := 0; ; attempt++ {
		address, began := s.addresses[attempt%len(s.addresses)], time.Now()
		err := s.connect(ctx, address, func() {
			clear(reported)
			s.log.Info("connected", "upstream", address)
		})
		if s.finished() || ctx.Err() != nil {
			return
		}
		if reported[address] != err.Error() {
			reported[address] = err.Error()
			s.log.Warn("cannot deliver; buffering and trying again", "upstream", address, "error", err)
		}
		if closing == nil || time.Since(began) > 2*handshakeTimeout {
			retry = shortestRetry
		}
		if (attempt+1)%len(s.addresses) != 0 {
			continue
		}
		// The jitter keeps a cluster from returning all at once.
		select {
		case <-time.After(retry/2 + rand.N(retry/2)):
		case <-closing:
			closing = nil
		case <-ctx.Done():
			return
		}
		retry = min(2*retry, longestRetry)
	}
}

// uplink is one connection of a Sender.
type uplink struct {
	*Sender
	conn   net.Conn
	frames *wire.FrameReader
	// These are guarded by the Sender's mutex.
	cursor   backlog.Cursor
	awaiting bool
}

// connect serves one connection until it fails or the epoch is finished.
func (s *Sender) connect(ctx context.Context, address Address, opened func()) error {
	raw, err := s.dial(ctx, address)
	if err != nil {
		return err
	}
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	context.AfterFunc(ctx, func() { raw.Close() })

	conn, err := handshake(raw, s.tls, tls.Client, wire.Greet)
	if err != nil {
		return err
	}
	u := &uplink{Sender: s, conn: conn, frames: wire.NewFrameReader(bufio.NewReaderSize(conn, 256))}
	if err := u.open(); err != nil {
		return err
	}
	opened()

	written := make(chan struct{})
	go func() {
		defer close(written)
		hangUp(u.writeBatches(ctx))
	}()
	hangUp(u.readAcks())
	<-written
	return context.Cause(ctx)
}

func (u *uplink) open() error {
	request := wire.Open{Producer: u.producer}
	u.mu.Lock()
	if !u.backlog.Empty() {
		request.Store = u.store
	}
	u.mu.Unlock()
	if _, err := u.conn.Write(wire.AppendJSONFrame(nil, wire.FrameOpen, ownStream, request)); err != nil {
		return err
	}
	frame, err := u.next()
	for err == nil && frame.Type == wire.FrameBusy {
		frame, err = u.next()
	}
	if err != nil {
		return err
	}
	var answer wire.Opened
	if frame.Type != wire.FrameOpened || json.Unmarshal(frame.Payload, &answer) != nil || answer.Store == "" {
		return fmt.Errorf("the aggregator answered with a bad frame of type %d", frame.Type)
	}
	if err := checkStore(request.Store, answer.Store); err != nil {
		return err
	}

	u.mu.Lock()
	defer u.mu.Unlock()
	if answer.Acknowledged > u.backlog.Newest() {
		return fmt.Errorf("the aggregator claims to have batch %d, which was never made", answer.Acknowledged)
	}
	u.store = answer.Store
	u.backlog.Acknowledge(answer.Acknowledged)
	return u.conn.SetDeadline(time.Time{})
}

func checkStore(expected, actual string) error {
	if expected != "" && expected != actual {
		return fmt.Errorf("the node holds data for store %.64s, and this aggregator leads to store %.64s; "+
			"bring the first one back, or restart strobed to give that data up", expected, actual)
	}
	return nil
}

// next returns the next frame, and a refusal as an error.
func (u *uplink) next() (wire.Frame, error) {
	frame, err := u.frames.Next()
	if err == nil && frame.Type == wire.FrameRefused {
		err = fmt.Errorf("refused: %s", frame.Payload)
	}
	return frame, err
}

func (u *uplink) writeBatches(ctx context.Context) error {
	var out []byte
	for {
		var err error
		u.mu.Lock()
		out, err = u.backlog.AppendFrames(out[:0], ownStream, &u.cursor)
		if err == nil && !u.awaiting && !u.backlog.Empty() {
			err = u.watchSilence(true)
		}
		u.mu.Unlock()
		if err == nil && len(out) > 0 {
			_, err = u.conn.Write(out)
		}
		if err != nil {
			return err
		}
		select {
		case <-u.ready:
		case <-ctx.Done():
			return nil
		}
	}
}

func (u *uplink) readAcks() error {
	for !u.finished() {
		frame, err := u.next()
		if err != nil {
			return err
		}
		var seq uint64
		switch frame.Type {
		case wire.FrameBusy:
		case wire.FrameAck:
			if seq, err = wire.ParseAck(frame.Payload); err != nil {
				return err
			}
		default:
			return fmt.Errorf("the aggregator sent an unexpected frame of type %d", frame.Type)
		}
		if err := u.acknowledge(seq); err != nil {
			return err
		}
	}
	return nil
}

func (u *uplink) acknowledge(seq uint64) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if seq > u.backlog.Newest() {
		return fmt.Errorf("the aggregator acknowledged batch %d, which was never made", seq)
	}
	u.backlog.Acknowledge(seq)
	if u.cursor.Sent < u.backlog.Newest() {
		signal(u.ready) // the window has moved
	}
	return u.watchSilence(!u.backlog.Empty())
}

// watchSilence starts, restarts or stops the wait for a sign of life.
func (u *uplink) watchSilence(on bool) error {
	if u.awaiting = on; on {
		return u.conn.SetReadDeadline(time.Now().Add(silenceLimit))
	}
	return u.conn.SetReadDeadline(time.Time{})
}
