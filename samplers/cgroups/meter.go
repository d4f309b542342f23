package cgroups

import (
	"errors"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/samplers/internal/procs"
)

// Usage has a value for each column of jobset.Jobs.
type Usage struct {
	Values [jobset.Columns]uint64
	Known  [jobset.Columns]bool
	memory memoryFacts
}

// Fill sets a row of jobset.Jobs or of jobset.Steps.
func (u *Usage) Fill(row *metric.Row) {
	if row.Len() == len(jobset.StepColumns) {
		for i, column := range jobset.StepColumns {
			row.Bits[i], row.Known[i] = u.Values[column], u.Known[column]
		}
		return
	}
	copy(row.Bits, u.Values[:])
	copy(row.Known, u.Known[:])
}

// set sets a column if ok is true.
func (u *Usage) set(column int, value uint64, ok bool) {
	if ok {
		u.Values[column], u.Known[column] = value, true
	}
}

// IsCounter reports whether a column of Usage is a running total.
func IsCounter(column int) bool { return jobset.Jobs.Metrics[column].Kind == metric.Counter }

// Meter reads the use of one group. Its counters run on if the group is removed
// and made again, as Slurm does between steps, and so do its high-water marks.
// A reading allocates nothing.
type Meter struct {
	files    []meterFile
	members  memberLister
	kills    *oomKillCounter
	daemons  *stepDaemonCPU
	surveyor *surveyor
	peak     highWater
	// earlier has the totals of files that have gone.
	earlier Usage
	// settledAt is when the group will have all its controllers, and 0 while none of the kernel's files is open.
	// lookedAt is when the files that it has never had were last looked for.
	settledAt, lookedAt time.Time
	// inheritedKills are those of an earlier run. With reused, they are yet to be read.
	inheritedKills uint64
	reused         bool
}

type meterFile struct {
	*format
	path []byte
	fd   int
	// inode tells a cgroup from the next at its path. It is 0 in a copy.
	inode uint64
	last  [maxCounters]uint64
}

// NewMeter returns a Meter of all the columns of jobset.Jobs.
func (j Job) NewMeter() *Meter {
	m := j.newMeter(func(*format) bool { return true })
	for _, dir := range j.Dirs() {
		m.members.paths = append(m.members.paths, terminated(dir))
	}
	if j.daemonsAt > 0 {
		m.daemons = &stepDaemonCPU{dir: terminated(j.Dir(""))}
	}
	m.surveyor = newSurveyor(j)
	return m
}

// NewStepMeter returns a Meter of the columns of jobset.Steps.
func (g Group) NewStepMeter() *Meter {
	if g.daemonsAt > 0 { // its tasks have a cgroup beside its daemon's
		g.Path, g.daemonsAt = g.Path+"/user", 0
	}
	return g.newMeter(func(f *format) bool { return f.basic })
}

func (g Group) newMeter(wanted func(*format) bool) *Meter {
	formats := formatsV1
	if g.Unified() {
		formats = formatsV2
	}
	m := &Meter{members: memberLister{daemonsAt: g.daemonsAt}, reused: g.Reused, peak: highWater{limitFile: terminated(g.memoryLimitFile()), reused: g.Reused}}
	if !g.Unified() {
		m.kills = &oomKillCounter{dir: terminated(g.Dir("memory")), byInode: map[uint64]uint64{}}
	}
	for i := range formats {
		if f := &formats[i]; wanted(f) {
			m.files = append(m.files, meterFile{format: f, path: terminated(filepath.Join(g.Dir(f.controller), f.name)), fd: -1})
		}
	}
	return m
}

// Read returns the group's use, and false if nothing of the group is there.
func (m *Meter) Read(r *Reader) (usage Usage, found bool) {
	usage, found = m.Peek(r)
	m.countKills(&usage, r)
	members, there := m.members.list(r)
	usage.set(jobset.Processes, members.count, members.counted)
	found = found || there
	var marks procs.Marks
	if m.surveyor != nil {
		var fresh bool
		marks, fresh = m.surveyor.exchange(&usage, members)
		if found {
			m.surveyor.request()
		}
		found = found || fresh // the last look may have outlived the cgroup
	}
	m.peak.update(&usage, r, marks)
	return usage, found
}

