// Package jobtop samples the busiest and the largest processes of each job.
package jobtop

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v3/common"
	"github.com/shirou/gopsutil/v3/process"

	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/samplers/cgroups"
	"strobe/samplers/internal/procs"
)

// Kept is how many of a job's processes get a row for their CPU time, and how many for their memory.
const Kept = 5

// betweenTicks is the interval of the rows that are sent between ticks. It is the shortest that there is.
const betweenTicks = 10 * time.Millisecond

// Options configures a Sampler.
type Options struct {
	// Root holds proc and sys.
	Root string
	// Send, if set, takes the last rows of processes, which Now dates.
	Send func(*metric.Table) error
	Now  func() metric.Time
}

// Sampler chooses among the processes that it is shown. Besides the rows of its
// ticks, a large process gets a last one, dated when it was last seen, so that
// one that lives between two ticks is not lost. It is a cgroups.Observer.
type Sampler struct {
	options Options
	ctx     context.Context
	tree    cgroups.Tree

	mu     sync.Mutex
	isOpen bool
	jobs   map[string]*job
	table  metric.Table
	// sendErr waits for the next tick, which can report it.
	sendErr error
}

// New returns a Sampler that records nothing until it is opened.
func New(options Options) *Sampler {
	paths := common.EnvMap{common.HostProcEnvKey: filepath.Join(options.Root, "proc"), common.HostSysEnvKey: filepath.Join(options.Root, "sys")}
	ctx := context.WithValue(context.Background(), common.EnvKey, paths)
	return &Sampler{options: options, ctx: ctx, tree: cgroups.NewTree(options.Root), jobs: map[string]*job{}}
}

// Open starts the recording.
func (s *Sampler) Open() *Sampler {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isOpen = true
	return s
}

// Close ends the recording.
func (s *Sampler) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isOpen = false
}

// Observe takes all the processes that a job has now.
func (s *Sampler) Observe(id string, live []*procs.Process) {
	var now metric.Time
	if s.options.Now != nil {
		now = s.options.Now()
	}
	s.mu.Lock()
	var unranked []*record
	if s.isOpen {
		if s.jobs[id] == nil {
			s.jobs[id] = &job{id: id, records: map[identity]*record{}}
		}
		unranked = s.jobs[id].observe(live, now)
	}
	s.mu.Unlock()
	// An environment may be slow to read, and is gone with its process.
	for _, r := range unranked {
		s.mu.Lock()
		p := r.Process
		s.mu.Unlock()
		rank := readRank(s.tree, &p)
		s.mu.Lock()
		r.rank = cmp.Or(rank, r.rank)
		s.mu.Unlock()
	}
}

// Flush sends the rows of a job's largest processes without waiting for a tick.
func (s *Sampler) Flush(id string, ended bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j := s.jobs[id]; j != nil {
		s.sendLastSeen(j, slices.Concat(j.takeDeparted(), j.largest))
	}
	if ended {
		delete(s.jobs, id)
	}
}

func (s *Sampler) sendLastSeen(j *job, records []*record) {
	for _, r := range records {
		if !s.isOpen || s.options.Send == nil || r.seen <= r.filed {
			continue
		}
		// A process has one row under a tick.
		tick := max(r.seen.Truncate(betweenTicks), r.filed.Truncate(betweenTicks).Add(betweenTicks))
		s.table.Reset(jobset.TopProcesses)
		s.table.Time, s.table.Offset, s.table.Interval = tick, metric.Offset(r.seen-tick), betweenTicks
		r.addRow(&s.table, j.id)
		r.filed = max(tick, r.seen)
		s.sendErr = cmp.Or(s.sendErr, s.options.Send(&s.table))
	}
}

// Sample adds rows for each job. The table must come with its Time, if rows are sent between ticks.
func (s *Sampler) Sample(t *metric.Table) error {
	t.Reset(jobset.TopProcesses)
	var chosen []record
	s.mu.Lock()
	for _, id := range slices.Sorted(maps.Keys(s.jobs)) {
		j := s.jobs[id]
		s.sendLastSeen(j, j.takeDeparted())
		for _, r := range j.takeChosen() {
			if r.filed < t.Time || r.filed == 0 {
				r.addRow(t, id)
				r.filed, chosen = t.Time, append(chosen, *r)
			}
		}
	}
	err := s.sendErr
	s.sendErr = nil
	s.mu.Unlock()
	for i := range chosen {
		s.refresh(&t.Rows[i], &chosen[i], t.Time)
	}
	return err
}

// refresh brings a row from the last look up to the tick. A process that has exited meanwhile keeps what it had.
func (s *Sampler) refresh(row *metric.Row, r *record, tick metric.Time) {
	resident := s.tree.ResidentBytes(r.PID)
	if resident == 0 {
		return
	}
	// A look since the tick has the rest already, unless the kernel has cut the name short.
	if r.seen != 0 && r.seen >= tick && len(r.Name) < procs.NameBytes {
		row.SetUint(jobset.Resident, resident)
		return
	}
	p := &process.Process{Pid: int32(r.PID)}
	times, timesErr := p.TimesWithContext(s.ctx)
	name, nameErr := p.NameWithContext(s.ctx)
	threads, threadsErr := p.NumThreadsWithContext(s.ctx)
	if errors.Join(timesErr, nameErr, threadsErr) != nil {
		return
	}
	row.Set(jobset.Command, metric.TextValue(name))
	row.SetUint(jobset.ProcessCPU, uint64(math.Round((times.User+times.System)*1e6)))
	row.SetUint(jobset.Resident, resident)
	row.SetUint(jobset.Threads, uint64(threads))
}
