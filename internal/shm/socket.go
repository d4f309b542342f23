package shm

import (
	"cmp"
	"os"

	"golang.org/x/sys/unix"
)

// SocketVariable is the environment variable that overrides the socket's path.
const SocketVariable = "STROBE_SOCKET"

// The messages. Publish carries a segment's descriptor, and is answered with
// the line Done. A line that starts with Complaint may come at any time.
const (
	Publish   = "publish\n"
	Done      = "done"
	Complaint = "error "
)

// SocketPath returns where clients look for strobed.
func SocketPath() string { return cmp.Or(os.Getenv(SocketVariable), "/run/strobe/strobed.sock") }

// Dial connects without waiting. It does not use package net, which would
// link cgo into applications.
func Dial(path string) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if err := unix.Connect(fd, &unix.SockaddrUnix{Name: path}); err != nil {
		unix.Close(fd)
		return nil, &os.PathError{Op: "connect", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// Offer sends a segment's file over a connection from Dial.
func Offer(conn, segment *os.File) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) {
		sendErr = unix.Sendmsg(int(fd), []byte(Publish), unix.UnixRights(int(segment.Fd())), nil, unix.MSG_NOSIGNAL)
	})
	return cmp.Or(err, os.NewSyscallError("sendmsg", sendErr))
}
