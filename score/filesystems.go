package score

import (
	"context"
	"maps"
	"slices"

	"strobe/metric"
	"strobe/score/internal/measure"
)

// direction is reading or writing.
type direction int

const (
	reading direction = iota
	writing
)

func (d direction) String() string { return [...]string{"read", "write"}[d] }

func directions() [2]direction { return [...]direction{reading, writing} }

// origin says where a file system's figures come from.
type origin int

const (
	lustreClients origin = iota
	// lustreServers know no nodes, so their uses are of the whole job and name none.
	lustreServers
	nfsClients
	// localDisks have all their bytes under writing.
	localDisks
)

// fileSystem is the job's use of one.
type fileSystem struct {
	name       string
	origin     origin
	bytes, ops [2][]*use
	metadata   []*use
	// trace has the bytes a second that were read and written.
	trace *measure.Trace
}

func (f *fileSystem) isLustre() bool { return f.origin == lustreClients || f.origin == lustreServers }

// resource returns the name of the resource that scores a direction, if there is one.
func (f *fileSystem) resource(d direction) string {
	if f.origin != lustreClients {
		return ""
	}
	return "lustre_" + d.String()
}

// covers reports whether a file system's figures speak for the whole job.
func (s *scorer) covers(f *fileSystem, uses []*use) bool {
	return len(uses) > 0 && (f.origin == lustreServers || s.mostNodes(len(uses)))
}

func totalOf(uses []*use) float64 {
	return sum(valuesOf(uses, func(u *use) float64 { return u.total }))
}

func bytesMoved(set string, d direction) measure.Probe {
	probe := counterOf(set, 1, d.String()+"_bytes")
	probe.Combine, probe.Traced = measure.Apart, true
	return probe
}

func lustreCalls(d direction) measure.Probe {
	probe := counterOf("lustre_client", 1, d.String()+"_ops")
	probe.Combine = measure.Apart
	return probe
}

// metadataColumns are the operations on names and attributes that clients and servers both count.
func metadataColumns() []string {
	return []string{"open_ops", "close_ops", "getattr_ops", "setattr_ops", "unlink_ops", "mkdir_ops", "rmdir_ops", "rename_ops"}
}

func lustreMetadata() measure.Probe {
	return measure.Probe{Set: "lustre_client", Kind: metric.Counter, Terms: anyOf(metadataColumns()...), Combine: measure.Apart}
}

func (s *scorer) diskBytes() []measure.Probe {
	probes := s.ownProbes(metric.Counter, 1, "read_bytes", "write_bytes")
	for i := range probes {
		probes[i].Traced = true
	}
	return probes
}

// findFileSystems gathers the job's I/O from all who measure it.
func (s *scorer) findFileSystems(ctx context.Context) error {
	if err := s.readAhead(ctx, bytesMoved("nfs", reading), bytesMoved("nfs", writing)); err != nil {
		return err
	}
	for _, add := range []func(context.Context) error{s.addLustreClients, s.addLustreServers, s.addNFS, s.addDisks} {
		if err := add(ctx); err != nil {
			return err
		}
	}
	return nil
}

// readClients returns the file systems of a set, with their bytes.
func (s *scorer) readClients(ctx context.Context, set string, from origin) ([]*fileSystem, error) {
	found := map[string]*fileSystem{}
	for _, d := range directions() {
		tracks, err := s.readApart(ctx, bytesMoved(set, d))
		if err != nil {
			return nil, err
		}
		for name, nodes := range tracks {
			if found[name] == nil {
				found[name] = &fileSystem{name: name, origin: from, trace: measure.NewTrace(s.job)}
			}
			found[name].bytes[d] = s.uses(nodes, nil)
			mergeTraces(found[name].trace, nodes)
		}
	}
	var list []*fileSystem
	for _, name := range slices.Sorted(maps.Keys(found)) {
		list = append(list, found[name])
	}
	return list, nil
}

func (s *scorer) addLustreClients(ctx context.Context) error {
	list, err := s.readClients(ctx, "lustre_client", lustreClients)
	if err != nil || len(list) == 0 {
		return err
	}
	var tracks [3]map[string][]*track
	for i, probe := range []measure.Probe{lustreCalls(reading), lustreCalls(writing), lustreMetadata()} {
		if tracks[i], err = s.readApart(ctx, probe); err != nil {
			return err
		}
	}
	for _, f := range list {
		f.ops[reading], f.ops[writing], f.metadata = s.uses(tracks[0][f.name], nil), s.uses(tracks[1][f.name], nil), s.uses(tracks[2][f.name], nil)
	}
	s.fileSystems = append(s.fileSystems, list...)
	return nil
}

func (s *scorer) addNFS(ctx context.Context) error {
	list, err := s.readClients(ctx, "nfs", nfsClients)
	s.fileSystems = append(s.fileSystems, list...)
	return err
}

func (s *scorer) addDisks(ctx context.Context) error {
	tracks, err := s.readFirst(ctx, s.nodes, s.diskBytes()...)
	if len(tracks) > 0 {
		f := &fileSystem{name: "local disks", origin: localDisks, trace: measure.NewTrace(s.job)}
		f.bytes[writing] = s.uses(tracks, nil)
		mergeTraces(f.trace, tracks)
		s.fileSystems = append(s.fileSystems, f)
	}
	return err
}

// mergeTraces adds each trace that the tracks share, once.
func mergeTraces(into *measure.Trace, tracks []*track) {
	seen := map[*measure.Trace]bool{nil: true}
	for _, t := range tracks {
		if !seen[t.Trace] {
			seen[t.Trace] = true
			into.Merge(t.Trace)
		}
	}
}
