package jobs

import (
	"slices"

	"strobe/samplers/cgroups"
)

// ownJobs leaves out the jobs of other Slurm nodes on this host.
//
// A Slurm that can run several nodes on a host, as Debian's can, puts the node's
// name in each path even if there is just one, and that need not be our name.
// So a name that is not ours counts as ours if it is the only one on the host.
func (f *Finder) ownJobs(listing cgroups.Listing) []cgroups.Job {
	if !slices.Equal(listing.Nodes, f.nodes) {
		f.nodes, f.node = listing.Nodes, f.chooseNode(listing.Nodes)
	}
	return slices.DeleteFunc(listing.Jobs, func(job cgroups.Job) bool { return job.Node != "" && job.Node != f.node })
}

func (f *Finder) chooseNode(inPaths []string) string {
	if f.SlurmNode != "" || len(inPaths) == 0 {
		return f.SlurmNode
	}
	if slices.Contains(inPaths, f.Tracker.Node) {
		return f.Tracker.Node
	}
	// A node has no directory until its first job.
	names := slices.Concat(inPaths, f.Tree.SlurmNodes())
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) == 1 {
		return names[0]
	}
	for _, name := range []string{f.Tracker.Node, f.Host} {
		if slices.Contains(names, name) {
			return name
		}
	}
	f.Tracker.Log.Warn("Slurm has several nodes on this host, and none has this daemon's name; set [jobs] slurm_node to find its jobs", "nodes", names)
	return ""
}
