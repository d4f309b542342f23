package basic

import (
	"bytes"
	"slices"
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
	{"pgsteal_direct", "Pages that processes reclaimed themselves"},
	{"compact_stall", "Times that a process waited for memory to be compacted"},
	{"thp_fault_alloc", "Page faults served with a huge page"},
	{"thp_fault_fallback", "Page faults that wanted a huge page and got none"},
	{"oom_kill", "Processes killed for lack of memory"},
}

func vmstat() source.Definition {
	keys := describer(describeVmstat)
	return source.Definition{
		Name: "vmstat",
		Help: "Virtual memory activity, from /proc/vmstat. A node has a column for each line that its kernel prints.",
		Extra: "Every other line keeps the kernel's name, followed by its unit. " +
			"Those that start with `nr_` are gauges, but for a few totals; the rest are counters. " +
			"The size of a page is `page_size_bytes` in the set `host`.",
		NeverBlocks: true,
		Metrics:     keys.declare(vmstatHelp),
		New:         fromFile(source.OpenTableFile, "proc/vmstat", keys.newParser),
		Describe: func(name string) (metric.Metric, bool) {
			stem, _ := source.CutUnit(name)
			for _, key := range []string{stem, name} {
				if m, _ := describeVmstat(key, "", nil); m.Name == name {
					return m, true
				}
			}
			return metric.Metric{}, false
		},
	}
}

func describeVmstat(key, _ string, file []byte) (metric.Metric, uint64) {
	// Linux 4.8 began to count stacks in KiB, and dropped nr_alloc_batch.
	if key == "nr_kernel_stack" && bytes.Contains(file, []byte("nr_alloc_batch ")) {
		key = "nr_kernel_stacks"
	}
	kind, unit, scale := classifyVmstat(key)
	m := source.Gauge(strings.TrimSuffix(metric.Identifier(key), "_"+unit), unit, helpFor(key, vmstatHelp))
	m.Kind = kind
	return m, scale
}

// classifyVmstat follows the kernel's use of each key, which the file does not show.
func classifyVmstat(key string) (kind metric.Kind, unit string, scale uint64) {
	switch key {
	case "pgpgin", "pgpgout":
		return metric.Counter, "bytes", 1024
	case "nr_kernel_stack", "nr_shadow_call_stack":
		return metric.Gauge, "bytes", 1024
	case "nr_indirectly_reclaimable":
		return metric.Gauge, "bytes", 1
	case "nr_kernel_stacks":
		return metric.Gauge, "stacks", 1
	case "nr_anon_transparent_hugepages", "nr_shmem_hugepages", "nr_shmem_pmdmapped", "nr_file_hugepages", "nr_file_pmdmapped":
		return metric.Gauge, "hugepages", 1
	case "workingset_nodes":
		return metric.Gauge, "nodes", 1
	case "workingset_nodereclaim":
		return metric.Counter, "nodes", 1
	case "slabs_scanned":
		return metric.Counter, "objects", 1
	case "pgfault", "pgmajfault", "pgscan_direct_throttle", "pgreuse":
		return metric.Counter, "events", 1
	case "nr_dirtied", "nr_written", "nr_throttled_written", "nr_vmscan_write", "nr_vmscan_immediate_reclaim",
		"nr_foll_pin_acquired", "nr_foll_pin_released", "kswapd_inodesteal", "numa_pte_updates", "numa_pages_migrated",
		"compact_isolated", "compact_migrate_scanned", "compact_free_scanned",
		"compact_daemon_migrate_scanned", "compact_daemon_free_scanned":
		return metric.Counter, "pages", 1
	}
	startsWith := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	}
	switch {
	case startsWith("nr_") && !startsWith("nr_tlb_"):
		return metric.Gauge, "pages", 1
	case startsWith("pg", "pswp", "zswp", "swp", "swap_ra", "workingset_", "unevictable_pgs_", "balloon_"):
		return metric.Counter, "pages", 1
	}
	return metric.Counter, "events", 1
}
