package daemon

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// samplerStats is what a sampler has done. It outlives a reload, so that its counters go on.
type samplerStats struct {
	reads, errors, missed atomic.Uint64
	readMicros            atomic.Int64
	health                atomic.Int32
	// cpu is in nanoseconds, since the throttle last looked.
	cpu atomic.Int64
	// The rest belongs to the scheduler's goroutine.
	slowdown    int
	readsBefore uint64
	readCost    time.Duration
}

// cpuCost returns the CPU time that was spent in a period, and what the period is charged. They differ
// for a sampler that reads rarely: a read of 60 ms once a minute charges each 10 s period with 10 ms.
func (s *samplerStats) cpuCost(period, interval time.Duration) (spent, charged time.Duration) {
	const rare = budgetWindow / 10
	spent = time.Duration(s.cpu.Swap(0))
	if reads := s.reads.Load(); reads > s.readsBefore {
		s.readCost, s.readsBefore = spent/time.Duration(reads-s.readsBefore), reads
	}
	if interval <= rare {
		return spent, spent
	}
	return spent, time.Duration(float64(s.readCost) * float64(period) / float64(interval))
}

// startMeter holds the goroutine to its thread, whose clock then counts only its work.
func startMeter() time.Duration {
	runtime.LockOSThread()
	return threadCPU()
}

func (s *samplerStats) stopMeter(start time.Duration) {
	s.cpu.Add(int64(threadCPU() - start))
	runtime.UnlockOSThread()
}

func threadCPU() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // every Linux has this clock
	return time.Duration(now.Nano())
}
