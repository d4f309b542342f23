package shm

import (
	"syscall"
	"time"
	"unsafe"
)

// monotonicNanos reads CLOCK_MONOTONIC through a system call.
func monotonicNanos() int64 {
	const clockMonotonic = 1
	var now syscall.Timespec
	_, _, _ = syscall.Syscall(syscall.SYS_CLOCK_GETTIME, clockMonotonic, uintptr(unsafe.Pointer(&now)), 0) // cannot fail
	return now.Nano()
}

// Clock reads CLOCK_MONOTONIC with no system call. Go uses that clock, but
// shows only differences of it.
type Clock struct {
	origin time.Time
	nanos  int64
}

// NewClock returns a Clock that lags by no more than its quickest attempt took.
func NewClock() Clock {
	best := Clock{origin: time.Now()}
	for range 5 {
		now := monotonicNanos()
		best.nanos = max(best.nanos, now-int64(time.Since(best.origin)))
	}
	return best
}

// Now returns nanoseconds.
func (c *Clock) Now() int64 { return c.nanos + int64(time.Since(c.origin)) }
