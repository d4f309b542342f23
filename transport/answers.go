package transport

import (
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

// answers is what a downlink has yet to write. A goroutine of its own writes it,
// so that a slow peer never holds up a commit. That exists only while there is
// something to write, since ten thousand idle ones would cost their stacks.
type answers struct {
	conn   net.Conn
	hangUp func(error)

	mu     sync.Mutex
	frames []byte
	// acked has the streams whose latest acknowledgement is due. Those are written
	// after the frames, so none comes before its stream is opened.
	acked []*account
	// owed counts the streams that wait for anything, the partials that await a
	// verdict, and a frame that the sink is holding up.
	owed int
	// busy runs from when something is first owed, and again from each write.
	busy                    *time.Timer
	timing, writing, closed bool
	written                 sync.WaitGroup
	// writer is write, bound once, as starting a method would allocate each time.
	writer func()

	// These belong to the goroutine that writes.
	out      []byte
	deadline time.Time
}

// account is what is owed to one stream. The mutex of its answers guards it.
type account struct {
	stream uint32
	// awaited is the batch that it waits for, if it does, or 0 if that is to be opened.
	awaited uint64
	// unhurried is a batch whose acknowledgement waits for that of the next.
	unhurried  uint64
	waits, due bool
	ack        wire.Ack
}

func newAnswers(conn net.Conn, hangUp func(error)) *answers {
	a := &answers{conn: conn, hangUp: hangUp}
	a.busy = time.AfterFunc(time.Hour, a.sayBusy)
	a.busy.Stop()
	a.writer = a.write
	return a
}

func (a *answers) add(frame []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.frames = append(a.frames, frame...)
	a.startWriting()
}

// owe notes that a stream waits: to be opened if seq is 0, and otherwise for that batch.
func (a *answers) owe(to *account, seq uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	to.awaited = seq
	a.setWaits(to, true)
}

// oweLater notes a batch that needs no answer of its own, unless an earlier one still waits.
func (a *answers) oweLater(to *account, seq uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	to.awaited = seq
	if !to.waits {
		to.unhurried = seq
	}
}

func (a *answers) oweNothing(to *account) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.setWaits(to, false)
}

func (a *answers) setWaits(to *account, waits bool) {
	if waits && !to.waits {
		a.changeOwed(+1)
	} else if !waits && to.waits {
		a.changeOwed(-1)
	}
	to.waits = waits
}

func (a *answers) oweOthers(change int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.changeOwed(change)
}

func (a *answers) changeOwed(change int) {
	a.owed += change
	if !a.timing || a.owed == 0 {
		a.restartBusy()
	}
}

func (a *answers) restartBusy() {
	a.timing = a.owed > 0 && !a.closed
	if a.timing {
		a.busy.Reset(busyEvery)
	} else {
		a.busy.Stop()
	}
}

func (a *answers) sayBusy() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.timing = false
	if a.owed > 0 {
		a.frames = wire.AppendFrame(a.frames, wire.FrameBusy, 0, nil)
		a.startWriting()
	}
}

func (a *answers) acknowledge(to *account, ack wire.Ack) {
	a.mu.Lock()
	defer a.mu.Unlock()
	to.ack = wire.Ack{Received: max(to.ack.Received, ack.Received), Durable: max(to.ack.Durable, ack.Durable)}
	if to.unhurried > 0 && to.ack.Received == to.unhurried && !to.waits {
		return
	}
	if !to.due {
		to.due, a.acked = true, append(a.acked, to)
	}
	if to.awaited <= ack.Received {
		a.setWaits(to, false)
	}
	a.startWriting()
}

func (a *answers) startWriting() {
	if !a.writing && !a.closed {
		a.writing = true
		a.written.Add(1)
		go a.writer()
	}
}

func (a *answers) write() {
	defer a.written.Done()
	for a.take() {
		var err error
		// Moving a deadline costs a good part of what a write does.
		if now := time.Now(); a.deadline.Sub(now) < handshakeTimeout {
			a.deadline = now.Add(handshakeTimeout * 3 / 2)
			err = a.conn.SetWriteDeadline(a.deadline)
		}
		if err == nil {
			_, err = a.conn.Write(a.out)
		}
		if err != nil {
			a.hangUp(err)
			return // writing stays set, as nothing may follow
		}
	}
}

// take fills out, or else ends the writing.
func (a *answers) take() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.out, a.frames = append(a.out[:0], a.frames...), nil
	for _, to := range a.acked {
		a.out, to.due = wire.AppendAck(a.out, to.stream, to.ack), false
	}
	clear(a.acked)
	a.acked, a.writing = a.acked[:0], len(a.out) > 0 && !a.closed
	if a.writing {
		a.restartBusy()
	}
	return a.writing
}

// close waits for the writing to end, which it does once the connection is closed.
func (a *answers) close() {
	a.mu.Lock()
	a.closed = true
	a.busy.Stop()
	a.mu.Unlock()
	a.written.Wait()
}

func (a *answers) checkBacklog() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.frames) > maxAnswerBytes {
		return errors.New("the peer does not read its answers")
	}
	return nil
}
