package cgroups

import (
	"slices"

	"golang.org/x/sys/unix"

	"strobe/metric/jobset"
)

// cpuTimes are the whole, and the parts in user mode and in the kernel.
type cpuTimes [3]uint64

// stepDaemonCPU totals the CPU time of Slurm's step daemons. Version 2 has them
// in the job's cgroup, though Slurm, like version 1, does not count them as the job's.
type stepDaemonCPU struct {
	dir   []byte
	steps []daemonUse
	// net is the last result, which the next may not fall below.
	total, net cpuTimes
}

type daemonUse struct {
	inode uint64
	used  cpuTimes
	seen  bool
}

// count adds what the daemons have used since the last call.
func (d *stepDaemonCPU) count(r *Reader) {
	dir := openAt(unix.AT_FDCWD, d.dir, unix.O_DIRECTORY)
	if dir < 0 {
		return
	}
	defer unix.Close(dir)
	r.lister.each(dir, 0, func(name []byte) {
		if step := openAt(dir, name, unix.O_DIRECTORY); step >= 0 {
			d.countStep(r, step)
			unix.Close(step)
		}
	})
	d.steps = slices.DeleteFunc(d.steps, func(s daemonUse) bool { return !s.seen })
	for i := range d.steps {
		d.steps[i].seen = false
	}
}

func (d *stepDaemonCPU) countStep(r *Reader, dir int) {
	var stat unix.Stat_t
	if unix.Fstat(dir, &stat) != nil {
		return
	}
	i := slices.IndexFunc(d.steps, func(s daemonUse) bool { return s.inode == stat.Ino })
	if i < 0 {
		i, d.steps = len(d.steps), append(d.steps, daemonUse{inode: stat.Ino})
	}
	step := &d.steps[i]
	step.seen = true
	data, _ := r.buffer.readAt(dir, []byte("slurm/cpu.stat\x00"))
	for j, key := range [...]string{"usage_usec ", "user_usec ", "system_usec "} {
		if used, _ := field(data, key); used > step.used[j] {
			d.total[j], step.used[j] = d.total[j]+used-step.used[j], used
		}
	}
}

// deduct takes what has been counted out of a reading that was made afterwards.
func (d *stepDaemonCPU) deduct(usage *Usage) {
	for j, column := range [...]int{jobset.CPU, jobset.User, jobset.System} {
		if gross := usage.Values[column]; usage.Known[column] {
			d.net[j] = max(d.net[j], gross-min(gross, d.total[j]))
			usage.Values[column] = d.net[j]
		}
	}
}
