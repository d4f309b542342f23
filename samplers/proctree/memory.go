package proctree

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// largeProcess is the size from which a process's coming or going can move the total.
const largeProcess = 16 << 20

// memoryShares totals the memory of processes that may share pages.
//
// Resident sizes are cheap to read, but count a shared page in each process.
// Proportional sizes are right, but the kernel walks every page for them. So the
// difference is taken off each resident size, and is measured again as often as
// 2% of a CPU allows, or when a large process appears, exits or execs.
type memoryShares struct {
	// others is how much of each resident size belongs to other processes.
	others map[int]uint64
	due    time.Time
}

func (m *memoryShares) total(procs []procfs.Proc) (bytes uint64, ok bool) {
	resident := residentSizes(procs)
	if len(resident) <= 1 {
		m.others = nil
	} else if m.stale(resident) {
		began := time.Now()
		m.others = map[int]uint64{}
		for _, proc := range procs {
			m.others[proc.PID] = othersPart(proc, resident[proc.PID])
		}
		m.due = time.Now().Add(50 * time.Since(began))
		// One that exited meanwhile has left its share to those measured after it.
		resident = residentSizes(procs)
	}
	for pid, size := range resident {
		bytes += size - min(size, m.others[pid])
	}
	return bytes, len(resident) > 0
}

func (m *memoryShares) stale(resident map[int]uint64) bool {
	for pid, size := range resident {
		if _, measured := m.others[pid]; !measured && size > largeProcess {
			return true
		}
	}
	for pid, others := range m.others {
		if others > resident[pid]+largeProcess/2 {
			return true
		}
	}
	return time.Now().After(m.due)
}

func residentSizes(procs []procfs.Proc) map[int]uint64 {
	sizes := map[int]uint64{}
	for _, proc := range procs {
		// A process that has exited, and awaits its parent, has no size at all.
		if status, err := proc.NewStatus(); err == nil && status.VmSize > 0 {
			sizes[proc.PID] = status.RssAnon + status.RssShmem
		}
	}
	return sizes
}

// othersPart returns how much of a process's resident memory is not its own, or 0 if unknown.
func othersPart(proc procfs.Proc, resident uint64) uint64 {
	if borrowsMemory(proc) {
		return resident
	}
	rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", proc.PID))
	sizes := map[string]uint64{}
	for line := range strings.Lines(string(rollup)) {
		var key string
		var kib uint64
		if _, err := fmt.Sscan(line, &key, &kib); err == nil {
			sizes[key] = kib << 10
		}
	}
	if anonymous, ok := sizes["Pss_Anon:"]; ok {
		return resident - min(resident, anonymous+sizes["Pss_Shmem:"])
	}
	if sizes["Rss:"] > 0 { // before Linux 5.3
		return uint64(float64(resident) * (1 - float64(sizes["Pss:"])/float64(sizes["Rss:"])))
	}
	return 0
}

// borrowsMemory reports whether a process runs in its parent's address space,
// as it does within posix_spawn. Both then claim every page in full.
func borrowsMemory(proc procfs.Proc) bool {
	const compareAddressSpaces = 1
	stat, err := proc.Stat()
	if err != nil {
		return false
	}
	order, _, errno := unix.Syscall(unix.SYS_KCMP, uintptr(proc.PID), uintptr(stat.PPID), compareAddressSpaces)
	return errno == 0 && order == 0
}
