package transport

import (
	"time"

	"strobe/transport/internal/wire"
)

const (
	// steadyGap is the longest time between the batches of a node that counts on its next.
	steadyGap = 1500 * time.Millisecond
	// dozeBatches is how many may await their answer during a doze.
	dozeBatches = 2
)

// lateWaker is a connection with a low-water mark for reading.
type lateWaker interface {
	WakeAt(bytes int) error
}

// dozer saves on acknowledgements, which cost a node a wake-up and an aggregator a
// fifth of its work. While batches leave steadily, only every other one asks for an
// answer, and that waits in the socket until the next is sent. A boost is longer
// than an acknowledgement, and so still wakes the reader at once.
type dozer struct {
	// conn is nil if the link is never to doze.
	conn lateWaker
	// wakeBytes is more than an acknowledgement has.
	wakeBytes int
	dozing    bool
	// sent has when the last batches left, the latest first, and steady says that the next will soon.
	sent   [dozeBatches + 1]time.Time
	steady bool
	// unhurried is set if the last batch asked for no answer.
	unhurried bool
}

func newDozer(l *link) dozer {
	const recordOverhead = 22 // of TLS 1.3
	d := dozer{wakeBytes: wire.UsualAckBytes + 1}
	raw := beneathTLS(l.conn)
	d.conn, _ = raw.(lateWaker)
	if raw != l.conn {
		d.wakeBytes += recordOverhead
	}
	return d
}

func (d *dozer) noteBatch() {
	copy(d.sent[1:], d.sent[:])
	d.sent[0] = time.Now()
	gap := d.sent[0].Sub(d.sent[1])
	// Batches in quick succession say nothing of the next.
	d.steady = d.conn != nil && gap <= steadyGap && gap >= steadyGap/3
}

// owedSince returns when the first of so many batches left. It leaves time for the
// peer to say that it is busy, in case that the newest came after a pause.
func (d *dozer) owedSince(batches uint64) time.Time {
	sent := d.sent[min(batches-1, dozeBatches)]
	if earliest := time.Now().Add(-steadyGap); sent.Before(earliest) {
		return earliest
	}
	return sent
}

// set starts or ends a doze, and reports whether the link now dozes. What came in the meantime wakes the reader.
func (d *dozer) set(dozing bool) bool {
	if dozing != d.dozing {
		bytes := 1
		if dozing {
			bytes = d.wakeBytes
		}
		d.dozing = d.conn.WakeAt(bytes) == nil && dozing
	}
	return d.dozing
}
