package transport

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"strobe/transport/internal/poll"
)

// rawTCPConn is a TCP connection that waits in Go's poller, and reads and writes with the cheaper calls of package poll.
type rawTCPConn struct {
	net.Conn
	raw         syscall.RawConn
	read, write transfer
	// more says that another write follows at once, and can share a packet with this one.
	more     atomic.Bool
	lowWater lowWater
}

// transfer is one direction's system call and its arguments. They are fields
// because a closure would be allocated on every call.
type transfer struct {
	// step reports false if the poller has to wait for the socket.
	step  func(fd uintptr) bool
	data  []byte
	flags uintptr
	n     int
	errno syscall.Errno
}

func newRawTCPConn(conn *net.TCPConn) (net.Conn, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	c := &rawTCPConn{Conn: conn, raw: raw}
	c.read.step, c.write.step = c.read.receive, c.write.send
	return c, nil
}

func beneathTLS(conn net.Conn) net.Conn {
	if outer, ok := conn.(*tls.Conn); ok {
		return outer.NetConn()
	}
	return conn
}

func (t *transfer) receive(fd uintptr) bool {
	t.n, t.errno = poll.Receive(fd, t.data)
	return t.errno != syscall.EAGAIN
}

func (t *transfer) send(fd uintptr) bool {
	t.n, t.errno = poll.Send(fd, t.data, t.flags)
	return t.errno != syscall.EAGAIN
}

// SetReadLowWater leaves a reader waiting until so many bytes have come, or the connection ends.
func (c *rawTCPConn) SetReadLowWater(bytes int) error {
	c.lowWater.bytes = int32(bytes)
	if c.lowWater.step == nil {
		c.lowWater.step = c.lowWater.set
	}
	if err := c.raw.Control(c.lowWater.step); err != nil || c.lowWater.errno == 0 {
		return err
	}
	return os.NewSyscallError("setsockopt", c.lowWater.errno)
}

// lowWater is the system call for SetReadLowWater, and its argument.
type lowWater struct {
	step  func(fd uintptr)
	bytes int32
	errno syscall.Errno
}

func (m *lowWater) set(fd uintptr) {
	_, _, m.errno = syscall.RawSyscall6(unix.SYS_SETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, uintptr(unsafe.Pointer(&m.bytes)), unsafe.Sizeof(m.bytes), 0)
}

// Read is for one goroutine at a time.
func (c *rawTCPConn) Read(p []byte) (int, error) {
	c.read.data = p
	if len(p) == 0 {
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
	return c.read.n, nil
}

// Write is for one goroutine at a time.
func (c *rawTCPConn) Write(p []byte) (n int, err error) {
	c.write.flags = 0
	if c.more.Load() {
		c.write.flags = unix.MSG_MORE
	}
	for n < len(p) {
		c.write.data = p[n:]
		if err := c.raw.Write(c.write.step); err != nil {
			return n, err
		}
		if c.write.errno != 0 {
			return n, os.NewSyscallError("write", c.write.errno)
		}
		n += c.write.n
	}
	return n, nil
}
