package shm

import (
	"errors"
	"fmt"
	"sync/atomic"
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
