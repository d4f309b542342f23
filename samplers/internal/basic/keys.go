package basic

import (
	"slices"
	"strings"

	"strobe/samplers/internal/source"
)

// MetricOfKey returns the metric for a key of /proc/meminfo or /proc/vmstat in any
// letter case, and what its values are multiplied by. It returns "" if it cannot tell.
func MetricOfKey(set, key string) (name string, scale uint64) {
	if set == "vmstat" {
		m, scale := describeVmstat(strings.ToLower(key), "", nil)
		return m.Name, scale
	}
	for _, entry := range meminfoHelp {
		if set == "meminfo" && strings.EqualFold(key, entry[0]) {
			m, scale := describeMeminfo(entry[0], "", nil)
			return m.Name, scale
		}
	}
	return "", 0
}

// KeyOfMetric is the inverse of MetricOfKey.
func KeyOfMetric(set, name string) (key string, scale uint64) {
	stem, unit := source.CutUnit(name)
	keys := []string{stem, name}
	// These keys end in their unit already, and would give the same metric without it.
	if unit == "hugepages" && !strings.Contains(stem, "pmdmapped") || slices.Contains([]string{
		"nr_free", "nr_anon", "nr_file", "nr_page_table", "nr_sec_page_table", "nr_iommu", "nr_memmap", "nr_memmap_boot", "nr_balloon", "nr_kernel_file", "workingset",
	}, stem) {
		keys = []string{name}
	}
	if set == "meminfo" {
		keys = nil
		for _, entry := range meminfoHelp {
			keys = append(keys, entry[0])
		}
	}
	for _, key := range keys {
		if found, scale := MetricOfKey(set, key); found == name {
			return key, scale
		}
	}
	return "", 0
}
