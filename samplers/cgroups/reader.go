package cgroups

import (
	"sync"

	"golang.org/x/sys/unix"

	"strobe/metric"
	"strobe/samplers/internal/procs"
)

// Reader holds what the readings of many meters share. It is for one goroutine at a time.
type Reader struct {
	calls
	buffer buffer
	lister lister
	vmstat *vmstat
	// tick is that of this round, or 0. counts is good for the round, if asked.
	tick   metric.Time
	counts nodeCounts
	asked  bool
}

// NewReader returns a Reader for the tree's groups.
func (t Tree) NewReader() *Reader {
	c := quickCallsFor(t)
	return &Reader{calls: c, buffer: buffer{calls: c}, lister: lister{calls: c}, vmstat: t.vmstat}
}

// Begin starts a round of readings.
func (r *Reader) Begin() { r.BeginTick(0) }

// BeginTick starts the round of a tick. The tree's readers then share one reading of the node's counts.
func (r *Reader) BeginTick(tick metric.Time) { r.tick, r.asked = tick, false }

func (r *Reader) node() nodeCounts {
	if !r.asked {
		r.counts, r.asked = r.vmstat.at(r.tick, &r.buffer), true
	}
	return r.counts
}

// nodeCounts is what the whole node has seen.
type nodeCounts struct {
	// kills is how many processes it has lost to the OOM killer, if hasKills.
	kills, hugeFaults uint64
	hasKills          bool
}

// vmstat is the last reading of the file of that name.
type vmstat struct {
	path []byte

	mu     sync.Mutex
	tick   metric.Time
	counts nodeCounts
}

// at reads the file, unless that has been done for this tick.
func (v *vmstat) at(tick metric.Time, b *buffer) nodeCounts {
	v.mu.Lock()
	defer v.mu.Unlock()
	if tick == 0 || tick != v.tick {
		data, _ := b.readAt(unix.AT_FDCWD, v.path)
		v.counts.kills, v.counts.hasKills = procs.Field(data, "oom_kill ")
		v.counts.hugeFaults, _ = procs.Field(data, "thp_fault_alloc ")
		v.tick = tick
	}
	return v.counts
}
