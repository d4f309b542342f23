package poll

// These calls are for sockets that never block, so it is safe not to tell Go's scheduler of them. An ordinary
// system call wakes the scheduler's monitor thread, and in an idle process that costs more than the call.

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mostAtOnce keeps the copy to or from a socket short, since it cannot be preempted.
const mostAtOnce = 64 << 10

// Receive reads into the start of p, which is not empty.
func Receive(fd uintptr, p []byte) (int, syscall.Errno) { return transfer(unix.SYS_RECVFROM, fd, p, 0) }

// Send writes the start of p, which is not empty.
func Send(fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	return transfer(unix.SYS_SENDTO, fd, p, flags|unix.MSG_NOSIGNAL)
}

func transfer(trap, fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	for {
		n, _, errno := syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(min(len(p), mostAtOnce)), flags, 0, 0)
		if errno != syscall.EINTR {
			return int(n), errno
		}
	}
}
