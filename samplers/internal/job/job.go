// Package job holds the samplers of jobs' own use. These look for jobs by
// themselves, as a single reading must; a daemon, which sees each job come and
// go, provides its own.
package job

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"strobe/internal/smallsort"
	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/samplers/cgroups"
	"strobe/samplers/internal/source"
	"strobe/samplers/jobtop"
)

// Definitions returns the samplers of this package.
func Definitions() []source.Definition {
	return []source.Definition{{
		Name: jobset.Jobs.Set, Metrics: jobset.Jobs.Metrics, Instance: "the job's ID", NeverBlocks: true,
		Help: "Each job's own use, from its cgroup and its processes. Under `strobe run` it is that of the command " +
			"and all that it starts, and what only a cgroup can tell is null.",
		New: func(env source.Env) (source.Sampler, error) { return open(env, jobset.Jobs) },
	}, {
		Name: jobset.Steps.Set, Metrics: jobset.Steps.Metrics, Instance: "the job and the step: `4211.0`, `4211.batch`", NeverBlocks: true,
		Help: "The use of each step of a Slurm job, from its cgroup.",
		New:  func(env source.Env) (source.Sampler, error) { return open(env, jobset.Steps) },
	}, {
		Name: jobset.TopProcesses.Set, Metrics: jobset.TopProcesses.Metrics, Instance: "the job and the process's ID: `4211/30127`",
		Help: fmt.Sprintf("The %d processes of each job that used most CPU since the last reading, and the %[1]d that "+
			"hold most memory.", jobtop.Kept),
		MinInterval: 10 * time.Second,
		New: func(env source.Env) (source.Sampler, error) {
			jobs := newSampler(env, jobset.Jobs)
			jobs.env.Filter = source.Filter{} // which is of processes
			if err := jobs.findMembers(); err != nil {
				return nil, err
			}
			return &processSampler{jobs, jobtop.New(jobtop.Options{Root: env.Root}).Open()}, nil
		},
	}}
}

func noJobs(env source.Env) error {
	return source.Absent("no job has a cgroup under %s just now", env.Path("sys/fs/cgroup"))
}

func findJobs(env source.Env) []cgroups.Job {
	jobs := cgroups.NewTree(env.Root).Scan(nil).Jobs
	for i := range jobs {
		if job := &jobs[i]; cgroups.IsSLUID(job.ID) {
			job.ID = cmp.Or(job.TitledID(), job.ID)
		}
	}
	// With several nodes on a host, a job may be there twice.
	smallsort.Stable(jobs, func(a, b cgroups.Job) int { return source.ShortestFirst(a.ID, b.ID) })
	return slices.CompactFunc(jobs, func(a, b cgroups.Job) bool { return a.ID == b.ID })
}

type member struct {
	instance, job string
	meter         *cgroups.Meter
}

type sampler struct {
	env     source.Env
	schema  *metric.Schema
	reader  *cgroups.Reader
	members []member
	// denial says why the jobs' I/O is null, if privilege would mend that.
	denial error
}

func newSampler(env source.Env, schema *metric.Schema) *sampler {
	return &sampler{env: env, schema: schema, reader: cgroups.NewTree(env.Root).NewReader()}
}

func open(env source.Env, schema *metric.Schema) (source.Sampler, error) {
	s := newSampler(env, schema)
	if err := s.Rescan(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *sampler) Rescan() error {
	err := s.findMembers()
	s.denial = nil
	for _, m := range s.members {
		_, denial := m.meter.Look(s.reader)
		s.denial = cmp.Or(s.denial, denial)
	}
	return err
}

func (s *sampler) findMembers() error {
	old := s.members
	s.members = nil
	add := func(instance, job string, newMeter func() *cgroups.Meter) {
		if i := slices.IndexFunc(old, func(m member) bool { return m.instance == instance }); i >= 0 {
			s.members = append(s.members, old[i])
			old = slices.Delete(old, i, i+1)
		} else if s.env.Filter.Keeps(instance) {
			s.members = append(s.members, member{instance, job, newMeter()})
		}
	}
	for _, job := range findJobs(s.env) {
		if s.schema == jobset.Jobs {
			add(job.ID, job.ID, job.NewMeter)
			continue
		}
		for _, step := range job.Steps() {
			add(job.ID+"."+step, job.ID, job.Step(step).NewStepMeter)
		}
	}
	closeAll(old)
	if len(s.members) == 0 {
		return noJobs(s.env)
	}
	return nil
}

func (s *sampler) Sample(t *metric.Table) error {
	t.Reset(s.schema)
	s.reader.Begin()
	for _, m := range s.members {
		if usage, found := m.meter.Read(s.reader); found {
			row := t.Add(m.instance)
			row.Job = m.job
			usage.Fill(row)
		}
	}
	return s.denial
}

func (s *sampler) Close() { closeAll(s.members) }

func closeAll(members []member) {
	for _, m := range members {
		m.meter.Close()
	}
}

// processSampler looks at the jobs' processes for each reading.
type processSampler struct {
	jobs *sampler
	top  *jobtop.Sampler
}

func (s *processSampler) Sample(t *metric.Table) error {
	earlier := slices.Clone(s.jobs.members)
	err := s.jobs.findMembers()
	for _, m := range earlier {
		if !slices.Contains(s.jobs.members, m) {
			s.top.Flush(m.job, true)
		}
	}
	for _, m := range s.jobs.members {
		live, _ := m.meter.Look(s.jobs.reader) // this set has no I/O
		s.top.Observe(m.job, live)
	}
	return cmp.Or(s.top.Sample(t), err)
}

func (s *processSampler) Close() { s.jobs.Close() }
