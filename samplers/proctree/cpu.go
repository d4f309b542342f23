package proctree

import "time"

// cpuAccumulator makes a total that never falls from readings of processes that come and go.
//
// A process's time passes to its parent when that waits for it. Parents are
// read first, so time in transit is missed for one reading, never counted
// twice. If a parent ignores SIGCHLD the kernel drops its children's time, and
// then what was last seen of them is kept.
type cpuAccumulator struct {
	live map[int]cpuTime
	// owed is the time of processes found gone at the last reading, less what
	// parents had gained by then.
	reaped, owed, dropped, total time.Duration
}

func (l *cpuAccumulator) update(reaped time.Duration, live map[int]cpuTime, isGone func(pid int) bool) time.Duration {
	sum, gained, gone := reaped, reaped-l.reaped, time.Duration(0)
	for pid, before := range l.live {
		if _, ok := live[pid]; ok {
			continue
		}
		if isGone(pid) {
			// Parents report their children's time in whole jiffies, user and system apart.
			gone += max(0, before.own+before.children-2*jiffy)
		} else {
			live[pid] = before // it was changing parents during the walk
		}
	}
	for pid, used := range live {
		sum, gained = sum+used.own+used.children, gained+used.children-l.live[pid].children
	}
	l.dropped += max(0, l.owed-gained)
	l.owed = max(0, gone-max(0, gained-l.owed))
	l.live, l.reaped = live, reaped
	l.total = max(l.total, sum+l.dropped+l.owed)
	return l.total
}
