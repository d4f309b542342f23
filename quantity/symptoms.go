package quantity

import "strings"

// These quantities are signs of trouble. Findings read them, and they have no score or plot.

func symptom(sources ...Source) Quantity { return Quantity{Sources: sources} }

// OOMKills is how often the kernel killed a process for lack of memory.
func OOMKills() Quantity {
	return symptom(ofJob(rate("", 1, "oom_kills")), rate("vmstat", 1, "oom_kill_events"))
}

// OOMKillsSoFar is a job's count itself, which also has the kills before its first sample.
func OOMKillsSoFar() Quantity { return symptom(ofJob(Level("", "oom_kills"))) }

// MemoryStall is the share of time in which a process waited for memory.
func MemoryStall() Quantity {
	return symptom(ofJob(rate("", micro, "memory_stall_us")), rate("pressure", micro, "some_us").named("memory"))
}

// SwapIn is the pages a second that were fetched back from swap.
func SwapIn() Quantity { return symptom(rate("vmstat", 1, "pswpin_pages")) }

// CPUStall is the share of time in which one of a job's threads waited for a CPU.
func CPUStall() Quantity { return symptom(ofJob(rate("", micro, "cpu_stall_us"))) }

// RunnableThreads is the number that run or wait for a CPU, the one that reads it included.
func RunnableThreads() Quantity {
	return symptom(Level("cpu", "runnable_tasks").named(totalNames()...))
}

// CPUThrottling returns the share of time in which heat held back a node's CPUs, and its sockets.
func CPUThrottling() (cpus, sockets Source) {
	cpus = rate("cpufreq", milli, "throttle_ms")
	cpus.Mean = true
	sockets = cpus
	cpus.Match = EachCPU().Match
	sockets.Match = func(_, instance string) bool { return strings.HasPrefix(instance, "socket") }
	return cpus, sockets
}
