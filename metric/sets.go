package metric

import "strings"

// The built-in sets that readers treat specially. The packages beneath this one
// declare the sets whose columns are fixed.
const (
	// HostSet describes a node's hardware. It has a row only when that changes.
	HostSet = "host"
	// LocationSet is a site's own set, whose text columns say where a node is: its rack, its switch.
	LocationSet = "location"
	// LustreJobsSet has what Lustre's servers count for each job. Its node is the server.
	LustreJobsSet = "lustre_jobs"
	// GapSet has a row for each Gap.
	GapSet = "gaps"
)

const (
	// AllNodes is the node of a row that was reduced by job or by cluster.
	AllNodes = "all"
	// AllInstances is the instance that holds the total of a set's other instances.
	AllInstances = "all"
)

// SplitLustreJob takes apart an instance of LustreJobsSet, such as "scratch-OST000a/4211".
func SplitLustreJob(instance string) (fileSystem, target, job string) {
	target, job, _ = strings.Cut(instance, "/")
	if i := strings.LastIndexByte(target, '-'); i >= 0 {
		return target[:i], target, job
	}
	return target, target, job
}
