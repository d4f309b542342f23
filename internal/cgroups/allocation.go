package cgroups

import (
	"path/filepath"
	"strconv"
	"strings"
)

const (
	// Version 1 shows no limit as a number near 2^63.
	noLimit = 1 << 62
	// maxListed is eight times as many CPUs as Linux can be built for.
	maxListed = 1 << 16
)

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
		if cpus, ok := ParseList(list); ok {
			a.CPUs, a.CPUList = len(cpus), list
		}
	}
	text, _ := readText(filepath.Join(g.Dir("memory"), limit))
	if bytes, err := strconv.ParseUint(text, 10, 64); err == nil && bytes < noLimit {
		a.MemoryBytes = bytes
	}
	return a
}

// ParseList returns the numbers in a list such as "0-3,8".
func ParseList(list string) (numbers []int, ok bool) {
	for part := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || lastErr != nil || first > last || len(numbers) > maxListed {
			return nil, false
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, int(n))
		}
	}
	return numbers, true
}
