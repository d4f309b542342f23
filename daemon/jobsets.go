package daemon

import (
	"context"

	"strobe/daemon/internal/jobs"
	"strobe/internal/hostname"
	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/samplers"
	"strobe/samplers/cgroups"
	"strobe/samplers/jobtop"
)

// findJobs follows the scheduler's cgroups in the background, from before the first tick until it is stopped.
func (d *Daemon) findJobs(config *Config) (stop func()) {
	for _, set := range []string{jobset.Jobs.Set, jobset.Steps.Set, jobset.TopProcesses.Set} {
		d.provide(set, func() (samplers.Sampler, error) { return nil, samplers.ErrAbsent })
	}
	if !config.Jobs.Cgroups {
		return func() {}
	}
	root := config.Node.Root
	send := func(t *metric.Table) error { return d.sink.Send(t) }
	top := jobtop.New(jobtop.Options{Root: root, Now: d.jobs.Clock.Now, Send: send})
	ctx, stopSurveys := context.WithCancel(context.Background())
	tree := cgroups.NewTree(root).Surveyed(ctx, top, func() { d.log.Warn("cannot measure jobs' I/O", "error", cgroups.ErrIODenied) })
	d.observe(tree.Observe)
	finder, stopFinder, err := jobs.StartFinder(jobs.FinderOptions{
		Tracker: d.jobs, Tree: tree, SlurmNode: config.Jobs.SlurmNode, Host: hostname.Short(), Rescan: config.Jobs.Rescan,
		Send: send, Flush: d.sink.Flush,
	})
	if err != nil {
		stopSurveys()
		d.log.Error("cannot look for jobs; only those that hooks announce will be known", "error", err)
		return func() {}
	}
	byName := map[string]*jobs.UsageSampler{jobset.Jobs.Set: finder.Jobs, jobset.Steps.Set: finder.Steps}
	for _, plan := range config.Plans() {
		if sampler, interval := byName[plan.Name], plan.Interval; sampler != nil {
			d.provide(plan.Name, func() (samplers.Sampler, error) { return sampler.Open(interval), nil })
		}
	}
	d.provide(jobset.TopProcesses.Set, func() (samplers.Sampler, error) { return processSampler{top.Open(), tree}, nil })
	return func() {
		stopFinder()
		stopSurveys()
	}
}

// processSampler has the jobs looked at for each tick, since set job may be off, or slower.
type processSampler struct {
	*jobtop.Sampler
	tree cgroups.Tree
}

func (s processSampler) Sample(t *metric.Table) error {
	s.tree.LookAtJobs()
	return s.Sampler.Sample(t)
}
