package shm

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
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
	// Created is on the clock of Now.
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

// Segment is a sealed memfd, as its writer has it. It stays mapped for good,
// since nothing says when the last pointer to a Slot has gone.
type Segment struct {
	File  *os.File
	Slots []Slot
}

// NewSegment returns a segment with room for at least so many series.
func NewSegment(series int) (*Segment, error) {
	size := (series + 1) * SlotBytes
	fd, err := unix.MemfdCreate("strobe", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "strobe")
	// Writing allocates the pages. Unlike fallocate, it is not undone by a signal.
	if _, err := file.Write(make([]byte, size)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	memory, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("mmap", err), file.Close())
	}
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_FUTURE_WRITE) // unknown before Linux 5.1
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL); err != nil {
		return nil, errors.Join(os.NewSyscallError("fcntl", err), unix.Munmap(memory), file.Close())
	}
	header, slots := View(memory)
	header.Stamp(Now())
	return &Segment{file, slots}, nil
}

// Now returns CLOCK_MONOTONIC in nanoseconds, through a system call.
func Now() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // cannot fail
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
		now := Now()
		best.nanos = max(best.nanos, now-int64(time.Since(best.origin)))
	}
	return best
}

// Now returns nanoseconds.
func (c *Clock) Now() int64 { return c.nanos + int64(time.Since(c.origin)) }