// Peek is Read for the group's own files alone. It does not look at the processes, and
// leaves the high-water marks as they are, so the columns that come from those are unknown.
func (m *Meter) Peek(r *Reader) (usage Usage, found bool) {
	if m.daemons != nil {
		m.daemons.count(r)
	}
	lookForNew := m.mayHaveNewFiles()
	for i := range m.files {
		f := &m.files[i]
		if f.inode == 0 && !lookForNew {
			continue
		}
		data, ok := m.read(f, r)
		found = found || ok
		if ok && f.gauges != nil {
			usage = f.gauges(data, usage)
		}
		for j, c := range f.counters {
			if value, known := c.parse(data); ok && known {
				f.last[j], m.earlier.Known[c.column] = value, true
			} else if ok {
				continue
			}
			usage.set(c.column, m.earlier.Values[c.column]+f.last[j], m.earlier.Known[c.column])
		}
	}
	if m.daemons != nil {
		m.daemons.deduct(&usage)
	}
	// What is charged is mostly cache on some jobs, so alone it would mislead.
	usage.Known[jobset.Memory] = usage.Known[jobset.Memory] && usage.Known[jobset.Cache]
	return usage, found
}

// mayHaveNewFiles reports whether to look for the files that the group has never had. Schedulers use only
// some controllers, and set those up at the start, so later that is done only now and then.
func (m *Meter) mayHaveNewFiles() bool {
	const lookEvery = 5 * time.Second
	now := time.Now()
	if !slices.ContainsFunc(m.files, func(f meterFile) bool { return f.fd >= 0 }) {
		m.settledAt = time.Time{}
		return true
	}
	if m.settledAt.IsZero() {
		m.settledAt = now.Add(membersSettle)
	}
	if now.After(m.settledAt) && now.Sub(m.lookedAt) < lookEvery {
		return false
	}
	m.lookedAt = now
	return true
}

func (m *Meter) countKills(usage *Usage, r *Reader) {
	if m.kills != nil {
		total, ok := m.kills.count(r)
		usage.set(jobset.OOMKills, total, ok)
	}
	if m.reused && usage.Known[jobset.OOMKills] {
		m.inheritedKills, m.reused = usage.Values[jobset.OOMKills], false
	}
	usage.Values[jobset.OOMKills] = procs.Excess(usage.Values[jobset.OOMKills], m.inheritedKills)
}

func (m *Meter) read(f *meterFile, r *Reader) ([]byte, bool) {
	if f.fd >= 0 {
		data, err := r.buffer.fill(f.fd)
		if !errors.Is(err, unix.ENODEV) {
			return data, err == nil
		}
		f.close()
	}
	f.fd = r.open(unix.AT_FDCWD, f.path, 0)
	if f.fd < 0 {
		return nil, false
	}
	data, err := r.buffer.fill(f.fd)
	var fs unix.Statfs_t
	var stat unix.Stat_t
	if unix.Fstatfs(f.fd, &fs) != nil || !isCgroupFS(&fs) || unix.Fstat(f.fd, &stat) != nil {
		f.close() // a copy's files may be replaced
	} else if stat.Ino != f.inode {
		m.retire(f)
		f.inode = stat.Ino
	}
	return data, err == nil
}

func (f *meterFile) close() {
	if f.fd >= 0 {
		unix.Close(f.fd)
	}
	f.fd = -1
}

// retire keeps what a file had counted, for that of the next cgroup to add to.
func (m *Meter) retire(f *meterFile) {
	for j, c := range f.counters {
		m.earlier.Values[c.column] += f.last[j]
	}
	f.last = [maxCounters]uint64{}
}

// Close releases the files. Later readings go on, with this group or a new one at its path.
func (m *Meter) Close() {
	if m.surveyor != nil {
		m.surveyor.stop()
	}
	m.members.close()
	m.peak.before.hasFaults = false // the next cgroup counts its own
	for i := range m.files {
		f := &m.files[i]
		f.close()
		if f.inode == 0 {
			m.retire(f)
		}
	}
}

// oomKillCounter totals OOM kills in version 1, which counts each only in the very
// cgroup of its victim: a task's, which goes when its step does.
type oomKillCounter struct {
	dir     []byte
	byInode map[uint64]uint64
	total   uint64
	known   bool
	// The cgroups are searched only when the node's count has moved, and once
	// more, as the kernel counts there first.
	nodeKills uint64
	settled   bool
}

func (k *oomKillCounter) count(r *Reader) (uint64, bool) {
	node := r.node()
	same := node.hasKills && node.kills == k.nodeKills
	if same && k.settled {
		return k.total, k.known
	}
	found := r.lister.walk(unix.AT_FDCWD, k.dir, 0, 0, func(dir int, inode uint64) {
		data, _ := r.buffer.readAt(dir, []byte("memory.oom_control\x00"))
		kills, ok := procs.Field(data, "oom_kill ")
		k.known = k.known || ok
		if kills > k.byInode[inode] {
			k.total += kills - k.byInode[inode]
			k.byInode[inode] = kills
		}
	})
	k.nodeKills, k.settled = node.kills, same && found
	return k.total, k.known
}
