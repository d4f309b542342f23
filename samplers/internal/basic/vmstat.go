package basic

import (
	"strings"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// vmstatHelp describes the keys of /proc/vmstat that are most often asked for.
var vmstatHelp = [][2]string{
	{"nr_free_pages", "Free pages"},
	{"nr_anon_pages", "Mapped pages with no file behind them"},
	{"nr_file_pages", "Pages in the page cache"},
	{"nr_dirty", "Pages waiting to be written"},
	{"nr_dirtied", "Pages made dirty"},
	{"nr_written", "Pages written back"},
	{"nr_kernel_stack", "Kernel stacks"},
	{"numa_hit", "Allocations served by the intended NUMA node"},
	{"numa_miss", "Allocations served by another NUMA node"},
	{"pgpgin", "Read from block devices"},
	{"pgpgout", "Written to block devices"},
	{"pswpin", "Pages swapped in"},
	{"pswpout", "Pages swapped out"},
	{"pgfault", "Page faults"},
	{"pgmajfault", "Page faults that needed I/O"},
	{"pgscan_direct", "Pages scanned by processes that had to reclaim memory themselves"},
	{"pgsteal_direct", "Pages that such processes reclaimed"},
	{"compact_stall", "Times that a process waited for memory to be compacted"},
	{"thp_fault_alloc", "Page faults served with a huge page"},
	{"thp_fault_fallback", "Page faults that wanted a huge page and got none"},
	{"oom_kill", "Processes killed for lack of memory"},
}

func vmstat() source.Definition {
	def := source.Definition{
		Name: "vmstat",
		Help: "Virtual memory activity, from /proc/vmstat. A node has a column for each line that its kernel prints.",
		Extra: "Every other line keeps the kernel's name, followed by its unit. " +
			"Those that start with `nr_` are gauges, but for a few totals; the rest are counters.",
		NeverBlocks: true,
		Open: func(env source.Env) (source.Sampler, error) {
			return openFileSampler(env.Path("proc/vmstat"), newKeyedParser("vmstat", describeVmstat, env.Filter))
		},
		Describe: func(name string) (metric.Metric, bool) {
			for _, key := range []string{name[:max(0, strings.LastIndexByte(name, '_'))], name} {
				if m, _ := describeVmstat(key, ""); m.Name == name {
					return m, true
				}
			}
			return metric.Metric{}, false
		},
	}
	for _, entry := range vmstatHelp {
		m, _ := describeVmstat(entry[0], "")
		def.Metrics = append(def.Metrics, m)
	}
	return def
}

func describeVmstat(key, _ string) (metric.Metric, uint64) {
	declare, unit, scale := source.Counter, "events", uint64(1)
	switch key {
	case "pgpgin", "pgpgout":
		unit, scale = "bytes", 1024
	case "nr_kernel_stack", "nr_shadow_call_stack":
		declare, unit, scale = source.Gauge, "bytes", 1024
	case "nr_anon_transparent_hugepages", "nr_shmem_hugepages", "nr_shmem_pmdmapped", "nr_file_hugepages", "nr_file_pmdmapped":
		declare, unit = source.Gauge, "hugepages"
	case "workingset_nodes":
		declare, unit = source.Gauge, "nodes"
	case "nr_dirtied", "nr_written", "nr_throttled_written", "nr_vmscan_write", "nr_vmscan_immediate_reclaim",
		"nr_foll_pin_acquired", "nr_foll_pin_released", "pswpin", "pswpout":
		unit = "pages"
	case "pgfault", "pgmajfault", "pgscan_direct_throttle", "pgreuse":
	default:
		switch {
		case strings.HasPrefix(key, "nr_tlb_"):
		case strings.HasPrefix(key, "nr_"):
			declare, unit = source.Gauge, "pages"
		case strings.HasPrefix(key, "pg"):
			unit = "pages"
		}
	}
	help := ""
	for _, entry := range vmstatHelp {
		if entry[0] == key {
			help = entry[1]
		}
	}
	return declare(strings.TrimSuffix(metric.Identifier(key), "_"+unit), unit, help), scale
}
