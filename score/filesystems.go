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

func inLustre() measure.Probe { return measure.Apart(quantity.InLustre().Sources[0]) }

// bytesOfCalls is bytesMoved, unless the kind counts its calls at another layer.
func bytesOfCalls(kind quantity.FileSystem, d quantity.Direction) measure.Probe {
	if q, differs := kind.BytesOfCalls(d); differs {
		return measure.Apart(q.Sources[0])
	}
	return bytesMoved(kind, d)
}

// readAheadClients reads in one scan all that scores and findings want of a kind of file system.
func (s *scorer) readAheadClients(ctx context.Context, kind quantity.FileSystem) error {
	var probes []measure.Probe
	for _, d := range quantity.Directions() {
		probes = append(probes, bytesMoved(kind, d), calls(kind, d))
		if _, differs := kind.BytesOfCalls(d); differs {
			probes = append(probes, bytesOfCalls(kind, d))
		}
	}
	if kind.Name() == quantity.Lustre().Name() {
		probes = append(probes, inLustre())
	}
	return s.ReadAhead(ctx, append(probes, metadata(kind))...)
}

func (s *scorer) addClients(ctx context.Context) error {
	for _, kind := range quantity.Shared() {
		list, err := s.readClients(ctx, kind)
		if err != nil {
			return err
		}
		if err := s.addCalls(ctx, kind, list); err != nil {
			return err
		}
		if err := s.addTimeInCalls(ctx, list); err != nil {
			return err
		}
		s.FileSystems = append(s.FileSystems, list...)
	}
	return nil
}

// addTimeInCalls takes file systems of one kind.
func (s *scorer) addTimeInCalls(ctx context.Context, list []*measure.FileSystem) error {
	if len(list) == 0 || !list[0].IsLustre() {
		return nil
	}
	tracks, err := s.ReadByInstance(ctx, inLustre())
	for _, f := range list {
		f.InCalls = s.Uses(tracks[f.Name], nil)
	}
	return err
}

// readClients returns the file systems of a kind, with their bytes.
func (s *scorer) readClients(ctx context.Context, kind quantity.FileSystem) ([]*measure.FileSystem, error) {
	if !s.HasSet(kind.Set()) {
		return nil, nil
	}
	found := map[string]*measure.FileSystem{}
	for _, d := range quantity.Directions() {
		tracks, err := s.ReadByInstance(ctx, bytesMoved(kind, d))
		if err != nil {
			return nil, err
		}
		for name, nodes := range tracks {
			if found[name] == nil {
				found[name] = &measure.FileSystem{Name: name, Origin: measure.Clients, Kind: kind, Trace: s.NewTimeline(measure.TraceSlices)}
			}
			found[name].Bytes[d] = s.Uses(nodes, nil)
			found[name].Trace.MergeTraces(nodes)
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *measure.FileSystem) int { return cmp.Compare(a.Name, b.Name) }), nil
}

func (s *scorer) addCalls(ctx context.Context, kind quantity.FileSystem, list []*measure.FileSystem) (err error) {
	if len(list) == 0 {
		return nil
	}
	const read, write = quantity.Read, quantity.Write
	probes := [...]measure.Probe{calls(kind, read), calls(kind, write), bytesOfCalls(kind, read), bytesOfCalls(kind, write), metadata(kind)}
	var tracks [len(probes)]map[string][]*measure.Track
	for i, probe := range probes {
		tracks[i], err = s.ReadByInstance(ctx, probe)
		if err != nil {
			return err
		}
	}
	for _, f := range list {
		for i, uses := range [...]*[]*measure.Use{&f.Calls[read], &f.Calls[write], &f.BytesOfCalls[read], &f.BytesOfCalls[write], &f.Metadata} {
			*uses = s.Uses(tracks[i][f.Name], nil)
		}
		for d := range f.BytesOfCalls {
			if f.BytesOfCalls[d] == nil { // as in an import that has only the applications' bytes
				f.BytesOfCalls[d] = f.Bytes[d]
			}
		}
	}
	return nil
}

func (s *scorer) addDisks(ctx context.Context) error {
	tracks, err := s.ReadFirst(ctx, s.Nodes, measure.Traced(s.Probes(quantity.Disks())...)...)
	if len(tracks) > 0 {
		f := &measure.FileSystem{Name: "local disks", Origin: measure.LocalDisks, Trace: s.TraceOf(tracks)}
		f.Bytes[quantity.Write] = s.Uses(tracks, nil)
		s.FileSystems = append(s.FileSystems, f)
	}
	return err
}
