package basic

import (
	"bytes"
	"slices"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// msPerJiffy follows from USER_HZ, which is 100 on every architecture that Go supports.
const msPerJiffy = 10

const (
	cpuTimeColumns = 10
	// The kernel estimates idle and iowait on tickless CPUs, and may revise
	// them downward.
	idleSlackMS = 1000
)

// nodeKeys are the lines of /proc/stat that follow the CPUs, in column order.
var nodeKeys = [...]string{"intr", "softirq", "ctxt", "processes", "procs_running", "procs_blocked", "btime"}

const onlineColumn = cpuTimeColumns + len(nodeKeys)

func cpu() source.Definition {
	wavering := func(m metric.Metric) metric.Metric {
		m.Slack = idleSlackMS
		return m
	}
	return source.Definition{
		Name:        "cpu",
		Help:        "CPU time and scheduler activity, from /proc/stat. The kernel counts time in steps of 10 ms.",
		Instance:    "`all` for the whole node, and `cpu0`, `cpu1`, … for each CPU that is online",
		NeverBlocks: true,
		Metrics: []metric.Metric{
			source.Counter("user", "ms", "Time in user mode, guest_ms included"),
			source.Counter("nice", "ms", "Time in user mode at low priority, guest_nice_ms included"),
			source.Counter("system", "ms", "Time in the kernel"),
			wavering(source.Counter("idle", "ms", "Time idle")),
			wavering(source.Counter("iowait", "ms", "Time idle while a task waited for I/O")),
			source.Counter("irq", "ms", "Time in interrupt handlers"),
			source.Counter("softirq", "ms", "Time in soft interrupts"),
			source.Counter("steal", "ms", "Time that a hypervisor gave to others"),
			source.Counter("guest", "ms", "Time running virtual machines"),
			source.Counter("guest_nice", "ms", "Time running virtual machines at low priority"),
			source.Counter("interrupt", "events", "Interrupts served (`all` only)"),
			source.Counter("softirq", "events", "Soft interrupts served (`all` only)"),
			source.Counter("context_switch", "events", "Context switches (`all` only)"),
			source.Counter("forked", "tasks", "Processes and threads created (`all` only)"),
			source.Gauge("runnable", "tasks", "Threads running or ready to run (`all` only)"),
			source.Gauge("blocked", "tasks", "Threads waiting for I/O (`all` only)"),
			source.Gauge("boot_time", "seconds", "When the node booted, since the Unix epoch; moves when the clock is stepped (`all` only)"),
			source.Gauge("online", "cpus", "Logical CPUs that are online (`all` only)"),
		},
		New: fromFile(source.OpenTableFile, "proc/stat", cpuParser),
	}
}

func cpuParser(schema *metric.Schema, filter source.Filter) source.Parser {
	scales := slices.Repeat([]uint64{msPerJiffy}, cpuTimeColumns)
	return func(data []byte, t *metric.Table) bool {
		t.Reset(schema)
		ok, sawTotal, totalRow, online := true, false, -1, uint64(0)
		for len(data) > 0 {
			var line []byte
			line, data = source.NextLine(data)
			key, fields := source.NextField(line)
			number, isCPU := bytes.CutPrefix(key, []byte("cpu"))
			var row *metric.Row
			switch {
			case !isCPU:
				if totalRow >= 0 {
					ok = setNodeValue(&t.Rows[totalRow], key, fields) && ok
				}
			case len(number) == 0 && !sawTotal:
				sawTotal = true
				if filter.Keeps(metric.AllInstances) {
					totalRow = len(t.Rows)
					row = t.Add(metric.AllInstances)
				}
			case isNumber(number):
				online++
				if filter.KeepsBytes(key) {
					row = t.AddBytes(key)
				}
			default:
				ok = false
			}
			if row != nil {
				const oldestKernelFields = 4
				count, good := source.SetFields(row, fields, scales)
				ok = ok && good && count >= oldestKernelFields
			}
		}
		if totalRow >= 0 && online > 0 {
			t.Rows[totalRow].SetUint(onlineColumn, online)
		}
		return ok && sawTotal
	}
}

func setNodeValue(row *metric.Row, key, fields []byte) bool {
	for i, name := range nodeKeys {
		if name == string(key) {
			total, _ := source.NextField(fields)
			return source.SetScaled(row, cpuTimeColumns+i, total, 1)
		}
	}
	return true
}
