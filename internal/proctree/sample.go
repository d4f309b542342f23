package proctree

import (
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"strobe/metric"
)

const jiffy = 10 * time.Millisecond

// Schema is that of the set `job`. Like every schema, it is never changed.
var Schema = &metric.Schema{Set: "job", Metrics: []metric.Metric{
	{Name: "cpu_us", Kind: metric.Counter, Unit: "us", Help: "CPU time of the job's processes, those that have exited included"},
	{Name: "memory_bytes", Kind: metric.Gauge, Unit: "bytes", Help: "Their anonymous and shared memory, each page counted once; page cache is left out"},
	{Name: "live_processes", Kind: metric.Gauge, Unit: "processes", Help: "How many there are"},
}}

// The columns of Schema.
const (
	cpuColumn = iota
	memoryColumn
	processesColumn
)

// Origin fills table with the tree as it was at its start.
func (t *Tree) Origin(table *metric.Table) { t.addRow(table).SetUint(cpuColumn, 0) }

func (t *Tree) addRow(table *metric.Table) *metric.Row {
	table.Reset(Schema)
	row := table.Add(t.job)
	row.Job = t.job
	return row
}

// Sample fills table with the tree's use so far. Once the command has ended it
// gives no row, since that would come between the job and its closing reading.
func (t *Tree) Sample(table *metric.Table) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		table.Reset(Schema)
		return nil
	}
	return t.read(table)
}

// Closing fills table with the tree's use when Wait has returned.
func (t *Tree) Closing(table *metric.Table) error {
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
	row.SetUint(cpuColumn, uint64(t.cpu.update(t.reaped, times, isGone).Microseconds()))
	row.SetUint(processesColumn, uint64(len(times)))
	if bytes, ok := t.memory.total(procs); ok {
		row.SetUint(memoryColumn, bytes)
	} else if t.glimpsed > 0 {
		row.SetUint(memoryColumn, t.glimpsed)
	}
	t.glimpsed = 0
	return nil
}

// glimpse notes the tree's memory between ticks, in case it is gone by the next.
func (t *Tree) glimpse() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if procs, err := t.walker.walk(); err == nil {
		if bytes, ok := t.memory.total(procs); ok {
			// The kernel's counts lag by some pages, and a process has at least its stack.
			t.glimpsed = max(t.glimpsed, bytes, uint64(os.Getpagesize()))
		}
	}
}

// Close does nothing. It makes a Tree a sampler.
func (*Tree) Close() error { return nil }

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
