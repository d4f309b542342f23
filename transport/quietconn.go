package transport

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// quietConn is a TCP connection that reads and writes without telling Go's
// scheduler, which is safe since the socket never blocks. An ordinary system
// call wakes the scheduler's monitor thread, and on an idle node that costs
// more than the call.
type quietConn struct {
	net.Conn
	raw         syscall.RawConn
	read, write transfer
}

// transfer is one direction's system call and its arguments. They are fields
// because a closure would be allocated on every call.
type transfer struct {
	trap  uintptr
	step  func(fd uintptr) bool
	data  []byte
	n     uintptr
	errno syscall.Errno
}

func newQuietConn(conn *net.TCPConn) (net.Conn, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	c := &quietConn{Conn: conn, raw: raw, read: transfer{trap: syscall.SYS_READ}, write: transfer{trap: syscall.SYS_WRITE}}
	c.read.step, c.write.step = c.read.try, c.write.try
	return c, nil
}

// try reports false if the poller has to wait for the socket.
func (t *transfer) try(fd uintptr) bool {
	for {
		t.n, _, t.errno = syscall.RawSyscall(t.trap, fd, uintptr(unsafe.Pointer(&t.data[0])), uintptr(len(t.data)))
		if t.errno != syscall.EINTR {
			return t.errno != syscall.EAGAIN
		}
	}
}

// Read is for one goroutine at a time.
func (c *quietConn) Read(p []byte) (int, error) {
	if c.read.data = p; len(p) == 0 {
		return 0, nil
	}
	switch err := c.raw.Read(c.read.step); {
	case err != nil:
		return 0, err
	case c.read.errno != 0:
		return 0, os.NewSyscallError("read", c.read.errno)
	case c.read.n == 0:
		return 0, io.EOF
	}
	return int(c.read.n), nil
}

// Write is for one goroutine at a time.
func (c *quietConn) Write(p []byte) (n int, err error) {
	// The copy into the socket cannot be preempted, so it is kept short.
	const mostAtOnce = 64 << 10
	for n < len(p) {
		c.write.data = p[n:min(len(p), n+mostAtOnce)]
		if err := c.raw.Write(c.write.step); err != nil {
			return n, err
		}
		if c.write.errno != 0 {
			return n, os.NewSyscallError("write", c.write.errno)
		}
		n += int(c.write.n)
	}
	return n, nil
}
