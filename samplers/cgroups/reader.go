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
	// The columns are those of the counts in schema, or -1.
	schema                        *metric.Schema
	killsColumn, hugeFaultsColumn int
}

// Observe takes the node's counts from a table of the set vmstat, which spares the readers of its tick that file. It ignores other tables.
func (t Tree) Observe(table *metric.Table) {
	if table.Schema.Set != "vmstat" || len(table.Rows) != 1 {
		return
	}
	v, row := t.vmstat, &table.Rows[0]
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.schema != table.Schema {
		v.schema, v.killsColumn, v.hugeFaultsColumn = table.Schema, table.Schema.Index("oom_kill_events"), table.Schema.Index("thp_fault_alloc_events")
	}
	if v.killsColumn >= 0 && v.hugeFaultsColumn >= 0 && row.Known[v.killsColumn] && row.Known[v.hugeFaultsColumn] {
		v.tick, v.counts = table.Time, nodeCounts{kills: row.Bits[v.killsColumn], hugeFaults: row.Bits[v.hugeFaultsColumn], hasKills: true}
	}
}

// at reads the file, unless the counts of this tick are known.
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
