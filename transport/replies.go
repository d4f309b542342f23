package transport

import (
	"errors"
	"net"
	"sync"
	"time"

	"strobe/transport/internal/poll"
	"strobe/transport/internal/wire"
)

const (
	// busyEvery is how often a peer that waits for something is given a sign of life.
	busyEvery = time.Second
	// maxReplyBytes is enough to refuse every stream of a connection at once.
	maxReplyBytes = 64 << 20
)

// replyQueue is what a downlink has yet to write. A worker writes it, so that a slow peer never holds up a commit.
type replyQueue struct {
	conn    net.Conn
	workers *poll.Workers
	hangUp  func(error)

	mu     sync.Mutex
	frames []byte
	// acked has the streams whose latest acknowledgement is due. Those are written
	// after the frames, so none comes before its stream is opened.
	acked []*streamReplies
	// owed counts the streams that wait for anything, the partials that await a
	// verdict, and a frame that the sink is holding up.
	owed int
	// busy sends a keep-alive frame when replies have been owed, and nothing written, for busyEvery.
	busy                    *time.Timer
	timing, writing, closed bool
	written                 sync.WaitGroup
	// writer is write, bound once, as passing a method would allocate each time.
	writer func()

	// These belong to the goroutine that writes.
	out      []byte
	deadline time.Time
}

// streamReplies is what is owed to one stream. The mutex of its replyQueue guards it.
type streamReplies struct {
	stream uint32
	// While waits is set, awaited is the batch whose acknowledgement it waits for, or 0 if it waits to be opened.
	awaited uint64
	// delayed is a batch whose acknowledgement waits for that of the next.
	delayed    uint64
	waits, due bool
	ack        wire.Ack
}

func newReplyQueue(conn net.Conn, workers *poll.Workers, hangUp func(error)) *replyQueue {
	q := &replyQueue{conn: conn, workers: workers, hangUp: hangUp}
	q.busy = time.AfterFunc(time.Hour, q.sayBusy)
	q.busy.Stop()
	q.writer = q.write
	return q
}

func (q *replyQueue) add(frame []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.frames = append(q.frames, frame...)
	q.startWriting()
}

// owe notes that a stream waits: to be opened if seq is 0, and otherwise for that batch.
func (q *replyQueue) owe(to *streamReplies, seq uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	to.awaited = seq
	q.setWaits(to, true)
}

// oweLater notes a batch that needs no answer of its own, unless an earlier one still waits.
func (q *replyQueue) oweLater(to *streamReplies, seq uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	to.awaited = seq
	if !to.waits {
		to.delayed = seq
	}
}

func (q *replyQueue) oweNothing(to *streamReplies) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.setWaits(to, false)
}

func (q *replyQueue) setWaits(to *streamReplies, waits bool) {
	if waits && !to.waits {
		q.changeOwed(+1)
	} else if !waits && to.waits {
		q.changeOwed(-1)
	}
	to.waits = waits
}

func (q *replyQueue) oweOthers(change int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.changeOwed(change)
}

func (q *replyQueue) changeOwed(change int) {
	q.owed += change
	if !q.timing || q.owed == 0 {
		q.restartBusy()
	}
}

func (q *replyQueue) restartBusy() {
	q.timing = q.owed > 0 && !q.closed
	if q.timing {
		q.busy.Reset(busyEvery)
	} else {
		q.busy.Stop()
	}
}

func (q *replyQueue) sayBusy() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.timing = false
	if q.owed > 0 {
		q.frames = wire.AppendFrame(q.frames, wire.FrameBusy, 0, nil)
		q.startWriting()
	}
}

func (q *replyQueue) acknowledge(to *streamReplies, ack wire.Ack) {
	q.mu.Lock()
	defer q.mu.Unlock()
	to.ack = wire.Ack{Received: max(to.ack.Received, ack.Received), Durable: max(to.ack.Durable, ack.Durable)}
	if to.delayed > 0 && to.ack.Received == to.delayed && !to.waits {
		return
	}
	if !to.due {
		to.due, q.acked = true, append(q.acked, to)
	}
	if to.awaited <= ack.Received {
		q.setWaits(to, false)
	}
	q.startWriting()
}

func (q *replyQueue) startWriting() {
	if !q.writing && !q.closed {
		q.writing = true
		q.written.Add(1)
		q.workers.Go(q.writer)
	}
}

func (q *replyQueue) write() {
	defer q.written.Done()
	for q.take() {
		var err error
		// Moving a deadline costs a good part of what a write does.
		if now := time.Now(); q.deadline.Sub(now) < handshakeTimeout {
			q.deadline = now.Add(handshakeTimeout * 3 / 2)
			err = q.conn.SetWriteDeadline(q.deadline)
		}
		if err == nil {
			_, err = q.conn.Write(q.out)
		}
		if err != nil {
			q.hangUp(err)
			return // writing stays set, as nothing may follow
		}
	}
}

// take fills out, or else ends the writing.
func (q *replyQueue) take() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.out, q.frames = append(q.out[:0], q.frames...), nil
	for _, to := range q.acked {
		q.out, to.due = wire.AppendAck(q.out, to.stream, to.ack), false
	}
	clear(q.acked)
	q.acked, q.writing = q.acked[:0], len(q.out) > 0 && !q.closed
	if q.writing {
		q.restartBusy()
	}
	return q.writing
}

// close waits for the writing to end, which it does once the connection is closed.
func (q *replyQueue) close() {
	q.mu.Lock()
	q.closed = true
	q.busy.Stop()
	q.mu.Unlock()
	q.written.Wait()
}

func (q *replyQueue) checkBacklog() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.frames) > maxReplyBytes {
		return errors.New("the peer does not read its answers")
	}
	return nil
}
