package quantity

import (
	"slices"
	"strconv"
	"strings"

	"strobe/internal/units"
	"strobe/metric/jobset"
)

const (
	milli = 1e3
	micro = 1e6
)

// Catalog returns the quantities that can be asked for by name. Those that are
// scored have the name of their resource.
func Catalog() []Quantity {
	return slices.Concat([]Quantity{
		CPU(), Memory(), MemoryBandwidth(), Power(), GPU(), GPUMemory(), GPUPower(),
		NetworkReceived(), NetworkSent(),
	}, fileSystemQuantities(), []Quantity{Ethernet()})
}

// ofJob returns a source in the set that has a row for each job.
func ofJob(s Source) Source {
	s.Set, s.Scope = jobset.Jobs.Set, OfJob
	return s
}

func ofStep(s Source) Source {
	s.Set, s.Scope = jobset.Steps.Set, OfStep
	return s
}

// CPU is the number of busy CPUs. Its capacity is the number online.
func CPU() Quantity { return cpuQuantity() }

var cpuQuantity = shared(func() Quantity {
	own := rate("", micro, "cpu_us")
	own.step, own.stored = 10*milli, sumOfEachInstance
	total := busyCPUs()
	total.Capacity, total.stored = "online_cpus", sumOfEachInstance
	return Quantity{Name: "cpu", Title: "Busy CPUs", Unit: units.CPUs, Sources: []Source{
		ofStep(own), ofJob(own), total.named(totalNames()...), EachCPU(),
	}}
})

// busyCPUs leaves out the time that was idle, waiting for I/O, or stolen by a hypervisor.
func busyCPUs() Source {
	s := rate("cpu", milli, "user_ms").plusAny("nice_ms", "system_ms", "irq_ms", "softirq_ms")
	s.step = 10 // the kernel counts in steps of 10 ms
	return s
}

// EachCPU is the source of CPU that has an instance for each CPU.
func EachCPU() Source {
	s := busyCPUs()
	s.stored, s.among = sumOfNode, "cpus"
	s.Match = func(_, instance string) bool {
		_, ok := CPUNumber(instance)
		return ok
	}
	return s
}

// CPUNumber returns the number in an instance such as "cpu12".
func CPUNumber(instance string) (int, bool) {
	digits, ok := strings.CutPrefix(instance, "cpu")
	if !ok {
		return 0, false
	}
	number, err := strconv.ParseUint(digits, 10, 31)
	return int(number), err == nil
}

// OnlineCPUs has a node's number of CPUs as its capacity.
func OnlineCPUs() Source {
	return Source{Set: "cpu", Capacity: "online_cpus", Instances: totalNames()}.capacityOnly()
}

// AllCPUTime comes to a node's number of CPUs, as each spends every second in one state or another.
func AllCPUTime() Source {
	s := busyCPUs().plusAny("iowait_ms", "steal_ms").named(totalNames()...)
	s.Terms = append(s.Terms, Term{Column: "idle_ms"})
	return s
}

// Memory is the bytes in use. Its capacity is the node's physical memory.
func Memory() Quantity { return memoryQuantity() }

var memoryQuantity = shared(func() Quantity {
	own := Level("", "memory_bytes")
	// Kernels before 3.14 do not estimate what is available.
	older := PhysicalMemory().minus("mem_free_bytes", "buffers_bytes", "cached_bytes")
	older.stored = sumOfNode
	return Quantity{Name: "memory", Title: "Memory in use", Unit: units.Bytes, Sources: []Source{
		ofStep(own), ofJob(own), PhysicalMemory().minus("mem_available_bytes"), older,
	}}
})

// PhysicalMemory is a node's, as its value and as its capacity.
func PhysicalMemory() Source {
	return Source{Set: "meminfo", Capacity: "mem_total_bytes"}.capacityOnly()
}

// MemoryBandwidth is the traffic between a node's CPUs and its memory.
func MemoryBandwidth() Quantity {
	const name = "memory_bandwidth"
	return traffic(name, "Memory bandwidth", summed(rate(name, 1, "total_bytes")), summed(rate(name, 1, "read_bytes", "write_bytes")))
}

func traffic(name, title string, sources ...Source) Quantity {
	return Quantity{Name: name, Title: title, Unit: units.BytesPerSecond, Sources: sources}
}

// summed has the roll-ups keep the extremes of a source's sum over a node.
func summed(s Source) Source {
	s.stored |= sumOfNode
	return s
}

// These quantities are signs of trouble. Findings read them, and they have no score or plot.

func symptom(sources ...Source) Quantity { return Quantity{Sources: sources} }

// OOMKills is how often the kernel killed a process for lack of memory.
func OOMKills() Quantity { return oomKills() }

var oomKills = shared(func() Quantity {
	return symptom(ofJob(rate("", 1, "oom_kills")), rate("vmstat", 1, "oom_kill_events"))
})

// OOMKillsSoFar is a job's count itself, which also has the kills before its first sample.
func OOMKillsSoFar() Quantity { return symptom(ofJob(Level("", "oom_kills"))) }

// MemoryStall is the share of time in which a process waited for memory.
func MemoryStall() Quantity { return memoryStall() }

var memoryStall = shared(func() Quantity {
	return symptom(ofJob(rate("", micro, "memory_stall_us")), rate("pressure", micro, "some_us").named("memory"))
})

// SwapIn is the pages a second that were fetched back from swap.
func SwapIn() Quantity { return symptom(rate("vmstat", 1, "pswpin_pages")) }

// CPUStall is the share of time in which one of a job's threads waited for a CPU.
func CPUStall() Quantity { return symptom(ofJob(rate("", micro, "cpu_stall_us"))) }

// IOStall is the share of time in which a thread waited for storage. The last source counts the
// idle CPUs that have such a thread, and so can exceed 1.
func IOStall() Quantity { return ioStall() }

var ioStall = shared(func() Quantity {
	return symptom(ofJob(rate("", micro, "io_stall_us")), rate("pressure", micro, "some_us").named("io"), rate("cpu", milli, "iowait_ms").named(totalNames()...))
})

// CPUClock is the mean frequency of a node's CPUs, in hertz.
func CPUClock() Source {
	s := Level("cpufreq", "current_hz")
	s.Mean, s.Match = true, EachCPU().Match
	return s
}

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
