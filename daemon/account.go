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
	// The rest belongs to the scheduler's goroutine.
	slowdown     int
	readsSettled uint64
	readCost     time.Duration
}

// settle returns the CPU time that was spent in a period, and that which is due
// to it. They differ where reads are rare, and each is spread over its interval.
func (a *account) settle(period, interval time.Duration) (spent, due time.Duration) {
	const rare = budgetWindow / 10
	spent = time.Duration(a.cpu.Swap(0))
	if reads := a.reads.Load(); reads > a.readsSettled {
		a.readCost, a.readsSettled = spent/time.Duration(reads-a.readsSettled), reads
	}
	if interval <= rare {
		return spent, spent
	}
	return spent, time.Duration(float64(a.readCost) * float64(period) / float64(interval))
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
