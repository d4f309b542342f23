package cgroups

import (
	"path"
	"strconv"
	"strings"

	"strobe/internal/textfile"
	"strobe/metric"
)

// The schedulers whose layouts are known.
const (
	Slurm  = "slurm"
	PBS    = "pbs"
	torque = "torque"
	Flux   = "flux"
)

// level is what a directory is, as far as the way to a job goes.
type level int

const (
	elsewhere level = iota
	rootV1
	rootV2
	slice        // system.slice, or what Slurm's CgroupSlice names
	slurmUsers   // slurm, slurm_NODE
	slurmJobs    // uid_U, slurmstepd.scope, NODE_slurmstepd.scope
	pbsService   // pbs_jobs.service
	pbsSlices    // pbspro.slice
	plainJobs    // jobid, torque
	userSlices   // user.slice
	userSlice    // user-U.slice
	userServices // user@U.service, and the slices in it
	jobItself
)

// descend returns the level of a directory's child, and notes in job what its name says.
func descend(parent level, name string, job *Job) level {
	switch parent {
	case rootV1:
		return belowController(name, job)
	case rootV2, slice:
		return belowSlice(name, job)
	case slurmUsers:
		if uid, ok := strings.CutPrefix(name, "uid_"); ok && textfile.IsDigits(uid) {
			job.UID = uid
			return slurmJobs
		}
	case slurmJobs:
		if id, ok := strings.CutPrefix(name, "job_"); ok && textfile.IsDigits(id) {
			return named(job, id)
		} else if IsSLUID(name) {
			return named(job, name)
		}
	case pbsService:
		if name == "jobid" {
			return plainJobs
		}
	case pbsSlices:
		if id, ok := between(name, "pbspro-", ".slice"); ok {
			return named(job, unescapeUnit(id))
		}
	case plainJobs:
		if name[0] >= '0' && name[0] <= '9' && !strings.HasSuffix(name, ".orphan") {
			return named(job, name)
		}
	case userSlices:
		if _, ok := between(name, "user-", ".slice"); ok {
			return userSlice
		}
	case userSlice:
		if _, ok := between(name, "user@", ".service"); ok {
			return userServices
		}
	case userServices:
		return belowUserManager(name, job)
	}
	return elsewhere
}

func belowController(name string, job *Job) level {
	switch node, several := strings.CutPrefix(name, "slurm_"); {
	case several:
		job.Scheduler, job.Node = Slurm, node
		return slurmUsers
	case name == "slurm":
		job.Scheduler = Slurm
		return slurmUsers
	case name == "torque":
		job.Scheduler = torque
		return plainJobs
	case name == "pbspro.slice":
		job.Scheduler = PBS
		return pbsSlices
	case strings.HasSuffix(name, ".service"): // the site chooses the prefix
		job.Scheduler = PBS
		return pbsService
	}
	return elsewhere
}

func belowSlice(name string, job *Job) level {
	switch node, scope := strings.CutSuffix(name, "slurmstepd.scope"); {
	case scope:
		job.Scheduler, job.Node = Slurm, strings.TrimSuffix(node, "_")
		return slurmJobs
	case name == "user.slice":
		return userSlices
	case name == "pbs_jobs.service":
		job.Scheduler = PBS
		return pbsService
	case strings.HasSuffix(name, ".slice") && name != "kubepods.slice" && name != "machine.slice":
		return slice
	}
	return elsewhere
}

// belowUserManager knows Flux's units: [imp-]shell-RANK-ID.service.
func belowUserManager(name string, job *Job) level {
	if strings.HasSuffix(name, ".slice") {
		return userServices
	}
	unit, ok := between(strings.TrimPrefix(name, "imp-"), "shell-", ".service")
	if rank, id, _ := strings.Cut(unit, "-"); ok && textfile.IsDigits(rank) && len(id) > 1 && id[0] == 'f' {
		job.Scheduler = Flux
		return named(job, id)
	}
	return elsewhere
}

func named(job *Job, id string) level {
	if metric.CheckJobID(id) != nil {
		return elsewhere
	}
	job.ID = id
	return jobItself
}

// IsSLUID reports whether id is one of the identifiers that Slurm 26.05 puts in
// a path in place of the job ID.
func IsSLUID(id string) bool {
	return len(id) == 14 && id[0] == 's' && strings.Trim(id[1:], "0123456789ABCDEFGHJKMNPQRSTVWXYZ") == ""
}

func between(text, prefix, suffix string) (string, bool) {
	text, begins := strings.CutPrefix(text, prefix)
	text, ends := strings.CutSuffix(text, suffix)
	return text, begins && ends
}

// unescapeUnit undoes systemd's \xNN.
func unescapeUnit(name string) string {
	if plain, err := strconv.Unquote(`"` + name + `"`); err == nil {
		return plain
	}
	return name
}

// JobPaths returns the Path of each job that a process is in, given its
// /proc/PID/cgroup. Each is followed from the root, since a user who has been
// delegated a cgroup can give those below it any names.
func JobPaths(membership string) (paths []string) {
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) < 3 {
			continue
		}
		at, job := rootV1, Job{}
		if fields[1] == "" {
			at = rootV2
		}
		// Cleaning drops the steps up from a reader's own cgroup namespace.
		for name := range strings.FieldsFuncSeq(path.Clean(fields[2]), func(r rune) bool { return r == '/' }) {
			job.Path = path.Join(job.Path, name)
			at = descend(at, name, &job)
			if at == jobItself {
				paths = append(paths, job.Path)
				break
			}
		}
	}
	return paths
}
