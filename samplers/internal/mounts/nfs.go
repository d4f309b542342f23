package mounts

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"time"

	"strobe/metric"
	"strobe/samplers/internal/mountinfo"
	"strobe/samplers/internal/source"
)

func nfs() source.Definition {
	layout := newNFSLayout()
	return source.Definition{
		Name:        "nfs",
		Help:        "Traffic and requests of each NFS mount, from mountstats. No request goes to the server.",
		Instance:    "the mount point: `/home`. Mounts of one server file system share their counters, and only one of them has a row",
		Metrics:     layout.metrics,
		MinInterval: time.Second,
		New:         func(env source.Env) (source.Sampler, error) { return openNFS(env, layout) },
		Lacking:     source.WithoutModule("nfs"),
	}
}

type nfsSampler struct {
	env                    source.Env
	mountstats, mountTable *source.File
	buf                    []byte
	parser                 mountstatsParser

	// mounts is keyed by the mount point as it is printed.
	mounts map[string]*nfsMount
	// aliases are mount points whose counters are reported under another.
	aliases   map[string]bool
	unmatched error

	// generation numbers the calls of Sample, and table is being filled.
	generation uint64
	table      *metric.Table
}

type nfsMount struct {
	point    string
	wanted   bool
	lastSeen uint64
	row      int
}

func openNFS(env source.Env, layout *nfsLayout) (source.Sampler, error) {
	mountstats, err := openMountstats(env)
	if err != nil {
		return nil, err
	}
	s := &nfsSampler{
		env: env, mounts: map[string]*nfsMount{},
		mountstats: mountstats, buf: make([]byte, mountinfo.LineBytes),
		mountTable: source.NewFile(filepath.Join(filepath.Dir(mountstats.Path()), "mountinfo")),
	}
	s.parser = mountstatsParser{layout: layout, rowFor: s.rowFor}
	if err := s.Sample(&metric.Table{}); err == nil && len(s.mounts) == 0 {
		s.Close()
		return nil, source.Absent("no NFS mount in %s", mountstats.Path())
	}
	return s, s.Rescan()
}

// openMountstats prefers the mounts of process 1. Ours may lack some: systemd's
// ProtectHome hides /home, and a container has mounts of its own.
func openMountstats(env source.Env) (*source.File, error) {
	file, err := source.OpenFile(env.Path("proc/1/mountstats"))
	inContainer := filepath.Clean(env.Root) != "/" && env.IsLive()
	if err == nil || inContainer && errors.Is(err, fs.ErrPermission) {
		return file, err
	}
	return source.OpenFile(env.Path("proc/self/mountstats"))
}

// Rescan tells which mounts share a superblock, and so their counters.
// Without mountinfo, each mount has a row.
func (s *nfsSampler) Rescan() error {
	mounts, _ := mountinfo.Read(s.mountTable)
	mounts = uncovered(mounts, func(m *mountinfo.Mount) bool { return isNFS(m.Type) && s.env.Filter.Keeps(m.Point) })
	s.aliases = map[string]bool{}
	for _, m := range mounts {
		s.aliases[m.Point] = true
	}
	for _, m := range onePerFileSystem(mounts) {
		delete(s.aliases, m.Point)
	}
	return nil
}

func (s *nfsSampler) Sample(t *metric.Table) error {
	t.Reset(s.env.Schema)
	s.table = t
	s.generation++
	before := len(s.mounts)
	s.parser.begin()
	// An overlong line is a user's FUSE mount, and must not cost us the others.
	err := s.mountstats.Stream(s.buf, s.parser.consume)
	if err != nil && !errors.Is(err, source.ErrLongLine) {
		t.Reset(s.env.Schema) // the last row may be a partial sum
		return err
	}
	if err == nil && s.parser.sums.malformed {
		err = s.mountstats.Fail(source.ErrMalformed)
	}
	withNew := len(s.mounts)
	maps.DeleteFunc(s.mounts, func(_ string, m *nfsMount) bool { return m.lastSeen != s.generation })
	if s.generation == 1 || withNew != before || withNew != len(s.mounts) {
		s.checkIncludes()
	}
	return cmp.Or(err, s.unmatched)
}

func (s *nfsSampler) checkIncludes() {
	var points []string
	for _, m := range s.mounts {
		points = append(points, m.point)
	}
	s.unmatched = s.env.Filter.CheckIncludes("NFS mount point", points)
}

func (s *nfsSampler) rowFor(printed []byte) *metric.Row {
	m := s.mounts[string(printed)]
	if m == nil {
		point := mountinfo.Unescape(string(printed))
		m = &nfsMount{point: point, wanted: s.env.Filter.Keeps(point)}
		s.mounts[string(printed)] = m
	}
	stacked := m.lastSeen == s.generation
	m.lastSeen = s.generation
	switch {
	case !m.wanted || s.aliases[m.point]:
		return nil
	case stacked:
		// The later mount is the one that applications reach.
		return &s.table.Rows[m.row]
	}
	m.row = len(s.table.Rows)
	return s.table.Add(m.point)
}

func (s *nfsSampler) Close() {
	s.mountstats.Close()
	s.mountTable.Close()
}
