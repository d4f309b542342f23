package proctree

import (
	"testing"
	"time"
)

func TestLedger(t *testing.T) {
	const ms = time.Millisecond
	type live = map[int]cpuTime
	type reading struct {
		reaped time.Duration
		live   live
		// unseen is a process that exists, and that the walk missed.
		unseen int
		want   time.Duration
	}
	both := reading{live: live{1: {own: 100 * ms}, 2: {own: 500 * ms}}, want: 600 * ms}
	for name, readings := range map[string][]reading{
		"a child is waited for": {both,
			{live: live{1: {100 * ms, 550 * ms}}, want: 650 * ms},
			{reaped: 660 * ms, want: 660 * ms},
		},
		"a child goes after its parent was read": {both,
			{live: live{1: {own: 100 * ms}}, want: 600 * ms},
			{live: live{1: {100 * ms, 550 * ms}}, want: 650 * ms},
			{live: live{1: {200 * ms, 550 * ms}}, want: 750 * ms},
		},
		"a parent reports whole jiffies": {
			{live: live{1: {}, 2: {own: 519 * ms}}, want: 519 * ms},
			{live: live{1: {children: 500 * ms}}, want: 519 * ms},
			{live: live{1: {children: 500 * ms}}, want: 519 * ms},
			{reaped: 530 * ms, want: 530 * ms},
		},
		"a parent ignores SIGCHLD": {both,
			{live: live{1: {own: 200 * ms}}, want: 700*ms - 2*jiffy},
			{live: live{1: {own: 300 * ms}}, want: 800*ms - 2*jiffy},
			{reaped: 400 * ms, want: 900*ms - 2*jiffy},
		},
		"an orphan is missed by one walk": {both,
			{reaped: 100 * ms, unseen: 2, want: 600 * ms},
			{reaped: 100 * ms, live: live{2: {own: 700 * ms}}, want: 800 * ms},
			{reaped: 850 * ms, want: 850 * ms},
		},
		"a child comes and goes between readings": {
			{live: live{1: {own: 10 * ms}}, want: 10 * ms},
			{live: live{1: {10 * ms, 70 * ms}}, want: 80 * ms},
		},
	} {
		var cpu cpuAccumulator
		for i, r := range readings {
			seen := live{}
			for pid, used := range r.live {
				seen[pid] = used
			}
			if got := cpu.update(r.reaped, seen, func(pid int) bool { return pid != r.unseen }); got != r.want {
				t.Errorf("%s: reading %d is %s, want %s", name, i, got, r.want)
			}
		}
	}
}
