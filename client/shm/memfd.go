package shm

import (
	"errors"
	"os"
	"runtime"
	"syscall"
	"unsafe"
)

// Package syscall lacks what memfds need. It is spelled out here so that
// applications take on no other module.
const (
	memfdCloexec, memfdAllowSealing = 0x1, 0x2

	fcntlAddSeals = 1033

	sealSeal, sealShrink, sealGrow, sealFutureWrite = 0x1, 0x2, 0x4, 0x10
)

// memfdCreateNumbers has the system call's number on each of Go's Linux architectures.
var memfdCreateNumbers = map[string]uintptr{
	"386": 356, "amd64": 319, "arm": 385, "arm64": 279, "loong64": 279, "riscv64": 279, "s390x": 350,
	"ppc64": 360, "ppc64le": 360, "mips": 4354, "mipsle": 4354, "mips64": 5314, "mips64le": 5314,
}

// Segment is a sealed memfd, as its writer has it. It stays mapped for good,
// since nothing says when the last pointer to a Slot has gone.
type Segment struct {
	File  *os.File
	Slots []Slot
}

// NewSegment returns a segment with room for at least so many series.
func NewSegment(series int) (*Segment, error) {
	size := (series + 1) * SlotBytes
	file, err := createMemfd()
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	// Writing allocates the pages. Unlike fallocate, it is not undone by a signal.
	if _, err := file.Write(make([]byte, size)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	fd := file.Fd()
	memory, err := syscall.Mmap(int(fd), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("mmap", err), file.Close())
	}
	_, _, _ = syscall.Syscall(syscall.SYS_FCNTL, fd, fcntlAddSeals, sealFutureWrite) // unknown before Linux 5.1
	if _, _, errno := syscall.Syscall(syscall.SYS_FCNTL, fd, fcntlAddSeals, sealShrink|sealGrow|sealSeal); errno != 0 {
		return nil, errors.Join(os.NewSyscallError("fcntl", errno), syscall.Munmap(memory), file.Close())
	}
	header, slots := View(memory)
	header.Stamp(monotonicNanos())
	return &Segment{file, slots}, nil
}

func createMemfd() (*os.File, error) {
	number, known := memfdCreateNumbers[runtime.GOARCH]
	if !known {
		return nil, syscall.ENOSYS
	}
	name := []byte("strobe\x00")
	fd, _, errno := syscall.Syscall(number, uintptr(unsafe.Pointer(&name[0])), memfdCloexec|memfdAllowSealing, 0)
	if errno != 0 {
		return nil, errno
	}
	return os.NewFile(fd, "strobe"), nil
}
