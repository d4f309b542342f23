package source

import (
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Allowance counts the descriptors that may still be kept open only to save opening them again.
// A nil one has none. It is safe for concurrent use.
type Allowance struct{ left atomic.Int64 }

// NewAllowance returns an Allowance of so many descriptors.
func NewAllowance(descriptors int) *Allowance {
	a := new(Allowance)
	a.left.Store(int64(descriptors))
	return a
}

// JobAllowance returns the one that all jobs share. However many they and their processes are,
// it leaves most descriptors to the files and connections that cannot do without.
var JobAllowance = sync.OnceValue(func() *Allowance {
	const kernelBytes = 32 << 20 // an open file of /proc holds a page
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return nil
	}
	return NewAllowance(int(min(limit.Cur/4, uint64(kernelBytes/os.Getpagesize()))))
})

// Take reports whether one more may stay open. If so, Return must follow its closing.
func (a *Allowance) Take() bool {
	if a == nil {
		return false
	}
	if a.left.Add(-1) >= 0 {
		return true
	}
	a.Return()
	return false
}

// Return takes back a descriptor that has been closed.
func (a *Allowance) Return() { a.left.Add(1) }
