package findings

import (
	"context"
	"fmt"
	"slices"

	"strobe/internal/units"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

// diskWaits returns, for each node that can tell, the share of time in which a thread of the job waited for storage.
func (s *examiner) diskWaits(ctx context.Context) ([]*measure.Use, error) {
	cpus := calc.Filter(limited(s.Resource("cpu")), func(u *measure.Use) bool { return !u.Unused })
	waits, err := s.readUses(ctx, nodesOf(cpus), quantity.IOStall().Own())
	if err != nil {
		return nil, err
	}
	// A whole node also waits for its daemons' I/O, which is no job's if that moved next to nothing.
	const leastRate = 1e4
	known, moved := byNode(waits), s.bytesByNode()
	suspects := calc.Filter(cpus, func(u *measure.Use) bool {
		bytes, counted := moved[u.Node]
		return known[u.Node] == nil && (!counted || bytes >= leastRate*u.Seconds) && s.unusedShare(u) >= s.at.of(diskWait)
	})
	whole, err := s.readUses(ctx, nodesOf(suspects), quantity.IOStall().OfNodes())
	return slices.Concat(waits, whole), err
}

// bytesByNode returns what the job read and wrote, on the nodes where its use of local disks is counted.
func (s *examiner) bytesByNode() map[string]float64 {
	all, counted := map[string]float64{}, map[string]float64{}
	for _, f := range s.FileSystems {
		for _, u := range slices.Concat(f.Bytes[:]...) {
			all[u.Node] += u.Total
		}
	}
	for _, u := range s.localDisks() {
		counted[u.Node] = all[u.Node]
	}
	return counted
}

func (s *examiner) localDisks() []*measure.Use {
	for _, f := range s.FileSystems {
		if f.Origin == measure.LocalDisks {
			return f.Bytes[quantity.Write]
		}
	}
	return nil
}

// lostToDisk is the share of a node's time that the wait cost. A thread may wait while others keep the CPUs busy.
func (s *examiner) lostToDisk(wait, cpu *measure.Use) float64 {
	return min(wait.Mean(), s.unusedShare(cpu))
}

// waitingForDisk returns the waits that cost enough to matter.
func (s *examiner) waitingForDisk() []*measure.Use {
	cpu := s.Resource("cpu")
	cpus := byNode(cpu.Uses)
	// Every program waits for its own files as it starts, and a wait that is estimated from states needs several looks.
	const leastSeconds, fewestSamples = 3, 4
	return calc.Filter(s.waits, func(u *measure.Use) bool {
		lost := s.lostToDisk(u, cpus[u.Node])
		return lost >= s.at.of(diskWait) && lost*u.Seconds >= max(leastSeconds, fewestSamples*cpu.Resolution)
	})
}

// addDiskWait is for a job that waits for storage so steadily that its CPUs show no dips.
func (s *examiner) addDiskWait(v *verdict) {
	v.checked = v.checked || s.MostNodes(len(s.waits))
	cpus, waiting := byNode(s.Resource("cpu").Uses), s.waitingForDisk()
	lost := func(wait *measure.Use) float64 { return s.lostToDisk(wait, cpus[wait.Node]) }
	if len(waiting) == 0 || len(v.findings) > 0 {
		return
	}
	worst := calc.Greatest(waiting, lost)
	share, cpu := min(1, worst.Mean()), cpus[worst.Node]
	figures := evidence{"disk_wait_pct": 100 * share, "stalled_seconds": share * worst.Seconds, "cpu_mean_pct": 100 * cpu.Share()}
	message := fmt.Sprintf("On %s the job was waiting for the disk for %s of the time, and its CPUs were %s busy.",
		worst.Node, units.FormatShare(share), units.FormatShare(cpu.Share()))
	if bytes := s.bytesByNode()[worst.Node]; bytes > 0 {
		rate := byNode(s.localDisks())[worst.Node].Mean()
		figures["io_bytes_per_second"] = rate
		message += fmt.Sprintf(" It read and wrote %s there.", units.FormatAmount(rate, units.BytesPerSecond))
	}
	if others := calc.Filter(waiting, func(u *measure.Use) bool { return u != worst }); len(others) > 0 {
		message += fmt.Sprintf(" It waited on %s too.", nameUses(others))
	}
	v.add(findingWhileActive("cpu", waiting, figures).costing(s.costOn(waiting, lost)).saying("%s", message).
		advising("More CPUs will not help. Read and write in pieces of 1 MiB or more, do not sync after each (fsync, O_SYNC, O_DSYNC), or use faster storage. "+
			"That could save up to %s of its %s.", units.FormatSeconds(lost(worst)*worst.Seconds), units.FormatSeconds(s.Seconds())))
}
