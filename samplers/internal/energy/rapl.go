package energy

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

const (
	zoneEnergy = iota
	zoneLimit
	zoneRating
)

var errZoneReplaced = errors.New("now belongs to another zone")

const powercapDir = "sys/class/powercap"

func rapl() source.Definition {
	return source.Definition{
		Name: "rapl",
		Help: "Energy of processors and memory, from the RAPL zones in /sys/class/powercap.",
		Instance: "the zone: `package-0`, `package-0/dram`, `psys`; or `all`, which is packages plus DRAM, " +
			"and null unless each of them is known",
		Metrics: []metric.Metric{
			zoneEnergy: source.Counter("energy", "uj", "Energy used. It starts at the register's value and does not wrap; it falls only after a stretch that could not be measured"),
			zoneLimit:  source.Gauge("power_limit", "uw", "Long-term power limit; firmware may put it far above what the zone can draw. For `all`, the sum over packages and any DRAM that has one"),
			zoneRating: source.Gauge("rated_power", "uw", "Thermal design power. For `all`, the sum over packages and any DRAM that has one"),
		},
		// This leaves room for a failed read within the shortest cycle.
		MaxInterval: shortestCycle / 3,
		New:         openRAPL,
		Lacking:     source.Without(powercapDir),
	}
}

func openRAPL(env source.Env) (source.Sampler, error) {
	s := &raplSampler{env: env, class: env.Path(powercapDir), now: sinceBoot}
	if err := s.Rescan(); len(s.zones) == 0 {
		return nil, cmp.Or(err, source.Absent("no RAPL zones in %s", s.class))
	}
	if err := s.checkAccess(); err != nil {
		return nil, err // and no file is open
	}
	return s, nil
}

type zone struct {
	zoneDir
	meter
	// energy is nil while the zone is excluded or gone.
	energy        *source.File
	limit, rating uint64
	inTotal       bool
	// vanished is set from the loss of the file until it is read again.
	vanished bool
}

type raplSampler struct {
	env    source.Env
	class  string
	now    func() time.Duration
	denial source.Denial

	// zones keeps those that have gone: the total lacks them, and their counters
	// must fall if they return.
	zones []*zone
	// unlisted is set if the last scan may have missed a zone.
	unlisted  bool
	showTotal bool
	total     source.RunningTotal
}

// checkAccess fails if every zone is denied, as for any user but root.
func (s *raplSampler) checkAccess() (denied error) {
	for _, z := range s.zones {
		if z.energy == nil {
			continue
		}
		_, denied = z.energy.ReadLine()
		if !errors.Is(denied, unix.EACCES) {
			return nil
		}
	}
	return s.denial.Explain(denied)
}

func (s *raplSampler) Rescan() error {
	dirs, err := listZones(s.class)
	s.unlisted = err != nil
	for _, z := range s.zones {
		if z.energy != nil && !slices.Contains(dirs, z.zoneDir) {
			z.energy.Close()
			z.energy = nil
			z.MarkGap()
		}
	}
	for _, dir := range dirs {
		z := s.zoneFor(dir)
		if !s.env.Filter.Keeps(dir.instance) {
			continue
		}
		if z.energy == nil {
			z.zoneDir, z.energy = dir, source.NewFile(filepath.Join(dir.path, "energy_uj"))
		}
		z.wrapsAt = cmp.Or(dir.number("max_energy_range_uj"), z.wrapsAt)
		// Settings are read here, as each read interrupts a CPU of that package.
		z.limit, z.rating = dir.number("constraint_0_power_limit_uw"), dir.number("constraint_0_max_power_uw")
	}
	s.showTotal = s.env.Filter.Keeps(metric.AllInstances) && slices.ContainsFunc(s.zones, (*zone).isPackage)
	return s.denial.Explain(err)
}

func (s *raplSampler) zoneFor(dir zoneDir) *zone {
	if i := slices.IndexFunc(s.zones, func(z *zone) bool { return z.instance == dir.instance }); i >= 0 {
		return s.zones[i]
	}
	z := &zone{zoneDir: dir, inTotal: dir.isMemory() || dir.isPackage() && !s.repeatsADie(dir)}
	s.zones = append(s.zones, z)
	return z
}

