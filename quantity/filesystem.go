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
}

// Lustre is what its clients count.
func Lustre() FileSystem { return FileSystem{"lustre", "Lustre", "lustre_client", OfNode} }

// LustreServers is what Lustre's servers count for each job.
func LustreServers() FileSystem {
	return FileSystem{"lustre_servers", "Lustre servers'", metric.LustreJobsSet, OfServer}
}

// NFS is what its clients count.
func NFS() FileSystem { return FileSystem{"nfs", "NFS", "nfs", OfNode} }

// BlockDevices is what a node's disks count.
func BlockDevices() FileSystem { return FileSystem{"disk", "Disk", "diskstats", OfNode} }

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

// Metadata is the operations on names and attributes, a second, of the kinds that clients and servers both count.
func (f FileSystem) Metadata() Quantity {
	calls := rate("", 1).plusAny("open_ops", "close_ops", "getattr_ops", "setattr_ops", "unlink_ops", "mkdir_ops", "rmdir_ops", "rename_ops")
	return Quantity{Name: f.name + "_metadata", Title: f.title + " metadata calls", Unit: "ops_per_second", Sources: []Source{f.source(calls)}}
}

// Disks is the bytes a second that a job read from and wrote to block devices.
func Disks() Quantity {
	return traffic("disks", "Local disks", ofJob(rate("", 1, "read_bytes", "write_bytes")))
}
