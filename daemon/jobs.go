package daemon

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"strobe/daemon/control"
	"strobe/daemon/internal/jobs"
	"strobe/internal/cpulist"
	"strobe/internal/disk"
	"strobe/internal/hostname"
	"strobe/internal/tomlconf"
	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/samplers"
	"strobe/samplers/cgroups"
	"strobe/samplers/jobtop"
)

// jobsConfig is the [jobs] section.
type jobsConfig struct {
	// Cgroups has jobs found in the scheduler's cgroups, and their own use sampled there.
	Cgroups bool `toml:"cgroups"`
	// SlurmNode is this node's name in Slurm, where a host has several and none has [node] name.
	SlurmNode string `toml:"slurm_node"`
	// Rescan is how often to look for changes that the kernel did not report.
	Rescan time.Duration `toml:"rescan"`
}

// Validate reports an impossible value.
func (j *jobsConfig) Validate() error {
	if err := metric.CheckNodeName(j.SlurmNode); err != nil && j.SlurmNode != "" {
		return tomlconf.Invalid("slurm_node", "%w", err)
	}
	return tomlconf.CheckRange("rescan", j.Rescan, 100*time.Millisecond, time.Hour)
}

func newTracker(node Node, sink Sink, log *slog.Logger) *jobs.Tracker {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // if unknown, jobs survive a reboot
	options := jobs.Options{
		Node: node.Name, Cluster: node.Cluster, Boot: strings.TrimSpace(string(boot)), Report: sink.SendSpan, Log: log,
	}
	if node.StateDir != "" {
		options.State = disk.OS(node.StateDir)
	}
	return jobs.New(options)
}

// findJobs follows the scheduler's cgroups in the background, from before the first tick until it is stopped.
func (d *Daemon) findJobs(config *Config) (stop func()) {
	for _, set := range []string{jobset.Jobs.Set, jobset.Steps.Set, jobtop.Schema.Set} {
		d.provide(set, func() (samplers.Sampler, error) { return nil, samplers.ErrAbsent })
	}
	if !config.Jobs.Cgroups {
		return func() {}
	}
	root := config.Node.Root
	finder, stop, err := jobs.StartFinder(jobs.FinderOptions{
		Tracker: d.jobs, Tree: cgroups.NewTree(root), SlurmNode: config.Jobs.SlurmNode, Host: hostname.Short(), Rescan: config.Jobs.Rescan,
		Send: func(t *metric.Table) error { return d.sink.Send(t) }, Flush: d.sink.Flush,
	})
	if err != nil {
		d.log.Error("cannot look for jobs; only those that hooks announce will be known", "error", err)
		return func() {}
	}
	byName := map[string]*jobs.UsageSampler{jobset.Jobs.Set: finder.Jobs, jobset.Steps.Set: finder.Steps}
	for _, plan := range config.Plans() {
		if sampler, interval := byName[plan.Name], plan.Interval; sampler != nil {
			d.provide(plan.Name, func() (samplers.Sampler, error) { return sampler.Open(interval), nil })
		}
	}
	d.provide(jobtop.Schema.Set, func() (samplers.Sampler, error) { return jobtop.New(root, finder.Current), nil })
	return stop
}

// StartJob records that a job holds this node from span.From on.
func (d *Daemon) StartJob(span metric.Span) error {
	defer d.sink.Flush()
	return d.jobs.Start(jobs.Announcement{Span: span})
}

// EndJob records that a job left this node at span.To.
func (d *Daemon) EndJob(span metric.Span) error {
	defer d.sink.Flush()
	return d.jobs.End(jobs.Announcement{Span: span})
}

// handleJob carries out the request of a peer that may start and end jobs.
func (d *Daemon) handleJob(r control.Request) error {
	defer d.sink.Flush()
	now := metric.TimeOf(time.Now())
	gpus, err := cpulist.Parse(r.GPUList)
	if err != nil {
		return fmt.Errorf("gpu_list must be like 0,2-3, not %.80q", r.GPUList)
	}
	announced := jobs.Announcement{Scheduler: r.Scheduler, Alias: r.Alias, Span: metric.Span{
		Job: r.Job, From: now, To: now, Attempt: r.Attempt, ExitCode: r.ExitCode,
		User: r.User, UID: r.UID, Account: r.Account, Partition: r.Partition, Name: r.Name,
		CPUs: r.CPUs, MemoryBytes: r.MemoryBytes, GPUs: cmp.Or(r.GPUs, len(gpus)), GPUList: r.GPUList,
	}}
	switch r.Op {
	case control.StartJob:
		return d.jobs.Start(announced)
	case control.EndJob:
		return d.jobs.End(announced)
	}
	return fmt.Errorf("this strobed has no operation %.40q", r.Op)
}