func (s *raplSampler) repeatsADie(dir zoneDir) bool {
	socket, isDie := dir.socket()
	return isDie && slices.ContainsFunc(s.zones, func(z *zone) bool {
		other, _ := z.socket()
		return z.isPackage() && other == socket
	}) && diesShareRegister(s.env)
}

func (s *raplSampler) Sample(t *metric.Table) error {
	t.Reset(s.env.Schema)
	if s.showTotal {
		t.Add(metric.AllInstances)
	}
	var firstErr error
	var sum uint64
	now, complete := s.now(), !s.unlisted
	for _, z := range s.zones {
		known := false
		if z.energy != nil {
			err := s.sampleZone(z, t.Add(z.instance), now)
			known, firstErr = err == nil, cmp.Or(firstErr, err)
		}
		if z.inTotal {
			sum, complete = sum+z.value, complete && known
		}
	}
	if s.showTotal && complete {
		total, _ := s.total.Follow(sum, 0)
		t.Rows[0].SetUint(zoneEnergy, total)
		setIfKnown(&t.Rows[0], zoneLimit, s.sumOf(func(z *zone) uint64 { return z.limit }))
		setIfKnown(&t.Rows[0], zoneRating, s.sumOf(func(z *zone) uint64 { return z.rating }))
	}
	return s.denial.Explain(firstErr)
}

func (s *raplSampler) sampleZone(z *zone, row *metric.Row, now time.Duration) error {
	setIfKnown(row, zoneLimit, z.limit)
	setIfKnown(row, zoneRating, z.rating)
	raw, err := z.energy.ReadUint()
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENODEV) {
		z.vanished = true
		z.MarkGap()
	}
	if err != nil {
		return err
	}
	if z.vanished {
		// Directories are numbered in the order in which packages come online.
		if name, _ := zoneName(s.class, z.path); name != z.name {
			return z.energy.Fail(errZoneReplaced)
		}
		z.vanished = false
	}
	if !z.observe(raw, now) && z.inTotal {
		s.total.MarkGap()
	}
	row.SetUint(zoneEnergy, z.value)
	return nil
}

// sumOf adds up a setting over the total's zones. It is 0 if a package lacks it.
func (s *raplSampler) sumOf(setting func(*zone) uint64) (sum uint64) {
	for _, z := range s.zones {
		if !z.inTotal {
			continue
		}
		if setting(z) == 0 && z.isPackage() {
			return 0
		}
		sum += setting(z)
	}
	return sum
}

func setIfKnown(row *metric.Row, column int, setting uint64) {
	if setting != 0 {
		row.SetUint(column, setting)
	}
}

func (s *raplSampler) Close() {
	for _, z := range s.zones {
		if z.energy != nil {
			z.energy.Close()
		}
	}
}

const (
	// A zone is assumed to draw less than this, which bounds how soon its
	// register can come full circle.
	highestWatts = 1000
	// shortestCycle is safe for the smallest range in use, 65 kJ.
	shortestCycle = time.Minute
)

// meter unwraps one energy register.
type meter struct {
	source.RunningTotal
	// wrapsAt is the register's range in microjoules, or 0 if unknown.
	wrapsAt uint64
	value   uint64
	readAt  time.Duration
}

// observe takes a reading, and reports whether the energy since the last one
// is known.
func (m *meter) observe(raw uint64, now time.Duration) (continuous bool) {
	// Microjoules over watts are microseconds.
	if gap := now - m.readAt; gap > shortestCycle && uint64(gap.Microseconds()) > m.wrapsAt/highestWatts {
		m.MarkGap()
	}
	m.readAt = now
	m.value, continuous = m.Follow(raw, m.wrapsAt)
	return continuous
}

// sinceBoot goes on while the node is suspended, as Go's own clock does not.
func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // in every kernel that Go supports
	return time.Duration(now.Nano())
}
