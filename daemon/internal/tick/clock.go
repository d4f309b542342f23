// Package tick wakes a node on instants that all nodes share.
package tick

import (
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"strobe/metric"
)

// Clock is the wall clock, with a wait for an absolute time. It waits on a
// timerfd in Go's netpoller, which costs about half of what a time.Timer does,
// and ends on the deadline, not on the next millisecond.
type Clock struct {
	System
	file *os.File
	conn syscall.RawConn

	// step is bound once, as a closure would be allocated on every wait.
	step     func(fd uintptr) bool
	deadline unix.ItimerSpec
	armed    bool
	errno    syscall.Errno
}

// NewClock returns a Clock, for use by one goroutine.
func NewClock() (*Clock, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	c := &Clock{file: os.NewFile(uintptr(fd), "timerfd")}
	c.step = c.armOrWake
	c.conn, err = c.file.SyscallConn()
	wakeOnInjection(c)
	return c, err
}

// WaitUntil returns at t, or earlier if the clock is stepped or Wake is called.
func (c *Clock) WaitUntil(t metric.Time) error {
	c.deadline.Value, c.armed = unix.NsecToTimespec(int64(t-injected())*int64(time.Microsecond)), false
	if err := c.conn.Read(c.step); errors.Is(err, os.ErrDeadlineExceeded) {
		return c.file.SetReadDeadline(time.Time{})
	} else if err != nil {
		return err
	}
	if c.errno != 0 && c.errno != unix.ECANCELED {
		return os.NewSyscallError("timerfd_settime", c.errno)
	}
	return nil
}

// armOrWake is called once before the poller waits, and again when the timer
// is readable. Arming clears the count of expiries, so that is never read.
func (c *Clock) armOrWake(fd uintptr) (done bool) {
	if c.armed {
		return true
	}
	c.armed = true
	_, _, c.errno = syscall.RawSyscall6(unix.SYS_TIMERFD_SETTIME,
		fd, unix.TFD_TIMER_ABSTIME|unix.TFD_TIMER_CANCEL_ON_SET, uintptr(unsafe.Pointer(&c.deadline)), 0, 0, 0)
	return c.errno != 0
}

// Wake ends the wait that is under way, or else the next. Any goroutine may call it.
func (c *Clock) Wake() {
	_ = c.file.SetReadDeadline(time.Unix(1, 0)) // if the clock is closed, nobody waits
}

// Close makes every wait fail, also one under way in another goroutine.
func (c *Clock) Close() error { return c.file.Close() }
