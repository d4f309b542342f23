package daemon

import (
	"cmp"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"strobe/internal/smallsort"
	"strobe/metric"
)

const (
	// The budget is held over windows this long. In shorter ones, a single rescan would look like a lasting cost.
	budgetWindow = 10 * time.Second
	maxSlowdown  = 64
	// A sampler regains its pace only if the whole then stays this far within the
	// budget, so that it does not go back and forth.
	headroom = 0.8
	// Slowing a sampler is pointless unless it takes this much of the budget.
	leastShare = 0.02
)

// throttle holds the daemon to its CPU budget, by slowing its costliest samplers. It returns when to look again.
func (s *scheduler) throttle(now metric.Time) metric.Time {
	if s.wanted.budget == 0 {
		for _, e := range s.entries {
			e.stats.slowdown = 1
		}
		s.recorder.cost.slowdown = 1
		s.windowBegan = 0
		return metric.MaxTime
	}
	elapsed := now.Sub(s.windowBegan)
	if elapsed >= 0 && elapsed < budgetWindow {
		return s.windowBegan.Add(budgetWindow)
	}
	cpu, costs := s.cpuTime(), map[*entry]time.Duration{}
	used := cpu - s.cpuBefore
	for _, e := range s.entries {
		spent, charged := e.stats.cpuCost(elapsed, e.effective.ReadInterval)
		costs[e], used = charged, used+charged-spent
	}
	recording := time.Duration(s.recorder.cost.cpu.Swap(0))
	if s.windowBegan != 0 && elapsed > 0 && elapsed < 2*budgetWindow { // or else the node stood still
		s.balance(costs, recording, used, elapsed)
	}
	s.windowBegan, s.cpuBefore = now, cpu
	return now.Add(budgetWindow)
}

// balance takes the CPU time of each sampler, of the flight recorder, and of the whole daemon, over a period.
func (s *scheduler) balance(costs map[*entry]time.Duration, recording, used, period time.Duration) {
	allowed := time.Duration(s.wanted.budget * float64(period))
	inSamplers := recording
	for _, cost := range costs {
		inSamplers += cost
	}
	// Waking and sending grow with sampling, so each sampler is charged its share of them.
	for e := range costs {
		costs[e] = time.Duration(float64(costs[e]) * float64(used) / float64(max(inSamplers, 1)))
	}
	recording = time.Duration(float64(recording) * float64(used) / float64(max(inSamplers, 1)))
	byCost := func(a, b *entry) int { return cmp.Compare(costs[a], costs[b]) }
	before := map[*entry]int{}
	for _, e := range s.entries {
		before[e] = e.stats.slowdown
	}

	expected, recording := s.slowRecorder(recording, used, allowed)
	for expected > allowed {
		candidates := slices.DeleteFunc(slices.Clone(s.entries), func(e *entry) bool { return !e.canSlow() })
		if len(candidates) == 0 || float64(costs[slices.MaxFunc(candidates, byCost)]) < leastShare*float64(allowed) {
			s.log.Warn("the CPU budget cannot be kept by slowing samplers", "cpu_pct", percent(used, period))
			break
		}
		e := slices.MaxFunc(candidates, byCost)
		e.stats.slowdown *= 2
		costs[e] /= 2
		expected -= costs[e]
	}
	entries := slices.Clone(s.entries)
	smallsort.Stable(entries, byCost)
	for _, e := range entries {
		if used <= allowed && e.stats.slowdown > 1 && float64(expected+costs[e]) <= headroom*float64(allowed) {
			e.stats.slowdown /= 2
			expected += costs[e]
		}
		interval := e.plan.Interval * time.Duration(e.stats.slowdown)
		if e.stats.slowdown > before[e] {
			s.log.Warn("slowing a sampler to keep the CPU budget", "sampler", e.plan.Name, "interval", interval, "cpu_pct", percent(used, period))
		} else if e.stats.slowdown < before[e] {
			s.log.Info("speeding a sampler up again", "sampler", e.plan.Name, "interval", interval)
		}
	}
	if used <= allowed {
		s.speedRecorderUp(recording, expected, allowed)
	}
}

// canSlow reports whether doubling the interval is allowed, and would spare reads.
func (e *entry) canSlow() bool {
	now := e.plan.Interval * time.Duration(e.stats.slowdown)
	return e.stats.slowdown < maxSlowdown && 2*now <= time.Hour && e.plan.Every(2*now).ReadInterval > e.plan.Every(now).ReadInterval
}

func percent(part, whole time.Duration) float64 {
	return float64(part*100000/whole) / 1000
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
