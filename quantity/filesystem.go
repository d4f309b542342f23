package quantity

import "strobe/metric"

// Direction is reading or writing.
type Direction int

// The directions.
const (
	Read Direction = iota
	Write
)

func (d Direction) String() string { return [...]string{"read", "write"}[d] }

// Directions returns both.
func Directions() [2]Direction { return [...]Direction{Read, Write} }

// FileSystem is a kind of file system, as its clients or its servers count.
// A client's set has an instance for each file system that is mounted.
type FileSystem struct {
	name, title, set string
	scope            Scope
	// metadata names the columns that count operations on names and attributes.
	metadata []string
	// callPrefix begins the names of the bytes that Calls moved, if those are not the applications' bytes.
	callPrefix string
	// Automounted means that a node may have many instances that its jobs have nothing to do with.
	Automounted bool
}

// SharedKinds is the number of kinds of file system that nodes share.
const SharedKinds = 4

// Shared returns those kinds, as their clients count. Scores, findings and views go by this list.
func Shared() [SharedKinds]FileSystem { return [...]FileSystem{Lustre(), gpfs(), beegfs(), NFS()} }

// posixMetadata is what Lustre's clients and servers both count. Its order is in the keys of roll-ups.
func posixMetadata() []string {
	return []string{"open_ops", "close_ops", "getattr_ops", "setattr_ops", "unlink_ops", "mkdir_ops", "rmdir_ops", "rename_ops"}
}

// Lustre is what its clients count.
func Lustre() FileSystem {
	return FileSystem{name: "lustre", title: "Lustre", set: "lustre_client", metadata: posixMetadata()}
}

// LustreServers is what Lustre's servers count for each job.
func LustreServers() FileSystem {
	return FileSystem{name: "lustre_servers", title: "Lustre servers'", set: metric.LustreJobsSet, scope: OfServer, metadata: posixMetadata()}
}

func gpfs() FileSystem {
	return FileSystem{name: "gpfs", title: "GPFS", set: "gpfs", metadata: []string{"open_ops", "close_ops"}}
}

func beegfs() FileSystem {
	return FileSystem{name: "beegfs", title: "BeeGFS", set: "beegfs", metadata: append(posixMetadata(), "lookup_ops")}
}

// NFS is what its clients count. Its bytes are the applications', but its calls are requests to the server.
func NFS() FileSystem {
	return FileSystem{name: "nfs", title: "NFS", set: "nfs", callPrefix: "server_", Automounted: true, metadata: []string{
		"open_ops", "close_ops", "getattr_ops", "setattr_ops", "lookup_ops", "access_ops", "create_ops", "remove_ops", "rename_ops",
	}}
}

// BlockDevices is what a node's disks count.
func BlockDevices() FileSystem { return FileSystem{name: "disk", title: "Disk", set: "diskstats"} }

// Name is one such as "lustre". The names of the kind's quantities begin with it.
func (f FileSystem) Name() string { return f.name }

// Set is the one that counts it.
func (f FileSystem) Set() string { return f.set }

// Title is the kind's name in a sentence.
func (f FileSystem) Title() string { return f.title }

func (f FileSystem) source(s Source) Source {
	s.Set, s.Scope, s.transient, s.stored = f.set, f.scope, true, sumOfNode
	if f.scope == OfNode {
		s.stored |= sumOfEachInstance
	}
	return s
}

// Bytes is the traffic both ways.
func (f FileSystem) Bytes() Quantity {
	return traffic(f.name, f.title+" reads and writes", f.source(rate("", 1, "read_bytes", "write_bytes")))
}

// BytesOf is the traffic one way.
func (f FileSystem) BytesOf(d Direction) Quantity {
	return traffic(f.name+"_"+d.String(), f.title+" "+d.String()+"s", f.source(rate("", 1, d.String()+"_bytes")))
}

// Calls is the reads, or the writes, a second.
func (f FileSystem) Calls(d Direction) Quantity {
	return Quantity{Sources: []Source{f.source(rate("", 1, d.String()+"_ops"))}}
}

// BytesOfCalls is what Calls moved, if that differs from BytesOf.
func (f FileSystem) BytesOfCalls(d Direction) (q Quantity, differs bool) {
	return Quantity{Sources: []Source{f.source(rate("", 1, f.callPrefix+d.String()+"_bytes"))}}, f.callPrefix != ""
}

// Metadata is the operations on names and attributes, a second.
func (f FileSystem) Metadata() Quantity {
	calls := rate("", 1).plusAny(f.metadata...)
	return Quantity{Name: f.name + "_metadata", Title: f.title + " metadata calls", Unit: "ops_per_second", Sources: []Source{f.source(calls)}}
}

// fileSystemQuantities returns those of the catalogue.
func fileSystemQuantities() (all []Quantity) {
	for _, f := range Shared() {
		all = append(all, f.Bytes(), f.BytesOf(Read), f.BytesOf(Write), f.Metadata())
	}
	return append(all, LustreServers().Bytes(), LustreServers().Metadata())
}

// Disks is the bytes a second that a job read from and wrote to block devices.
func Disks() Quantity {
	return traffic("disks", "Local disks", ofJob(rate("", 1, "read_bytes", "write_bytes")))
}

// InLustre is the number of a node's threads that are in a read or a write of Lustre.
func InLustre() Quantity {
	s := rate(Lustre().set, micro).plusAny("read_time_us", "write_time_us")
	s.transient = true
	return symptom(s)
}
