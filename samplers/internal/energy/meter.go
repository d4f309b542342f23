package energy

import (
	"time"

	"golang.org/x/sys/unix"

	"strobe/metric"
)

const (
	// A zone is assumed to draw less than this, which bounds how soon its
	// register can come full circle.
	highestWatts = 1000
	// shortestCycle is safe for the smallest range in use, 65 kJ.
	shortestCycle = time.Minute
	// restartValue is about as low as can be, yet leaves room for more falls.
	restartValue = 1_000_000
)

// tally is a counter as it is stored.
//
// Readers take the difference across nulls, so a null cannot say that energy
// went uncounted. Only a fall can, which they take for a reset.
type tally struct {
	value           uint64
	started, broken bool
}

// advance starts the tally at initial, or adds delta to it, or makes it fall if
// it is broken. It reports whether it added.
func (t *tally) advance(initial, delta uint64) (continuous bool) {
	continuous = t.started && !t.broken
	switch {
	case continuous:
		t.value += delta
	case !t.started:
		t.value = initial
	case t.value > 0:
		t.value = min(t.value-1, restartValue)
	}
	t.started, t.broken = true, false
	return continuous
}

// meter unwraps one energy register.
type meter struct {
	tally
	// wrapsAt is the register's range in microjoules, or 0 if unknown.
	wrapsAt uint64
	raw     uint64
	readAt  time.Duration
}

// observe takes a reading, and reports whether the energy since the last one
// is known.
func (m *meter) observe(raw uint64, now time.Duration) (continuous bool) {
	delta, ok := metric.WrapDelta(m.raw, raw, m.wrapsAt)
	if !ok || m.couldCycleIn(now-m.readAt) {
		m.broken = true
	}
	m.raw, m.readAt = raw, now
	return m.advance(raw, delta)
}

func (m *meter) couldCycleIn(gap time.Duration) bool {
	// Microjoules over watts are microseconds.
	return gap > shortestCycle && uint64(gap.Microseconds()) > m.wrapsAt/highestWatts
}

// sinceBoot goes on while the node is suspended, as Go's own clock does not.
func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // in every kernel that Go supports
	return time.Duration(now.Nano())
}
