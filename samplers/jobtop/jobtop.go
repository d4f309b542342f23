// Package jobtop samples the busiest processes of each job.
package jobtop

import (
	"cmp"
	"context"
	"math"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/shirou/gopsutil/v3/common"
	"github.com/shirou/gopsutil/v3/process"

	"strobe/metric"
	"strobe/samplers/cgroups"
)

// Kept is how many of a job's processes get a row.
const Kept = 5

// Schema is that of the set. Like every schema, it is never changed.
var Schema = &metric.Schema{Set: "job_processes", Metrics: []metric.Metric{
	commandColumn:  {Name: "command", Kind: metric.Gauge, Type: metric.Text, Help: "The process's name, without its arguments"},
	cpuColumn:      {Name: "cpu_us", Kind: metric.Counter, Unit: "us", Help: "Its CPU time, in steps of 10 ms"},
	residentColumn: {Name: "resident_bytes", Kind: metric.Gauge, Unit: "bytes", Help: "Its resident memory, pages that it shares included"},
	threadsColumn:  {Name: "live_threads", Kind: metric.Gauge, Unit: "threads", Help: "How many threads it has"},
}}

const (
	commandColumn = iota
	cpuColumn
	residentColumn
	threadsColumn
)

// Sampler ranks processes by the CPU time that they used since its last reading.
type Sampler struct {
	ctx    context.Context
	jobs   func() []cgroups.Job
	before map[int]uint64
}

// New returns a Sampler of the processes under root.
func New(root string, jobs func() []cgroups.Job) *Sampler {
	paths := common.EnvMap{common.HostProcEnvKey: filepath.Join(root, "proc"), common.HostSysEnvKey: filepath.Join(root, "sys")}
	return &Sampler{ctx: context.WithValue(context.Background(), common.EnvKey, paths), jobs: jobs}
}

type use struct {
	pid           int
	total, recent uint64
}

// Sample adds rows for each job.
func (s *Sampler) Sample(t *metric.Table) error {
	t.Reset(Schema)
	totals := map[int]uint64{}
	for _, job := range s.jobs() {
		var uses []use
		for _, pid := range job.PIDs() {
			if times, err := (&process.Process{Pid: int32(pid)}).TimesWithContext(s.ctx); err == nil {
				total := uint64(math.Round((times.User + times.System) * 1e6))
				totals[pid] = total
				uses = append(uses, use{pid, total, total - min(total, s.before[pid])})
			}
		}
		slices.SortStableFunc(uses, func(a, b use) int { return cmp.Or(cmp.Compare(b.recent, a.recent), cmp.Compare(b.total, a.total)) })
		for _, u := range uses[:min(len(uses), Kept)] {
			s.addRow(t, job.ID, u)
		}
	}
	s.before = totals
	return nil
}

func (s *Sampler) addRow(t *metric.Table, job string, u use) {
	row, p := t.Add(job+"/"+strconv.Itoa(u.pid)), &process.Process{Pid: int32(u.pid)}
	row.Job = job
	row.SetUint(cpuColumn, u.total)
	if name, err := p.NameWithContext(s.ctx); err == nil {
		row.Set(commandColumn, metric.TextValue(name))
	}
	if memory, err := p.MemoryInfoWithContext(s.ctx); err == nil {
		row.SetUint(residentColumn, memory.RSS)
	}
	if threads, err := p.NumThreadsWithContext(s.ctx); err == nil {
		row.SetUint(threadsColumn, uint64(threads))
	}
}

// Close does nothing.
func (*Sampler) Close() {}
