package shm

import (
	"cmp"
	"os"
	"sync/atomic"
	"unsafe"
)

// What the blackboard's header holds.
const (
	BoardMagic   = "STROBEBB"
	BoardVersion = 1
)

// BoardVariable is the environment variable that overrides the blackboard's path.
const BoardVariable = "STROBE_BLACKBOARD"

// BoardBeside returns the default path of the blackboard of the daemon at a socket.
func BoardBeside(socket string) string { return socket + ".blackboard" }

// BoardPath returns where clients look for the blackboard.
func BoardPath() string { return cmp.Or(os.Getenv(BoardVariable), BoardBeside(SocketPath())) }

// BoardHeader starts the blackboard. The directory follows it.
type BoardHeader struct {
	Magic   [8]byte
	Version uint32
	// Replaced is 1 once the file is no longer written.
	Replaced       atomic.Uint32
	DirectoryBytes uint32
	_              [44]byte
}

// BoardHeaderBytes is the size of a BoardHeader.
const BoardHeaderBytes = int(unsafe.Sizeof(BoardHeader{}))

// HeaderOfBoard returns the header at the start of memory.
func HeaderOfBoard(memory []byte) *BoardHeader {
	return (*BoardHeader)(unsafe.Pointer(&memory[:BoardHeaderBytes][0]))
}

// The words of one copy of a row. Each metric then has its value and its rate.
const (
	// WordChecksum is the CRC-32 of the rest, for readers that have no memory barriers.
	WordChecksum = iota
	// WordTime is when the source was read, in microseconds since the Unix epoch.
	WordTime
	// WordExpires is when the row goes stale, on the monotonic Clock.
	WordExpires
	WordValues
)

// Row is a sequence number and two copies of a row. The number's lowest bit
// says which copy to read, and the writer fills the other before it counts on.
// So a writer that is stopped at any point holds no reader up.
type Row []atomic.Uint64

// RowWords returns the length of a Row with so many metrics.
func RowWords(metrics int) int { return 1 + 2*(WordValues+2*metrics) }

// Words returns aligned memory as words.
func Words(memory []byte) []atomic.Uint64 {
	return unsafe.Slice((*atomic.Uint64)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/8)
}

// Copy returns the copy that goes with a sequence number.
func (r Row) Copy(sequence uint64) []atomic.Uint64 {
	words := len(r) / 2
	return r[1+int(sequence&1)*words:][:words]
}
