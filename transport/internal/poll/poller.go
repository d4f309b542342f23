// Package poll serves many TCP connections that are idle most of the time.
//
// With Go's own poller, each such connection has a goroutine, whose stack takes more memory than the
// connection and is scanned by every collection. And every packet wakes the process, with cold caches.
// Here an idle connection has no goroutine, and those that are ready are served together, in rounds.
package poll

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// After a round, the next waits so long for each connection that there is, but for longestPause at most. That
// delays only what follows another packet so closely, and is short beside a batch's wait for the next sync.
const (
	pausePerConn                = 50 * time.Microsecond
	shortestPause, longestPause = time.Millisecond, 10 * time.Millisecond
)

// Poller tells its connections when they can read and write.
type Poller struct {
	// stop is an eventfd, which ends the polling.
	epoll, stop int
	workers     *Workers
	polling     sync.WaitGroup

	mu    sync.Mutex
	conns map[int32]*Conn
}

// Start returns a Poller that resumes its connections on workers. Close must follow.
func Start(workers *Workers) (*Poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	stop, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		unix.Close(epoll)
		return nil, os.NewSyscallError("eventfd", err)
	}
	p := &Poller{epoll: epoll, stop: stop, workers: workers, conns: map[int32]*Conn{}}
	if err := p.watch(stop, unix.EPOLLIN); err != nil {
		p.Close()
		return nil, err
	}
	p.polling.Go(p.run)
	return p, nil
}

// Close must come after that of all connections.
func (p *Poller) Close() {
	_, _ = unix.Write(p.stop, []byte{7: 1}) // only a full counter could refuse it
	p.polling.Wait()
	unix.Close(p.stop)
	unix.Close(p.epoll)
}

func (p *Poller) watch(fd int, events uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)}))
}

// Accept waits for the next connection, and takes it over from Go's poller.
func (p *Poller) Accept(listener *net.TCPListener) (net.Conn, error) {
	tcp, err := listener.AcceptTCP()
	if err != nil {
		return nil, err
	}
	defer tcp.Close()
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, err
	}
	c := &Conn{poller: p, local: tcp.LocalAddr(), remote: tcp.RemoteAddr(), readable: true}
	var dupErr error
	err = raw.Control(func(fd uintptr) { c.fd, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err := errors.Join(err, os.NewSyscallError("fcntl", dupErr)); err != nil {
		return nil, err
	}
	p.mu.Lock()
	p.conns[int32(c.fd)] = c
	p.mu.Unlock()
	if err := p.watch(c.fd, unix.EPOLLIN|unix.EPOLLOUT|unix.EPOLLRDHUP|unix.EPOLLET); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// release closes a connection's descriptor. An event that is under way may reach the next connection
// to have that number, which then tries a read or write in vain.
func (p *Poller) release(fd int) error {
	p.mu.Lock()
	delete(p.conns, int32(fd))
	p.mu.Unlock()
	return os.NewSyscallError("close", unix.Close(fd))
}

func (p *Poller) run() {
	events := make([]unix.EpollEvent, 512)
	var ready []func()
	for {
		count, err := unix.EpollWait(p.epoll, events, -1)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			panic(os.NewSyscallError("epoll_wait", err)) // all its other errors are about its arguments
		}
		for _, event := range events[:count] {
			if int(event.Fd) == p.stop {
				return
			}
			if resume := p.notify(event); resume != nil {
				ready = append(ready, resume)
			}
		}
		p.workers.Go(ready...)
		clear(ready)
		ready = ready[:0]
		if count < len(events) {
			time.Sleep(p.pause())
		}
	}
}

func (p *Poller) notify(event unix.EpollEvent) (resume func()) {
	p.mu.Lock()
	c := p.conns[event.Fd]
	p.mu.Unlock()
	if c == nil {
		return nil
	}
	return c.notify(event.Events)
}

func (p *Poller) pause() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pause := time.Duration(len(p.conns)) * pausePerConn; pause >= shortestPause {
		return min(pause, longestPause)
	}
	return 0
}
