// Package jobset declares the sets that measure a job's own use, for those who
// write them and those who score them.
package jobset

import "strobe/metric"

// Jobs has a row for each job on a node, whose ID is both instance and job_id.
// Like every schema, it is never changed.
var Jobs = &metric.Schema{Set: "job", Metrics: []metric.Metric{
	CPU:         metric.NewCounter("cpu_us", "us", "CPU time of the job's processes, those that have exited included"),
	Memory:      metric.NewGauge("memory_bytes", "bytes", "Their memory, less page cache that the kernel can reclaim"),
	Processes:   metric.NewGauge("live_processes", "processes", "How many there are"),
	User:        metric.NewCounter("user_us", "us", "The part of cpu_us in user mode"),
	System:      metric.NewCounter("system_us", "us", "The part of cpu_us in the kernel"),
	Throttled:   metric.NewCounter("throttled_us", "us", "Time for which a CPU quota held the job back"),
	Cache:       metric.NewGauge("cache_bytes", "bytes", "Page cache that is charged to the job, and can be reclaimed"),
	Swap:        metric.NewGauge("swap_bytes", "bytes", "Its memory that is swapped out"),
	Read:        metric.NewCounter("read_bytes", "bytes", "Read from block devices"),
	Write:       metric.NewCounter("write_bytes", "bytes", "Written to block devices"),
	CPUStall:    metric.NewCounter("cpu_stall_us", "us", "Time in which some of its threads waited for a CPU"),
	MemoryStall: metric.NewCounter("memory_stall_us", "us", "Time in which some of its threads waited for reclaim or swap"),
	IOStall:     metric.NewCounter("io_stall_us", "us", "Time in which some of its threads waited for block I/O"),
	OOMKills:    metric.NewCounter("oom_kills", "kills", "Processes that the kernel killed for lack of memory"),
}}

// Steps has a row for each step on a node. Its instance is "JOB.STEP".
var Steps = &metric.Schema{Set: "job_step", Metrics: Jobs.Metrics[: Memory+1 : Memory+1]}

// The columns of Jobs. Steps has the first two.
const (
	CPU = iota
	Memory
	Processes
	User
	System
	Throttled
	Cache
	Swap
	Read
	Write
	CPUStall
	MemoryStall
	IOStall
	OOMKills
	// Columns is how many there are.
	Columns
)
