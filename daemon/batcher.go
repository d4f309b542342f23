package daemon

import (
	"hash/fnv"
	"time"

	"strobe/metric"
)

const (
	batchEvery = time.Second
	// A batch leaves this much early if the node is awake anyway: a wake-up of
	// its own would cost as much as sending.
	batchLeeway = 100 * time.Millisecond
)

// batcher decides when rows leave: at most once a second, and only if there
// may be some. It shares the scheduler's clock, since a timer of its own would
// cost two more wake-ups each time.
type batcher struct {
	sink  Sink
	phase time.Duration
	// at is the next flush, or metric.MaxTime, and last the one before.
	at, last metric.Time
}

// sendPhase returns when in each second a node sends. All nodes sample at the
// same moment, and must not all send then.
func sendPhase(node string) time.Duration {
	hash := fnv.New64a()
	hash.Write([]byte(node))
	// The multiplier spreads names that differ only in their last digits.
	return time.Duration(hash.Sum64() * 0x9e3779b97f4a7c15 >> 16 % uint64(batchEvery))
}

// plan makes sure that a flush is coming.
func (b *batcher) plan(now metric.Time) {
	if b.at == metric.MaxTime {
		b.at = max(now, b.last).Add(-b.phase).Truncate(batchEvery).Add(batchEvery + b.phase)
	}
}

func (b *batcher) due(now metric.Time) bool { return now.Add(batchLeeway) >= b.at }

func (b *batcher) flush(now metric.Time, moreToCome bool) {
	b.sink.Flush()
	if b.last, b.at = b.at, metric.MaxTime; moreToCome {
		b.plan(now)
	}
}
