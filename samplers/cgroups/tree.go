// Package cgroups finds the cgroups in which schedulers keep jobs, and reads
// what those were given and have used. It never writes to them.
package cgroups

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"strobe/internal/smallsort"
	"strobe/metric"
)

// maxDepth bounds the search through nested slices.
const maxDepth = 6

// Tree is the cgroups and processes of a host.
type Tree struct {
	base, proc string
	// background is set if the tree is Surveyed.
	background *background
	vmstat     *vmstat
}

// NewTree returns the tree under a directory that holds proc and sys.
func NewTree(root string) Tree {
	proc := filepath.Join(root, "proc")
	return Tree{base: filepath.Join(root, "sys/fs/cgroup"), proc: proc, vmstat: &vmstat{path: terminated(filepath.Join(proc, "vmstat"))}}
}

// Group is one cgroup or, in version 1, those of one path under all controllers.
type Group struct {
	// Path is relative to the hierarchy's root, as in /proc/PID/cgroup.
	Path string
	// Reused says that an earlier run has left it behind. That run's high-water mark and OOM kills are still in it.
	Reused bool
	// unified is the root of version 2. If it is empty, mounts has those of
	// version 1 whose names are not just their controller's.
	unified string
	mounts  map[string]string
	tree    Tree
	// daemonsAt is how far below it Slurm keeps its step daemons apart, and 0 if it does not.
	daemonsAt int
}

// Job is a job's cgroup, and what its path says.
type Job struct {
	Group
	// ID may be a SLUID.
	ID, Scheduler string
	// Node is set by a Slurm that was built to run several nodes on a host.
	Node string
	// UID is set by Slurm on version 1.
	UID string
}

// Listing is what a Scan found.
type Listing struct {
	// Jobs is sorted by path.
	Jobs []Job
	// Nodes are the names for which Slurm has made a directory, with jobs or without.
	Nodes []string
}

// searched are the controllers of version 1 under which a job may be. Which of
// them it is under depends on the scheduler's plugins.
func searched() []string { return []string{"freezer", "cpuacct", "memory", "cpuset"} }

// Scan lists the jobs. It calls enter, if that is set, just before it reads any
// directory in which a job, or the way to one, could appear. It keeps out of
// those that are delegated to users, who can give a cgroup any name.
func (t Tree) Scan(enter func(dir string)) Listing {
	s := scan{enter: enter, owner: ownerOf(t.base)}
	if s.owner == "" {
		fs := filepath.Dir(t.base)
		for _, above := range []string{filepath.Dir(filepath.Dir(fs)), filepath.Dir(fs), fs} {
			s.list(above)
		}
	}
	names := s.list(t.base)
	v1 := Group{tree: t, mounts: map[string]string{}}
	for _, name := range names {
		for controller := range strings.SplitSeq(name, ",") {
			if controller != name {
				v1.mounts[controller] = name
			}
		}
	}
	for _, controller := range searched() {
		if dir := v1.Dir(controller); slices.Contains(names, filepath.Base(dir)) {
			s.search(dir, s.list(dir), rootV1, Job{Group: v1}, 0)
		}
	}
	if hybrid := filepath.Join(t.base, "unified"); slices.Contains(names, "unified") {
		s.searchV2(Group{tree: t, unified: hybrid}, s.list(hybrid))
	}
	s.searchV2(Group{tree: t, unified: t.base}, names)

	smallsort.Stable(s.Jobs, func(a, b Job) int { return cmp.Compare(a.Path, b.Path) })
	s.Jobs = slices.CompactFunc(s.Jobs, func(a, b Job) bool { return a.Path == b.Path })
	slices.Sort(s.Nodes)
	s.Nodes = slices.Compact(s.Nodes)
	return s.Listing
}

type scan struct {
	Listing
	enter  func(string)
	lister lister
	// owner owns the hierarchies: root, but in a copy. flux is the user that runs Flux, if any does.
	owner, flux string
}

func (s *scan) searchV2(root Group, names []string) {
	// Flux's unit has its cgroup delegated, so this tells its user even if only LDAP knows the name.
	s.flux = ownerOf(filepath.Join(root.unified, "system.slice/flux.service"))
	s.search(root.unified, names, rootV2, Job{Group: root}, 0)
}

// trusts reports whether only root or a scheduler can have made what is in a directory.
func (s *scan) trusts(dir string, at level) bool {
	switch at {
	case userSlices:
		return s.flux != ""
	case userSlice:
		return filepath.Base(dir) == "user-"+s.flux+".slice"
	}
	owner := ownerOf(dir)
	return owner == "0" || owner == s.owner || at == userServices && owner == s.flux
}

func (s *scan) list(dir string) []string {
	if s.enter != nil {
		s.enter(dir)
	}
	return s.lister.names(dir)
}

func (s *scan) search(dir string, names []string, at level, above Job, depth int) {
	for _, name := range names {
		job := above
		below := descend(at, name, &job)
		if below == elsewhere || depth == maxDepth {
			continue
		}
		child := filepath.Join(dir, name)
		if below != jobItself && !s.trusts(child, below) {
			continue
		}
		if job.Node != above.Node {
			s.Nodes = append(s.Nodes, job.Node)
		}
		job.Path = path.Join(above.Path, name)
		if below == jobItself {
			if job.Scheduler == Slurm && job.Unified() {
				job.daemonsAt = 2 // step_S/slurm
			}
			s.Jobs = append(s.Jobs, job)
		} else {
			s.search(child, s.list(child), below, job, depth+1)
		}
	}
}

// Unified reports whether the group is of version 2.
func (g Group) Unified() bool { return g.unified != "" }

// Dir returns the directory that has a controller's files.
func (g Group) Dir(controller string) string {
	if g.Unified() {
		return filepath.Join(g.unified, g.Path)
	}
	return filepath.Join(g.tree.base, cmp.Or(g.mounts[controller], controller), g.Path)
}

// Dirs returns all the directories that the group may have. The first that
// exists is the best place to look for its processes.
func (g Group) Dirs() []string {
	if g.Unified() {
		return []string{g.Dir("")}
	}
	dirs := searched()
	for i, controller := range dirs {
		dirs[i] = g.Dir(controller)
	}
	return dirs
}

// Live reports whether the group is the kernel's own, and not a copy.
func (g Group) Live() bool {
	return slices.ContainsFunc(g.Dirs(), func(dir string) bool {
		var stat unix.Statfs_t
		return unix.Statfs(dir, &stat) == nil && isCgroupFS(&stat)
	})
}

// Steps returns the IDs of the steps that a job has now, sorted.
func (j Job) Steps() []string {
	if j.Scheduler != Slurm {
		return nil
	}
	var steps []string
	r := borrowReader()
	defer r.giveBack()
	for _, dir := range j.Dirs() {
		for _, name := range r.lister.names(dir) {
			if id, ok := strings.CutPrefix(name, "step_"); ok && metric.CheckJobID(id) == nil {
				steps = append(steps, id)
			}
		}
	}
	slices.Sort(steps)
	return slices.Compact(steps)
}

// Step returns the group of one of the job's steps.
func (j Job) Step(id string) Group {
	j.Path, j.daemonsAt = j.Path+"/step_"+id, max(0, j.daemonsAt-1)
	return j.Group
}

// ownerOf returns the user ID that owns a file, or "" if there is no such file.
func ownerOf(path string) string {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return ""
	}
	return strconv.FormatUint(uint64(stat.Uid), 10)
}
