package transport

import (
	"time"

	"strobe/transport/internal/wire"
)

const (
	// steadyGap is the longest time between two batches for the next to be expected soon.
	steadyGap = 1500 * time.Millisecond
	// maxDelayedBatches is how many batches may be unacknowledged while acknowledgements are delayed.
	maxDelayedBatches = 2
)

// lowWaterConn is a connection with a low-water mark for reading.
type lowWaterConn interface {
	SetReadLowWater(bytes int) error
}

// delayedAcks saves on acknowledgements, each of which costs a node a wake-up, and
// which together are a fifth of an aggregator's work. While batches leave steadily:
//
//	second 1: the node sends batch 1, and asks for no acknowledgement
//	second 2: it sends batch 2. The aggregator acknowledges both, which does not wake the node
//	second 3: awake anyway to send batch 3, it reads that acknowledgement
//
// The node sleeps through it because the socket's low-water mark is just above the
// size of an acknowledgement. A boost is longer, and so still wakes the reader at once.
type delayedAcks struct {
	// conn is nil if this connection never delays acknowledgements.
	conn lowWaterConn
	// wakeBytes is the low-water mark while active is set.
	wakeBytes int
	active    bool
	// sent has when the last batches left, the latest first, and steady says that the next will soon.
	sent   [maxDelayedBatches + 1]time.Time
	steady bool
	// skippedAck is set if the last batch asked for no acknowledgement.
	skippedAck bool
}

func newDelayedAcks(l *link) delayedAcks {
	const recordOverhead = 22 // of TLS 1.3
	d := delayedAcks{wakeBytes: wire.UsualAckBytes + 1}
	raw := beneathTLS(l.conn)
	d.conn, _ = raw.(lowWaterConn)
	if raw != l.conn {
		d.wakeBytes += recordOverhead
	}
	return d
}

func (d *delayedAcks) noteBatch() {
	copy(d.sent[1:], d.sent[:])
	d.sent[0] = time.Now()
	gap := d.sent[0].Sub(d.sent[1])
	// Batches in quick succession say nothing of the next.
	d.steady = d.conn != nil && gap <= steadyGap && gap >= steadyGap/3
}

// owedSince returns when the oldest of so many unacknowledged batches left, but no more than
// steadyGap ago: after a pause in sending, the peer must have time to say that it is busy.
func (d *delayedAcks) owedSince(batches uint64) time.Time {
	sent := d.sent[min(batches-1, maxDelayedBatches)]
	if earliest := time.Now().Add(-steadyGap); sent.Before(earliest) {
		return earliest
	}
	return sent
}

// setActive raises or lowers the low-water mark, and reports whether it is now raised.
// Lowering it wakes the reader for what has come in the meantime.
func (d *delayedAcks) setActive(active bool) bool {
	if active != d.active {
		bytes := 1
		if active {
			bytes = d.wakeBytes
		}
		d.active = d.conn.SetReadLowWater(bytes) == nil && active
	}
	return d.active
}
