package measure

import "strobe/quantity"

// Results is what has been measured for a job's scores. Findings read it, and do not change it.
type Results struct {
	*Job
	Resources   []*Resource
	FileSystems []*FileSystem
	Ranks       []Rank
}

// Resource is what a score was worked out from.
type Resource struct {
	Name, Instance, Unit string
	Tracks               []*Track
	Uses                 []*Use
	// Resolution is in seconds.
	Resolution float64
}

// Resource returns one with no instance, which is empty if it was not measured.
func (r *Results) Resource(name string) *Resource {
	for _, m := range r.Resources {
		if m.Name == name && m.Instance == "" {
			return m
		}
	}
	return &Resource{Name: name}
}

// Origin says where a file system's figures come from.
type Origin int

// The origins.
const (
	LustreClients Origin = iota
	// LustreServers know no nodes, so their uses are of the whole job and name none.
	LustreServers
	NFSClients
	// LocalDisks have all their bytes under quantity.Write.
	LocalDisks
)

// FileSystem is the job's use of one.
type FileSystem struct {
	Name   string
	Origin Origin
	// Bytes and Calls go by quantity.Direction.
	Bytes, Calls [2][]*Use
	Metadata     []*Use
	// Trace has the bytes a second that were read and written.
	Trace *Trace
}

// IsLustre reports whether it is counted by Lustre's clients or servers.
func (f *FileSystem) IsLustre() bool { return f.Origin == LustreClients || f.Origin == LustreServers }

// Resource returns the name of the one that scores a direction, if there is one.
func (f *FileSystem) Resource(d quantity.Direction) string {
	if f.Origin != LustreClients {
		return ""
	}
	return quantity.Lustre().BytesOf(d).Name
}

// Rank is an MPI process.
type Rank struct {
	Number int
	Node   string
	// InMPI is the seconds in all operations, and Seconds those for which it was seen.
	InMPI, Seconds float64
}

// Share returns that of its time which it spent in MPI.
func (r Rank) Share() float64 { return min(1, r.InMPI/r.Seconds) }
