package cgroups

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"strobe/samplers/internal/source"
)

// calls makes the system calls of a reading. A tick has a hundred or more, and for as long as ordinary ones
// go on, Go's monitor thread wakes again and again to see whether they block. Quick ones bypass it.
// So they are only for the kernel's own cgroups and vmstat, which never wait, and not for the files of processes.
type calls struct{ quick bool }

// quickCallsFor returns ordinary calls if the tree is a copy, or the kernel takes other arguments than those passed here.
func quickCallsFor(t Tree) calls {
	var proc, sys unix.Statfs_t
	if unix.Statfs(t.proc, &proc) != nil || unix.Statfs(t.base+"/..", &sys) != nil {
		return calls{}
	}
	known := runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64" || runtime.GOARCH == "ppc64le"
	return calls{quick: known && proc.Type == unix.PROC_SUPER_MAGIC && (sys.Type == unix.SYSFS_MAGIC || isCgroupFS(&sys))}
}

// open takes a name that ends in NUL. It returns -1 on failure, with no reason: a cgroup may go at any moment.
func (c calls) open(dir int, name []byte, flags uintptr) int {
	flags |= source.ReadFlags
	if !c.quick {
		fd, _ := source.OpenAt(dir, name, flags)
		return fd
	}
	fd, _, errno := syscall.RawSyscall(unix.SYS_OPENAT, uintptr(dir), uintptr(unsafe.Pointer(&name[0])), flags|unix.O_CLOEXEC)
	if errno != 0 {
		return -1
	}
	return int(fd)
}

func (c calls) close(fd int) {
	if !c.quick {
		unix.Close(fd)
		return
	}
	_, _, _ = syscall.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) // it was only read
}

func (c calls) pread(fd int, into []byte, offset int) (int, error) {
	if !c.quick {
		return unix.Pread(fd, into, int64(offset))
	}
	n, _, errno := syscall.RawSyscall6(unix.SYS_PREAD64, uintptr(fd), uintptr(unsafe.Pointer(&into[0])), uintptr(len(into)), uintptr(offset), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// getdents returns 0 at the end of the directory, and on failure.
func (c calls) getdents(dir int, into []byte) int {
	if !c.quick {
		n, _ := unix.Getdents(dir, into)
		return max(n, 0)
	}
	n, _, errno := syscall.RawSyscall(unix.SYS_GETDENTS64, uintptr(dir), uintptr(unsafe.Pointer(&into[0])), uintptr(len(into)))
	if errno != 0 {
		return 0
	}
	return int(n)
}

func (c calls) stat(fd int, into *unix.Stat_t) (ok bool) {
	if !c.quick {
		return unix.Fstat(fd, into) == nil
	}
	_, _, errno := syscall.RawSyscall(unix.SYS_FSTAT, uintptr(fd), uintptr(unsafe.Pointer(into)), 0)
	return errno == 0
}
