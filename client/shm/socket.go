package shm

import (
	"cmp"
	"os"
	"syscall"
)

// Where strobed listens by default, and the environment variable that overrides that for clients.
const (
	DefaultSocket  = "/run/strobe/strobed.sock"
	SocketVariable = "STROBE_SOCKET"
)

// The messages. Publish carries a segment's descriptor, and is answered with
// the line Done. A line that starts with Complaint may come at any time.
const (
	Publish   = "publish\n"
	Done      = "done"
	Complaint = "error "
)

// SocketPath returns where clients look for strobed.
func SocketPath() string { return cmp.Or(os.Getenv(SocketVariable), DefaultSocket) }

// Dial connects without waiting. It does not use package net, which would
// link cgo into applications.
func Dial(path string) (*os.File, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if err := syscall.Connect(fd, &syscall.SockaddrUnix{Name: path}); err != nil {
		syscall.Close(fd)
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
		sendErr = syscall.Sendmsg(int(fd), []byte(Publish), syscall.UnixRights(int(segment.Fd())), nil, syscall.MSG_NOSIGNAL)
	})
	return cmp.Or(err, os.NewSyscallError("sendmsg", sendErr))
}
