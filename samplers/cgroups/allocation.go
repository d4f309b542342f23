package cgroups

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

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
	effective := "cpuset.effective_cpus"
	if g.Unified() {
		effective = "cpuset.cpus.effective"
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
	a.MemoryBytes = g.memoryLimit()
	return a
}

func (g Group) memoryLimit() uint64 {
	file := "memory.limit_in_bytes"
	if g.Unified() {
		file = "memory.max"
	}
	text, _ := readText(filepath.Join(g.Dir("memory"), file))
	if bytes, err := strconv.ParseUint(text, 10, 64); err == nil && bytes < noLimit {
		return bytes
	}
	return 0
}

// OwnMemory returns how much this process may use of a host's memory: the least
// of that, its cgroup's limit, and those of the cgroups above.
func (t Tree) OwnMemory(host uint64) uint64 {
	membership, _ := readText(filepath.Join(t.proc, "self/cgroup"))
	for line := range strings.SplitSeq(membership, "\n") {
		_, line, _ = strings.Cut(line, ":")
		controllers, at, _ := strings.Cut(line, ":")
		g := Group{tree: t}
		if controllers == "" {
			g.unified = t.base
		} else if !slices.Contains(strings.Split(controllers, ","), "memory") {
			continue
		}
		// A container may have its own cgroup mounted as the root.
		for at = path.Join("/", at); g.Path != "/"; at = path.Dir(at) {
			g.Path = at
			host = min(host, cmp.Or(g.memoryLimit(), host))
		}
	}
	return host
}
