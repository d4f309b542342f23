package cgroups

import (
	"path/filepath"
	"strconv"

	"strobe/internal/cpulist"
)

// Version 1 shows no limit as a number near 2^63.
const noLimit = 1 << 62

// Allocation is what a group is confined to. What is not confined is zero.
type Allocation struct {
	CPUs        int
	CPUList     string
	MemoryBytes uint64
}

// Allocation reads the group's limits.
func (g Group) Allocation() (a Allocation) {
	effective, limit := "cpuset.effective_cpus", "memory.limit_in_bytes"
	if g.Unified() {
		effective, limit = "cpuset.cpus.effective", "memory.max"
	}
	// A group that was given no CPUs has all of its parent's in effect, which is no allocation.
	if list, ok := readText(filepath.Join(g.Dir("cpuset"), "cpuset.cpus")); !ok || list != "" {
		if inEffect, _ := readText(filepath.Join(g.Dir("cpuset"), effective)); inEffect != "" {
			list = inEffect
		}
		if cpus, err := cpulist.Parse(list); err == nil {
			a.CPUs, a.CPUList = len(cpus), list
		}
	}
	text, _ := readText(filepath.Join(g.Dir("memory"), limit))
	if bytes, err := strconv.ParseUint(text, 10, 64); err == nil && bytes < noLimit {
		a.MemoryBytes = bytes
	}
	return a
}
