package shm

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// What a segment's header holds, and how large a segment may be.
const (
	SegmentMagic    = "STROBEAP"
	SegmentVersion  = 1
	MaxSegmentBytes = 4 << 20
)

// Header takes the place of a segment's first Slot.
type Header struct {
	Magic   [8]byte
	Version atomic.Uint32
	_       uint32
	// Created is on the monotonic Clock.
	Created atomic.Int64
}

// View divides memory, which is a whole number of slots, into its parts.
func View(memory []byte) (*Header, []Slot) {
	start := unsafe.Pointer(unsafe.SliceData(memory))
	return (*Header)(start), unsafe.Slice((*Slot)(start), len(memory)/SlotBytes)[1:]
}

// Stamp fills in the header of a new segment.
func (h *Header) Stamp(now int64) {
	copy(h.Magic[:], SegmentMagic)
	h.Version.Store(SegmentVersion)
	h.Created.Store(now)
}

// Check reports why h is not the header of a segment that this program can read.
func (h *Header) Check() error {
	if string(h.Magic[:]) != SegmentMagic {
		return errors.New("the shared memory does not start with " + SegmentMagic + "; has the program overwritten it?")
	}
	if version := h.Version.Load(); version != SegmentVersion {
		return fmt.Errorf("the shared memory has layout %d, and this strobed reads layout %d", version, SegmentVersion)
	}
	return nil
}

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

// monotonicNanos reads CLOCK_MONOTONIC through a system call.
func monotonicNanos() int64 {
	const clockMonotonic = 1
	var now syscall.Timespec
	_, _, _ = syscall.Syscall(syscall.SYS_CLOCK_GETTIME, clockMonotonic, uintptr(unsafe.Pointer(&now)), 0) // cannot fail
	return now.Nano()
}

// Clock reads CLOCK_MONOTONIC with no system call. Go uses that clock, but
// shows only differences of it.
type Clock struct {
	origin time.Time
	nanos  int64
}

// NewClock returns a Clock that lags by no more than its quickest attempt took.
func NewClock() Clock {
	best := Clock{origin: time.Now()}
	for range 5 {
		now := monotonicNanos()
		best.nanos = max(best.nanos, now-int64(time.Since(best.origin)))
	}
	return best
}

// Now returns nanoseconds.
func (c *Clock) Now() int64 { return c.nanos + int64(time.Since(c.origin)) }
