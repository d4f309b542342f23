package proctree

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// memoryShares totals the memory of processes that may share pages.
//
// Resident sizes are cheap to read, but count a shared page in each process.
// Proportional sizes are right, but the kernel walks every page for them. So
// each resident size is scaled by its proportional share, and shares are
// measured again as often as 2% of a CPU allows, or when a large process appears.
type memoryShares struct {
	shares map[int]float64
	due    time.Time
}

func (m *memoryShares) total(procs []procfs.Proc) (bytes uint64, ok bool) {
	const large = 16 << 20
	resident := map[int]uint64{}
	stale := time.Now().After(m.due)
	for _, proc := range procs {
		// A process that has exited, and awaits its parent, has no size at all.
		if status, err := proc.NewStatus(); err == nil && status.VmSize > 0 {
			resident[proc.PID] = status.RssAnon + status.RssShmem
			_, measured := m.shares[proc.PID]
			stale = stale || !measured && resident[proc.PID] > large
		}
	}
	if len(resident) <= 1 {
		m.shares = nil
	} else if stale {
		began := time.Now()
		m.shares = map[int]float64{}
		for pid, size := range resident {
			m.shares[pid] = readShare(pid, size)
		}
		m.due = time.Now().Add(50 * time.Since(began))
	}
	for pid, size := range resident {
		if share, measured := m.shares[pid]; measured {
			size = uint64(float64(size) * share)
		}
		bytes += size
	}
	return bytes, len(resident) > 0
}

// readShare returns the part of a process's resident memory that is its own, or 1 if unknown.
func readShare(pid int, resident uint64) float64 {
	rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	kib := map[string]float64{}
	for line := range strings.Lines(string(rollup)) {
		var key string
		var value float64
		if _, err := fmt.Sscan(line, &key, &value); err == nil {
			kib[key] = value
		}
	}
	if anonymous, ok := kib["Pss_Anon:"]; ok && resident > 0 {
		return min(1, (anonymous+kib["Pss_Shmem:"])*1024/float64(resident))
	}
	if kib["Rss:"] > 0 { // before Linux 5.3
		return kib["Pss:"] / kib["Rss:"]
	}
	return 1
}
