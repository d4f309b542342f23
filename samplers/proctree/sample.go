package proctree

import (
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"strobe/metric"
	"strobe/metric/jobset"
)

const jiffy = 10 * time.Millisecond

// Schema is the part of the set `job` that processes alone can tell. Their memory is
// the anonymous and the shared, each page counted once.
var Schema = &metric.Schema{Set: jobset.Jobs.Set, Metrics: jobset.Jobs.Metrics[: jobset.Processes+1 : jobset.Processes+1]}

// FirstSample fills table with the tree as it was at its start.
func (t *Tree) FirstSample(table *metric.Table) { t.addRow(table).SetUint(jobset.CPU, 0) }

func (t *Tree) addRow(table *metric.Table) *metric.Row {
	table.Reset(Schema)
	row := table.Add(t.job)
	row.Job = t.job
	return row
}

// Sample fills table with the tree's use so far. Once the command has ended it
// gives no row, since that would come between the job and its last reading.
func (t *Tree) Sample(table *metric.Table) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		table.Reset(Schema)
		return nil
	}
	return t.read(table)
}

// LastSample fills table with the tree's use when Wait has returned.
func (t *Tree) LastSample(table *metric.Table) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.read(table)
}

func (t *Tree) read(table *metric.Table) error {
	row := t.addRow(table)
	procs, err := t.walker.walk()
	if err != nil {
		return err
	}
	times := map[int]cpuTime{}
	for _, proc := range procs {
		if used, ok := readCPUTime(proc); ok {
			times[proc.PID] = used
		}
	}
	row.SetUint(jobset.CPU, uint64(t.cpu.update(t.reaped, times, isGone).Microseconds()))
	row.SetUint(jobset.Processes, uint64(len(times)))
	if bytes, ok := t.memory.total(procs); ok {
		row.SetUint(jobset.Memory, bytes)
	} else if t.peakMemory > 0 {
		row.SetUint(jobset.Memory, t.peakMemory)
	}
	t.peakMemory = 0
	return nil
}

// notePeakMemory reads the tree's memory between ticks, in case it is gone by the next.
func (t *Tree) notePeakMemory() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if procs, err := t.walker.walk(); err == nil {
		if bytes, ok := t.memory.total(procs); ok {
			// The kernel's counts lag by some pages, and a process has at least its stack.
			t.peakMemory = max(t.peakMemory, bytes, uint64(os.Getpagesize()))
		}
	}
}

// Close does nothing. It makes a Tree a sampler.
func (*Tree) Close() {}

func isGone(pid int) bool { return unix.Kill(pid, 0) == unix.ESRCH }

// cpuTime is what a process has used itself, and what the children that it
// has waited for did.
type cpuTime struct{ own, children time.Duration }

func readCPUTime(proc procfs.Proc) (cpuTime, bool) {
	stat, err := proc.Stat()
	if err != nil {
		return cpuTime{}, false
	}
	used := cpuTime{time.Duration(stat.UTime+stat.STime) * jiffy, time.Duration(stat.CUTime+stat.CSTime) * jiffy}
	// The process's CPU clock has the same time without the rounding to 10 ms.
	const schedulerClock = 2
	var exact unix.Timespec
	if unix.ClockGettime(^int32(proc.PID)<<3|schedulerClock, &exact) == nil {
		used.own = time.Duration(exact.Nano())
	}
	return used, true
}
