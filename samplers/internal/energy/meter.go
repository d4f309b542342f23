package energy

import (
	"time"

	"golang.org/x/sys/unix"

	"strobe/samplers/internal/source"
)

const (
	// A zone is assumed to draw less than this, which bounds how soon its
	// register can come full circle.
	highestWatts = 1000
	// shortestCycle is safe for the smallest range in use, 65 kJ.
	shortestCycle = time.Minute
)

// meter unwraps one energy register.
type meter struct {
	source.RunningTotal
	// wrapsAt is the register's range in microjoules, or 0 if unknown.
	wrapsAt uint64
	value   uint64
	readAt  time.Duration
}

// observe takes a reading, and reports whether the energy since the last one
// is known.
func (m *meter) observe(raw uint64, now time.Duration) (continuous bool) {
	if m.couldCycleIn(now - m.readAt) {
		m.MarkGap()
	}
	m.readAt = now
	m.value, continuous = m.Follow(raw, m.wrapsAt)
	return continuous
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
