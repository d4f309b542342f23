package basic

import (
	"cmp"
	"strings"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// meminfoHelp describes the keys of /proc/meminfo, in the kernel's order.
var meminfoHelp = [][2]string{
	{"MemTotal", "Usable physical memory"},
	{"MemFree", "Memory that is not used at all"},
	{"MemAvailable", "Estimate of what programs could still take without swapping"},
	{"Buffers", "Cached blocks of raw devices"},
	{"Cached", "Page cache, shared memory and tmpfs included"},
	{"SwapCached", "Pages that are both in memory and in swap"},
	{"Active", "Pages used lately"},
	{"Inactive", "Pages not used lately, which are reclaimed first"},
	{"Active(anon)", "Active pages with no file behind them"},
	{"Inactive(anon)", "Inactive pages with no file behind them"},
	{"Active(file)", "Active page cache"},
	{"Inactive(file)", "Inactive page cache"},
	{"Unevictable", "Pages that cannot be reclaimed"},
	{"Mlocked", "Pages locked with mlock"},
	{"SwapTotal", "Swap space"},
	{"SwapFree", "Unused swap space"},
	{"Zswap", "Memory taken by compressed swap"},
	{"Zswapped", "Uncompressed size of what zswap holds"},
	{"Dirty", "Pages waiting to be written"},
	{"Writeback", "Pages being written"},
	{"AnonPages", "Mapped pages with no file behind them"},
	{"Mapped", "Mapped pages of files"},
	{"Shmem", "Shared memory and tmpfs"},
	{"KReclaimable", "Kernel memory that can be reclaimed"},
	{"Slab", "Caches of kernel objects"},
	{"SReclaimable", "The part of the slab that can be reclaimed"},
	{"SUnreclaim", "The part of the slab that cannot be reclaimed"},
	{"KernelStack", "Kernel stacks"},
	{"PageTables", "Page tables"},
	{"SecPageTables", "Page tables of virtual machines and IOMMUs"},
	{"NFS_Unstable", "Pages sent to an NFS server and not yet committed"},
	{"Bounce", "Bounce buffers of block devices"},
	{"WritebackTmp", "Write buffers of FUSE"},
	{"CommitLimit", "What may be allocated under strict overcommit"},
	{"Committed_AS", "What has been allocated, touched or not"},
	{"VmallocTotal", "Size of the vmalloc address range"},
	{"VmallocUsed", "Used part of the vmalloc range"},
	{"VmallocChunk", "Largest free part of the vmalloc range"},
	{"Percpu", "Per-CPU kernel data"},
	{"HardwareCorrupted", "Memory taken out of use after errors"},
	{"AnonHugePages", "Transparent huge pages with no file behind them"},
	{"ShmemHugePages", "Shared memory in huge pages"},
	{"ShmemPmdMapped", "Shared memory mapped as huge pages"},
	{"FileHugePages", "Page cache in huge pages"},
	{"FilePmdMapped", "Page cache mapped as huge pages"},
	{"CmaTotal", "Memory set aside for contiguous allocations"},
	{"CmaFree", "Unused memory among that set aside for contiguous allocations"},
	{"Unaccepted", "Memory that a confidential guest has not accepted yet"},
	{"Balloon", "Memory handed back to the hypervisor"},
	{"HugePages_Total", "Huge pages in the pool"},
	{"HugePages_Free", "Huge pages not yet allocated"},
	{"HugePages_Rsvd", "Huge pages promised but not yet touched"},
	{"HugePages_Surp", "Huge pages beyond the configured pool"},
	{"Hugepagesize", "Default size of a huge page"},
	{"Hugetlb", "Memory in huge page pools of all sizes"},
	{"DirectMap4k", "Memory that the kernel maps with 4 KiB pages"},
	{"DirectMap2M", "Memory that the kernel maps with 2 MiB pages"},
	{"DirectMap1G", "Memory that the kernel maps with 1 GiB pages"},
}

func meminfo() source.Definition {
	keys := describer(describeMeminfo)
	return source.Definition{
		Name:        "meminfo",
		Help:        "Memory use, from /proc/meminfo. A node has a column for each line that its kernel prints.",
		Extra:       "Any other line becomes a gauge: its key in lower case with underscores, then `_bytes` or, if it has no unit, `_pages`.",
		NeverBlocks: true,
		Metrics:     keys.declare(meminfoHelp),
		New:         fromFile(source.OpenTableFile, "proc/meminfo", keys.newParser),
		Describe: func(name string) (metric.Metric, bool) {
			stem, unit := source.CutUnit(name)
			return source.Gauge(stem, unit, ""), unit == "bytes" || unit == "pages"
		},
	}
}

func describeMeminfo(key, unit string, _ []byte) (metric.Metric, uint64) {
	stem, help := cmp.Or(meminfoStems[key], metric.Identifier(key)), helpFor(key, meminfoHelp)
	if size, found := strings.CutPrefix(key, "DirectMap"); found {
		stem = metric.Identifier("direct_map_" + strings.ToLower(size))
	}
	switch {
	case unit == "" && strings.HasPrefix(key, "HugePages_"):
		return source.Gauge(stem, "hugepages", help), 1
	// A key that lost its unit must not turn into another metric.
	case unit == "kB", unit == "" && help != "":
		return source.Gauge(stem, "bytes", help), 1024
	case unit == "":
		return source.Gauge(stem, "pages", help), 1
	}
	return metric.Metric{}, 0
}

// meminfoStems spells out the keys that would not read as words.
var meminfoStems = map[string]string{
	"KReclaimable":    "kernel_reclaimable",
	"SReclaimable":    "slab_reclaimable",
	"SUnreclaim":      "slab_unreclaimable",
	"Hugepagesize":    "huge_page_size",
	"HugePages_Total": "total",
	"HugePages_Free":  "free",
	"HugePages_Rsvd":  "reserved",
	"HugePages_Surp":  "surplus",
}
