package cgroups

import (
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"strobe/internal/textfile"
	"strobe/metric/jobset"
	"strobe/samplers/internal/procs"
	"strobe/samplers/internal/source"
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
	dir := r.open(unix.AT_FDCWD, d.dir, unix.O_DIRECTORY)
	if dir < 0 {
		return
	}
	defer r.close(dir)
	r.lister.each(dir, 0, func(name []byte) {
		if step := r.open(dir, name, unix.O_DIRECTORY); step >= 0 {
			d.countStep(r, step)
			r.close(step)
		}
	})
	d.steps = slices.DeleteFunc(d.steps, func(s daemonUse) bool { return !s.seen })
	for i := range d.steps {
		d.steps[i].seen = false
	}
}

func (d *stepDaemonCPU) countStep(r *Reader, dir int) {
	var stat unix.Stat_t
	if !r.stat(dir, &stat) {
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
		if used, _ := procs.Field(data, key); used > step.used[j] {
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

// TitledID returns the job ID that a job's step daemons give in their titles,
// or "". It is how a SLUID is resolved.
func (j Job) TitledID() string {
	for _, step := range j.Steps() {
		members, _ := readText(filepath.Join(j.Step(step).Dir(""), "slurm/cgroup.procs"))
		for _, pid := range appendPIDs(nil, []byte(members)) {
			if id := j.tree.titledID(pid); id != "" {
				return id
			}
		}
	}
	return ""
}

// titledID reads a title such as "slurmstepd: [4211.batch]".
func (t Tree) titledID(pid int) string {
	title, _ := readText(t.procFile(pid, "cmdline"))
	program, rest, _ := strings.Cut(title, "[")
	if id, _, _ := strings.Cut(rest, "."); strings.HasPrefix(program, procs.StepDaemon) && textfile.IsDigits(id) {
		return id
	}
	return ""
}

// SlurmJobs returns the IDs of the jobs that have a step daemon, with a cgroup or without.
func (t Tree) SlurmJobs() (ids []string) {
	for _, pid := range t.processesNamed(procs.StepDaemon) {
		ids = append(ids, t.titledID(pid))
	}
	return ids
}

// SlurmNodes returns the node names that running slurmd were given with -N.
func (t Tree) SlurmNodes() (nodes []string) {
	for _, pid := range t.processesNamed("slurmd") {
		line, _ := readText(t.procFile(pid, "cmdline"))
		args := strings.FieldsFunc(line, func(r rune) bool { return r == 0 || r == ' ' })
		if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-N") }); i < 0 {
			continue
		} else if args[i] != "-N" {
			nodes = append(nodes, args[i][2:])
		} else if i+1 < len(args) {
			nodes = append(nodes, args[i+1])
		}
	}
	return nodes
}

// processesNamed leaves out those of users, who can call a process anything.
func (t Tree) processesNamed(name string) []int {
	all, _ := source.ListNumbered(t.proc, "")
	return slices.DeleteFunc(all, func(pid int) bool {
		comm, _ := readText(t.procFile(pid, "comm"))
		return comm != name || t.Owner(pid) != "0"
	})
}
