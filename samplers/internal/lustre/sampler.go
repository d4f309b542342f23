package lustre

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"math/bits"
	"slices"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// statsBufferBytes holds a whole stats file.
const statsBufferBytes = 8 << 10

// statsSet describes a set that is read from one stats file per device.
type statsSet struct {
	deviceType, statsFile string
	// what names the thing that a row stands for, in messages.
	what string
	// instanceOf returns the row that a device belongs to, or "" for none.
	instanceOf func(device string) string
	layout     layout
	gauges     []fileGauge
}

// define completes def with the set's columns and its New.
func (set *statsSet) define(def source.Definition) source.Definition {
	def.Metrics = slices.Clone(set.layout.metrics)
	for _, l := range set.gauges {
		def.Metrics = append(def.Metrics, l.Metric)
	}
	def.Lacking = withoutLustre
	def.New = func(env source.Env) (source.Sampler, error) {
		s := &statsSampler{statsSet: set, tree: tree{env}, parser: newStatsParser(&set.layout)}
		if err := s.firstScan(); err != nil {
			return nil, err
		}
		s.buf = make([]byte, statsBufferBytes)
		return s, nil
	}
	return def
}

type statsSampler struct {
	*statsSet
	tree      tree
	parser    *statsParser
	buf       []byte
	instances []*instance
	// listed holds the devices, if this reading has had to list them.
	listed []string
	// unmatched warns of include patterns that select nothing.
	unmatched error
}

// firstScan returns nil if it finds something to read or to warn of.
func (s *statsSampler) firstScan() error {
	_ = s.Rescan() // it leaves its problems to Sample
	var blocked error
	for _, in := range s.instances {
		for _, d := range in.devices {
			err := d.hidden
			if d.stats != nil {
				err = d.stats.checkAccess()
			}
			if err == nil || slices.ContainsFunc(in.gaugeFiles, func(f *file) bool { return f != nil }) {
				return nil
			}
			blocked = cmp.Or(blocked, err)
		}
	}
	if blocked == nil && s.unmatched == nil {
		return source.Absent("no %s in %s, or its twins in procfs and debugfs", s.what, s.tree.Path(sysRoot, s.deviceType))
	}
	return blocked
}

func (s *statsSampler) Rescan() error {
	devicesOf := map[string][]string{}
	for _, device := range s.tree.devices(s.deviceType) {
		if name := s.instanceOf(device); name != "" {
			devicesOf[name] = append(devicesOf[name], device)
		}
	}
	known := make(map[string]*instance, len(s.instances))
	for _, in := range s.instances {
		known[in.name] = in
	}
	names := slices.Sorted(maps.Keys(devicesOf))
	s.instances, s.unmatched = nil, s.tree.Filter.CheckIncludes(s.what, names)
	for _, name := range names {
		if !s.tree.Filter.Keeps(name) {
			continue
		}
		in := known[name]
		if in == nil {
			in = &instance{name: name, totals: make([]uint64, len(s.layout.metrics)), gaugeFiles: make([]*file, len(s.gauges))}
		}
		in.devices = s.findDevices(devicesOf[name], in.devices)
		if len(in.devices) == 0 {
			continue
		}
		for i, l := range s.gauges {
			if in.gaugeFiles[i].needsFinding() {
				in.gaugeFiles[i] = l.find(s.tree, s.deviceType, name)
			}
		}
		s.instances = append(s.instances, in)
	}
	return nil
}

func (s *statsSampler) findDevices(names []string, known []*device) []*device {
	var found []*device
	for _, name := range names {
		var d *device
		if i := slices.IndexFunc(known, func(d *device) bool { return d.name == name }); i >= 0 {
			d = known[i]
		} else {
			d = newDevice(name, len(s.layout.metrics))
		}
		if d.stats.needsFinding() {
			d.gone, d.hidden = false, nil
			d.stats = s.tree.find(s.deviceType, name, s.statsFile)
			if d.stats == nil {
				d.hidden = s.tree.hidden(s.deviceType, name, s.statsFile)
			}
		}
		if d.stats != nil || d.hidden != nil {
			found = append(found, d)
		}
	}
	return found
}

func (s *statsSampler) Sample(t *metric.Table) error {
	t.Reset(s.tree.Schema)
	s.listed = nil
	var failure error
	for _, in := range s.instances {
		failure = cmp.Or(failure, s.readDevices(in))
		row := t.Add(in.name)
		for column := range in.totals {
			if s.layout.isTime(column) && !s.parser.hasTimes {
				continue
			}
			if total, ok := in.advance(column); ok {
				row.SetUint(column, total)
			}
		}
		for i, f := range in.gaugeFiles {
			if f != nil {
				failure = cmp.Or(failure, s.gauges[i].read(f, row, len(in.totals)+i))
			}
		}
	}
	return cmp.Or(failure, s.unmatched)
}

// readDevices reads an instance's stats files. That a mount has gone is a
// failure only if it leaves none.
func (s *statsSampler) readDevices(in *instance) error {
	var failure, vanished error
	anyLeft := false
	for _, d := range in.devices {
		err := s.parser.read(d, s.buf)
		d.gone = errors.Is(err, fs.ErrNotExist)
		if d.gone {
			vanished = err
		} else {
			anyLeft, failure = true, cmp.Or(failure, err)
		}
	}
	switch {
	case anyLeft:
		in.misses = 0
		return failure
	case s.findRemount(in):
		return s.readDevices(in)
	}
	return vanished
}

// findRemount looks for new devices of an instance that has lost all its own,
// so that a remount need not wait for the next rescan. As that allocates, it
// looks after 1, 2, 4, … readings.
func (s *statsSampler) findRemount(in *instance) (found bool) {
	in.misses++
	if bits.OnesCount(in.misses) != 1 {
		return false
	}
	if s.listed == nil {
		s.listed = s.tree.devices(s.deviceType)
	}
	names := slices.DeleteFunc(slices.Clone(s.listed), func(name string) bool {
		return s.instanceOf(name) != in.name || slices.ContainsFunc(in.devices, func(d *device) bool { return d.name == name })
	})
	devices := s.findDevices(names, nil)
	in.devices = append(in.devices, devices...)
	return len(devices) > 0
}

func (s *statsSampler) Close() {}
