package jobs

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"strobe/internal/wake"
	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/samplers/cgroups"
)

const (
	// pollEvery replaces the rescan interval where inotify fails.
	pollEvery = time.Second
	// A new cgroup may not show yet whose it is: Slurm makes its first step, and
	// titles the step's daemon, just afterwards.
	settleWithin = 500 * time.Millisecond
	settleRetry  = 10 * time.Millisecond
	// A cgroup that is empty for this long was left behind by its scheduler.
	abandonedAfter = time.Minute
)

// FinderOptions configures a Finder.
type FinderOptions struct {
	Tracker *Tracker
	Tree    cgroups.Tree
	// SlurmNode is this node's name in Slurm, or "" to work it out. Host is the short host name.
	SlurmNode, Host string
	// Rescan is how often to look for what inotify has missed.
	Rescan time.Duration
	// Send takes rows, and Flush sends off what has been reported.
	Send  func(*metric.Table) error
	Flush func()
}

// Finder follows the jobs' cgroups. It sleeps until the kernel says that one has changed.
type Finder struct {
	FinderOptions
	// Jobs and Steps sample what it finds.
	Jobs, Steps *Feed

	watcher *watcher
	ways    watches
	found   []*found
	current atomic.Pointer[[]cgroups.Job]
	// nodes are Slurm's on this host, and node is the one that is ours.
	nodes []string
	node  string
	// reviewed is when every cgroup was last looked at, and 0 until that is first done.
	reviewed metric.Time
	// prompted says that the changes in hand have just been reported by the kernel.
	prompted       bool
	abandonedAfter time.Duration
	// unsaved wakes the goroutine that waits for the disk, so that no edge has to.
	unsaved chan struct{}
	warned  bool
}

// StartFinder takes in the jobs that are there, and follows them and later ones until stop.
func StartFinder(options FinderOptions) (f *Finder, stop func(), err error) {
	return startFinder(options, unix.InotifyInit1, abandonedAfter)
}

func startFinder(options FinderOptions, inotifyInit func(int) (int, error), abandonedAfter time.Duration) (f *Finder, stop func(), err error) {
	f = &Finder{
		FinderOptions: options, abandonedAfter: abandonedAfter, unsaved: make(chan struct{}, 1),
		Jobs: newFeed(jobset.Jobs, options.Tree, options.Send), Steps: newFeed(jobset.Steps, options.Tree, options.Send),
	}
	if f.watcher, err = newWatcher(inotifyInit); err != nil {
		return nil, nil, err
	}
	at := now()
	f.relist(at)
	f.refreshChanged(at)
	f.reviewed = at
	if !f.Tracker.idle() {
		f.check(f.Tracker.closeMissing(sync.OnceValue(f.Tree.SlurmJobs)))
	}

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { f.follow(ctx) })
	running.Go(func() { f.saveChanges(ctx) })
	return f, func() {
		cancel()
		f.watcher.interrupt()
		running.Wait()
		f.watcher.file.Close()
	}, nil
}

// Current returns the jobs that are being followed, with their IDs resolved.
func (f *Finder) Current() []cgroups.Job { return *f.current.Load() }

func now() metric.Time { return metric.TimeOf(time.Now()) }

func (f *Finder) follow(ctx context.Context) {
	stopped := func() bool { return ctx.Err() != nil }
	for scanned := time.Now(); ; {
		due := scanned.Add(f.rescanInterval())
		deadline := due
		if slices.ContainsFunc(f.found, func(job *found) bool { return job.state == settling }) {
			deadline = time.Now().Add(settleRetry)
		}
		relist, overflowed := f.watcher.wait(deadline, stopped)
		if stopped() {
			break
		}
		at := now()
		// This comes first, as the change may be the beginning of the cgroup's removal.
		for _, job := range f.found {
			if job.changed && job.state == following {
				f.glimpse(job.ID)
			}
		}
		rescan := overflowed || !time.Now().Before(due)
		f.prompted = !rescan && f.watcher.lost == nil
		if relist || rescan {
			f.relist(at)
		}
		if rescan {
			f.review(at)
		}
		f.refreshChanged(at)
		if rescan {
			scanned, f.reviewed = time.Now(), at
		}
	}
	for _, job := range f.found {
		if job.state == following {
			job.stop()
		}
	}
}

