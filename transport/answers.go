package transport

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"strobe/transport/internal/wire"
)

const (
	// busyEvery is how often a peer that waits for something is given a sign of life.
	busyEvery = time.Second
	// maxAnswerBytes is enough to refuse every stream of a connection at once.
	maxAnswerBytes = 64 << 20
)

// answers is what a downlink has yet to write. It has a goroutine of its own,
// so that a slow peer never holds up a commit.
type answers struct {
	mu     sync.Mutex
	frames []byte
	// acks holds only each stream's latest. They are written after the frames,
	// so none comes before its stream is opened.
	acks map[uint32]wire.Ack
	// owed holds, for each stream that waits for anything, its last batch.
	owed map[uint32]uint64
	// others counts the partials that await a verdict, and a frame that the sink is holding up.
	others int
	ready  chan struct{}
}

func newAnswers() *answers {
	return &answers{acks: map[uint32]wire.Ack{}, owed: map[uint32]uint64{}, ready: make(chan struct{}, 1)}
}

func (a *answers) add(frame []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.frames = append(a.frames, frame...)
	signal(a.ready)
}

// owe notes that a stream waits: to be opened if seq is 0, and otherwise for that batch.
func (a *answers) owe(stream uint32, seq uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.owed[stream] = seq
}

func (a *answers) oweNothing(stream uint32) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.owed, stream)
}

func (a *answers) oweOthers(change int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.others += change
}

func (a *answers) acknowledge(stream uint32, ack wire.Ack) {
	a.mu.Lock()
	defer a.mu.Unlock()
	last := a.acks[stream]
	a.acks[stream] = wire.Ack{Received: max(last.Received, ack.Received), Durable: max(last.Durable, ack.Durable)}
	if a.owed[stream] <= ack.Received {
		delete(a.owed, stream)
	}
	signal(a.ready)
}

func (a *answers) write(ctx context.Context, conn net.Conn) error {
	busy := time.NewTicker(busyEvery)
	defer busy.Stop()
	var out []byte
	for {
		sayBusy := false
		select {
		case <-a.ready:
		case <-busy.C:
			sayBusy = true
		case <-ctx.Done():
			return nil
		}
		if out = a.take(out[:0], sayBusy); len(out) == 0 {
			continue
		}
		busy.Reset(busyEvery)
		if err := conn.SetWriteDeadline(time.Now().Add(handshakeTimeout)); err != nil {
			return err
		}
		if _, err := conn.Write(out); err != nil {
			return err
		}
	}
}

func (a *answers) take(out []byte, sayBusy bool) []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	out, a.frames = append(out, a.frames...), nil
	for stream, ack := range a.acks {
		out = wire.AppendAck(out, stream, ack)
	}
	clear(a.acks)
	if sayBusy && len(a.owed)+a.others > 0 {
		out = wire.AppendFrame(out, wire.FrameBusy, 0, nil)
	}
	return out
}

func (a *answers) checkBacklog() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.frames) > maxAnswerBytes {
		return errors.New("the peer does not read its answers")
	}
	return nil
}
