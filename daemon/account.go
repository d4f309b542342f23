package daemon

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// account is what a sampler has done. It outlives a reload, so that its counters go on.
type account struct {
	reads, errors, missed atomic.Uint64
	readMicros            atomic.Int64
	health                atomic.Int32
	// cpu is in nanoseconds, since the governor last looked.
	cpu atomic.Int64
	// slowdown belongs to the scheduler's goroutine.
	slowdown int
}

// startMeter holds the goroutine to its thread, whose clock then counts only its work.
func startMeter() time.Duration {
	runtime.LockOSThread()
	return threadCPU()
}

func (a *account) stopMeter(start time.Duration) {
	a.cpu.Add(int64(threadCPU() - start))
	runtime.UnlockOSThread()
}

func threadCPU() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // every Linux has this clock
	return time.Duration(now.Nano())
}