func (f *Finder) rescanInterval() time.Duration {
	if f.watcher.lost == nil {
		return f.Rescan
	}
	if !f.warned {
		f.warned = true
		f.Tracker.Log.Warn("looking for jobs once a second, so their times are less exact; raise the sysctls fs.inotify.max_user_instances and max_user_watches",
			"error", f.watcher.lost)
	}
	return min(f.Rescan, pollEvery)
}

func (f *Finder) saveChanges(ctx context.Context) {
	// Saving again tells a later daemon how long the jobs ran, if this one is killed.
	again := time.NewTimer(time.Minute)
	for {
		select {
		case <-ctx.Done():
			if len(f.unsaved) > 0 || !f.Tracker.idle() {
				f.Tracker.Save(now())
			}
			return
		case <-f.unsaved:
		case <-again.C:
			if f.Tracker.idle() {
				continue
			}
		}
		f.Flush()
		f.Tracker.Save(now())
		again.Reset(time.Minute)
	}
}

// check notes that the tracker may have changed.
func (f *Finder) check(err error) {
	if err != nil {
		f.Tracker.Log.Warn("cannot report a job", "error", err)
	}
	wake.Signal(f.unsaved)
}

func (f *Finder) glimpse(job string) {
	f.Jobs.glimpse(job)
	f.Steps.glimpse(job)
}

// relist finds which cgroups have gone, and which have come.
func (f *Finder) relist(at metric.Time) {
	ways := watches{}
	jobs := f.ownJobs(f.Tree.Scan(func(dir string) { f.watcher.watch(dir, onChildren, nil, ways) }))
	f.watcher.keepOnly(f.ways, ways)
	f.ways = ways

	listed := make(map[string]bool, len(jobs))
	for _, job := range jobs {
		listed[job.Path] = true
	}
	var kept []*found
	for _, job := range f.found {
		if listed[job.Path] {
			delete(listed, job.Path)
			kept = append(kept, job)
			continue
		}
		if job.state == settling {
			f.report(job, at)
		}
		f.drop(job, at)
		f.watcher.keepOnly(job.watches, nil)
	}
	f.found = kept
	for _, job := range jobs {
		if !listed[job.Path] {
			continue
		}
		fresh := &found{Job: job, changed: true, from: f.birth(job.Group, at), witnessed: f.reviewed != 0}
		if !fresh.witnessed && job.Deserted() {
			fresh.state = abandoned
		}
		f.found = append(f.found, fresh)
	}
}

// birth returns when a cgroup that is first seen at a given time came to be.
func (f *Finder) birth(group cgroups.Group, at metric.Time) metric.Time {
	if f.prompted {
		return at
	}
	return max(f.reviewed, metric.TimeOf(group.Began(at.UTC())))
}

// review has every job looked at again, and gives up those that stay empty.
func (f *Finder) review(at metric.Time) {
	for _, job := range f.found {
		job.changed = true
		if job.state != following || !job.Deserted() {
			job.emptySince = 0
		} else if job.emptySince = cmp.Or(job.emptySince, at); at.Sub(job.emptySince) >= f.abandonedAfter {
			f.drop(job, job.emptySince)
		}
	}
}

func (f *Finder) refreshChanged(at metric.Time) {
	var current []cgroups.Job
	for _, job := range f.found {
		if job.changed || job.state == settling {
			f.refresh(job, at)
		}
		if job.state == following {
			current = append(current, job.Job)
		}
	}
	f.current.Store(&current)
}
