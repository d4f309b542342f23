package tick

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"strobe/metric"
)

// Source tells the time. Now less Uptime changes only when the wall clock is stepped.
type Source interface {
	// Now reads the wall clock.
	Now() metric.Time
	// Uptime is the time since the node booted.
	Uptime() time.Duration
}

// System is the kernel's clocks.
type System struct{}

// Now implements Source.
func (System) Now() metric.Time { return metric.TimeOf(time.Now()) + injected() }

// Uptime implements Source.
func (System) Uptime() time.Duration {
	var uptime unix.Timespec
	// Every kernel that Go runs on has this clock. An ordinary call would wake the runtime's monitor thread at each tick.
	_, _, _ = syscall.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(&uptime)), 0)
	return time.Duration(uptime.Nano())
}
