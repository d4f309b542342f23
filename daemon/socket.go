package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"strobe/internal/control"
)

// socket is the daemon's local socket. The zero value is none.
type socket struct{ listener *net.UnixListener }

func listen(path string) (socket, error) {
	if path == "" {
		return socket{}, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return socket{}, err
	}
	if info, err := os.Lstat(path); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return socket{}, fmt.Errorf("%s exists and is not a socket; set [node] socket to another path", path)
		}
		conn, err := net.DialTimeout("unix", path, time.Second)
		if err == nil {
			conn.Close()
			return socket{}, fmt.Errorf("another strobed is listening on %s; stop it, or set [node] socket to another path", path)
		}
		if errors.Is(err, syscall.ECONNREFUSED) { // left by a daemon that was killed
			err = os.Remove(path)
		}
		if err != nil {
			return socket{}, err
		}
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return socket{}, err
	}
	// Anyone may connect, so that a refusal can say why. The peer's credentials decide.
	if err := os.Chmod(path, 0o666); err != nil {
		return socket{}, errors.Join(err, listener.Close())
	}
	return socket{listener}, nil
}

func (s socket) close() {
	if s.listener != nil {
		s.listener.Close()
	}
}

// serve answers requests in the background until the socket is closed.
func (s socket) serve(d *Daemon) {
	if s.listener == nil {
		return
	}
	go func() {
		for {
			conn, err := s.listener.AcceptUnix()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				d.log.Error("cannot accept on the local socket", "error", err)
				time.Sleep(100 * time.Millisecond)
			} else if err := authorize(conn); err != nil {
				// Other users get no goroutine and none of their bytes are read. The
				// pause keeps them from spending the CPU of the ticks.
				control.Reply(conn, err)
				time.Sleep(time.Millisecond)
			} else {
				go func() { control.Reply(conn, d.handle(conn)) }()
			}
		}
	}()
}

func authorize(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *syscall.Ucred
	var peerErr error
	err = raw.Control(func(fd uintptr) {
		peer, peerErr = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	})
	if err = errors.Join(err, peerErr); err != nil {
		return err
	}
	if peer.Uid != 0 && int(peer.Uid) != os.Geteuid() {
		return fmt.Errorf("user %d may not start or end jobs; only root and strobed's own user may", peer.Uid)
	}
	return nil
}

func (d *Daemon) handle(conn net.Conn) error {
	request, err := control.Receive(conn)
	if err != nil {
		return err
	}
	return d.handleJob(request)
}
