package cgroups

import (
	"path/filepath"
	"slices"
	"strings"

	"strobe/internal/textfile"
	"strobe/samplers/internal/source"
)

// TitledID returns the job ID that a job's step daemons give in their titles,
// or "". It is how a SLUID is resolved.
func (j Job) TitledID() string {
	for _, step := range j.Steps() {
		procs, _ := readText(filepath.Join(j.Step(step).Dir(""), "slurm/cgroup.procs"))
		for _, pid := range appendPIDs(nil, []byte(procs)) {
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
	if id, _, _ := strings.Cut(rest, "."); strings.HasPrefix(program, stepDaemon) && textfile.IsDigits(id) {
		return id
	}
	return ""
}

// SlurmJobs returns the IDs of the jobs that have a step daemon, with a cgroup or without.
func (t Tree) SlurmJobs() (ids []string) {
	for _, pid := range t.processesNamed(stepDaemon) {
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
