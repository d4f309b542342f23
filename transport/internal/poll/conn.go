package poll

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ErrIdle is what Read returns in place of waiting, after AllowIdle. It counts as
// temporary, so a TLS connection can go on after it, even in the middle of a record.
var ErrIdle error = syscall.EAGAIN

// Conn is a net.Conn for one reader and one writer at a time. A deadline does not affect a call that already waits.
type Conn struct {
	poller        *Poller
	local, remote net.Addr
	// mayIdle belongs to the reader.
	mayIdle bool

	// mu is held during system calls, none of which blocks. So no event comes between a call and the note of its result.
	mu     sync.Mutex
	fd     int
	closed bool
	// readable is unset by a read that empties the socket, since any more data brings an event. The end of the
	// stream brings none if it came with that data, so after hungUp the socket is always asked.
	readable, hungUp bool
	// changed, if anyone waits, is closed by the next event.
	changed chan struct{}
	// resume is set while the reader is parked.
	resume                      func()
	readDeadline, writeDeadline time.Time
}

// AllowIdle has Read return ErrIdle, or else wait. With a deadline it always waits.
func (c *Conn) AllowIdle(allowed bool) { c.mayIdle = allowed }

// IsIdle reports whether Read would return ErrIdle without asking the socket.
func (c *Conn) IsIdle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.isIdle()
}

func (c *Conn) isIdle() bool { return !c.closed && !c.readable && c.mayIdle && c.readDeadline.IsZero() }

// Park follows ErrIdle. It has resume run once, when there is more to read or the connection has ended.
func (c *Conn) Park(resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.readable || c.closed {
		c.poller.workers.Go(resume)
	} else {
		c.resume = resume
	}
}

// notify takes an event, and returns what is to be resumed, if anything.
func (c *Conn) notify(events uint32) (resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wakeWaiters()
	if events&^unix.EPOLLOUT == 0 {
		return nil
	}
	c.readable = true
	c.hungUp = c.hungUp || events&(unix.EPOLLRDHUP|unix.EPOLLHUP|unix.EPOLLERR) != 0
	resume, c.resume = c.resume, nil
	return resume
}

func (c *Conn) wakeWaiters() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// wait releases mu until the next event.
func (c *Conn) wait(deadline time.Time) error {
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	changed := c.changed
	c.mu.Unlock()
	defer c.mu.Lock()
	var expired <-chan time.Time
	if !deadline.IsZero() {
		expired = time.After(time.Until(deadline))
	}
	select {
	case <-changed:
		return nil
	case <-expired:
		return os.ErrDeadlineExceeded
	}
}

func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.closed {
		hasDeadline := !c.readDeadline.IsZero()
		switch {
		case hasDeadline && time.Until(c.readDeadline) <= 0:
			return 0, os.ErrDeadlineExceeded
		case c.isIdle():
			return 0, ErrIdle
		case !c.readable:
			if err := c.wait(c.readDeadline); err != nil {
				return 0, err
			}
			continue
		}
		size := min(len(p), mostAtOnce)
		switch n, errno := Receive(uintptr(c.fd), p[:size]); {
		case errno == syscall.EAGAIN:
			c.readable = false
		case errno != 0:
			return 0, os.NewSyscallError("read", errno)
		case n == 0:
			return 0, io.EOF
		default:
			c.readable = n == size || c.hungUp
			return n, nil
		}
	}
	return 0, net.ErrClosed
}

func (c *Conn) Write(p []byte) (written int, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for written < len(p) {
		if c.closed {
			return written, net.ErrClosed
		}
		switch n, errno := Send(uintptr(c.fd), p[written:], 0); errno {
		case 0:
			written += n
		case syscall.EAGAIN:
			if err := c.wait(c.writeDeadline); err != nil {
				return written, err
			}
		default:
			return written, os.NewSyscallError("write", errno)
		}
	}
	return written, nil
}

// Close ends any Read or Write, and resumes a reader that is parked.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	c.closed = true
	c.wakeWaiters()
	if c.resume != nil {
		c.poller.workers.Go(c.resume)
		c.resume = nil
	}
	return c.poller.release(c.fd)
}

// LocalAddr implements net.Conn.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr implements net.Conn.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(deadline time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readDeadline, c.writeDeadline = deadline, deadline
	return nil
}

// SetReadDeadline implements net.Conn.
func (c *Conn) SetReadDeadline(deadline time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readDeadline = deadline
	return nil
}

// SetWriteDeadline implements net.Conn. It bounds only the wait for room in the socket.
func (c *Conn) SetWriteDeadline(deadline time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writeDeadline = deadline
	return nil
}
