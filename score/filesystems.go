package score

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"strobe/quantity"
	"strobe/score/internal/measure"
)

func bytesMoved(kind quantity.FileSystem, d quantity.Direction) measure.Probe {
	return measure.Probe{Source: kind.BytesOf(d).Sources[0], Apart: true, Traced: true}
}

func calls(kind quantity.FileSystem, d quantity.Direction) measure.Probe {
	return measure.Apart(kind.Calls(d).Sources[0])
}

func metadata(kind quantity.FileSystem) measure.Probe {
	return measure.Apart(kind.Metadata().Sources[0])
}

// readClients returns the file systems of a kind, with their bytes.
func (s *scorer) readClients(ctx context.Context, kind quantity.FileSystem, from measure.Origin) ([]*measure.FileSystem, error) {
	found := map[string]*measure.FileSystem{}
	for _, d := range quantity.Directions() {
		tracks, err := s.ReadByInstance(ctx, bytesMoved(kind, d))
		if err != nil {
			return nil, err
		}
		for name, nodes := range tracks {
			if found[name] == nil {
				found[name] = &measure.FileSystem{Name: name, Origin: from, Trace: s.NewTimeline(measure.TraceSlices)}
			}
			found[name].Bytes[d] = s.Uses(nodes, nil)
			found[name].Trace.MergeTraces(nodes)
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *measure.FileSystem) int { return cmp.Compare(a.Name, b.Name) }), nil
}

func (s *scorer) addLustreClients(ctx context.Context) error {
	lustre := quantity.Lustre()
	list, err := s.readClients(ctx, lustre, measure.LustreClients)
	if err != nil || len(list) == 0 {
		return err
	}
	var tracks [3]map[string][]*measure.Track
	for i, probe := range []measure.Probe{calls(lustre, quantity.Read), calls(lustre, quantity.Write), metadata(lustre)} {
		tracks[i], err = s.ReadByInstance(ctx, probe)
		if err != nil {
			return err
		}
	}
	for _, f := range list {
		f.Calls[quantity.Read], f.Calls[quantity.Write], f.Metadata = s.Uses(tracks[0][f.Name], nil), s.Uses(tracks[1][f.Name], nil), s.Uses(tracks[2][f.Name], nil)
	}
	s.FileSystems = append(s.FileSystems, list...)
	return nil
}

func (s *scorer) addNFS(ctx context.Context) error {
	nfs := quantity.NFS()
	if err := s.ReadAhead(ctx, bytesMoved(nfs, quantity.Read), bytesMoved(nfs, quantity.Write)); err != nil {
		return err
	}
	list, err := s.readClients(ctx, nfs, measure.NFSClients)
	s.FileSystems = append(s.FileSystems, list...)
	return err
}

func (s *scorer) addDisks(ctx context.Context) error {
	tracks, err := s.ReadFirst(ctx, s.Nodes, measure.Traced(s.Probes(quantity.Disks())...)...)
	if len(tracks) > 0 {
		f := &measure.FileSystem{Name: "local disks", Origin: measure.LocalDisks, Trace: s.NewTimeline(measure.TraceSlices)}
		f.Bytes[quantity.Write] = s.Uses(tracks, nil)
		f.Trace.MergeTraces(tracks)
		s.FileSystems = append(s.FileSystems, f)
	}
	return err
}
