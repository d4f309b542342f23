package jobs

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"strobe/internal/smallsort"
	"strobe/internal/wake"
	"strobe/metric"
	"strobe/samplers/cgroups"
	"strobe/samplers/gpus"
)

const (
	// A job is inspected again after half its age, within these bounds, so that a
	// short one is seen well and a long one costs next to nothing.
	soonestLook = 50 * time.Millisecond
	latestLook  = 30 * time.Second

	maxProcesses   = 512
	maxExecutables = 64
	// maxAsked is how many steps have the environment of a process searched.
	maxAsked = 32
)

// inspect learns from a job's processes what its cgroup does not say. It has a
// goroutine to itself, since reading of a process can wait for that process.
func (f *Finder) inspect(ctx context.Context, job cgroups.Job) {
	e := inspector{tree: f.Tree, job: job, used: map[string]time.Duration{}, asked: map[string]bool{}}
	began := time.Now()
	for pause := soonestLook; wake.Sleep(ctx, min(max(pause, soonestLook), latestLook)); {
		f.Steps.readIfSlower(job.ID, min(pause, latestLook))
		f.Jobs.readIfSlower(job.ID, min(pause, latestLook))
		launching := e.uid == ""
		if details := e.look(); ctx.Err() == nil {
			if changed, err := f.Tracker.addDetails(details); changed {
				f.noteChange(err)
			}
		}
		f.inspectGPUs(ctx, &e)
		// A job that is slow to be launched may still be short, so its age counts from its first process.
		pause = time.Since(began) / 2
		if e.uid == "" {
			pause /= 8
		} else if launching {
			began, pause = time.Now(), 0
		}
	}
}

type inspector struct {
	tree cgroups.Tree
	job  cgroups.Job
	// seen has the processes of the last look, and used the CPU time of each executable.
	seen map[int]cgroups.Process
	used map[string]time.Duration
	// asked has the steps whose owner and GPUs have been read.
	asked map[string]bool
	uid   string
	// form is how the job was asked for, and formTries how many environments have been searched for that.
	form      metric.RequestForm
	formTries int
	// node is read at the first look. gpus has what has been seen of the job's.
	node *gpus.Node
	gpus gpus.Evidence
}

// look returns what is known of the job so far.
func (e *inspector) look() metric.Span {
	seen := map[int]cgroups.Process{}
	pids := e.job.PIDs()
	for _, pid := range pids[:min(len(pids), maxProcesses)] {
		if p, ok := e.tree.Process(pid); ok && !p.IsLauncher() {
			seen[pid] = p
			e.charge(p)
		}
	}
	e.seen = seen
	steps := e.job.Steps()
	if len(steps) == 0 {
		e.ask("", e.job.Group)
	}
	for _, id := range steps {
		if id != "extern" { // which holds a process of root's, whoever's the job is
			e.ask(id, e.job.Step(id))
			e.readForm(id)
		}
	}

	details := allocated(e.job) // limits are set after a cgroup is made, and may be changed
	details.UID = cmp.Or(e.job.UID, e.uid)
	details.Form.Complete(e.form)
	if len(e.used) > 0 {
		details.Application = slices.MaxFunc(slices.Sorted(maps.Keys(e.used)), e.byUse)
	}
	return details
}

func (e *inspector) byUse(a, b string) int { return cmp.Compare(e.used[a], e.used[b]) }

// charge adds what a process has used since the last look to its executable.
func (e *inspector) charge(p cgroups.Process) {
	used := p.CPU
	if before := e.seen[p.PID]; before.Started == p.Started {
		used -= before.CPU
	}
	if used <= 0 {
		return
	}
	e.used[e.tree.Executable(p)] += used
	if len(e.used) > maxExecutables {
		delete(e.used, slices.MinFunc(slices.Collect(maps.Keys(e.used)), e.byUse))
	}
}

// ask reads the owner and the GPUs from a step's oldest processes: once, unless
// all are root's, as they may be before the user's have started.
func (e *inspector) ask(step string, group cgroups.Group) {
	const enough = 4 // to get past a launcher that belongs to root
	if e.asked[step] || len(e.asked) >= maxAsked {
		return
	}
	var processes []cgroups.Process
	for _, pid := range group.PIDs() {
		if p, ok := e.seen[pid]; ok {
			processes = append(processes, p)
		}
	}
	if len(processes) == 0 {
		return
	}
	smallsort.Stable(processes, func(a, b cgroups.Process) int { return cmp.Compare(a.Started, b.Started) })
	first, uid := processes[0], e.tree.Owner(processes[0].PID)
	for _, p := range processes[:min(len(processes), enough)] {
		if owner := e.tree.Owner(p.PID); owner != "" && owner != "0" {
			first, uid, e.asked[step] = p, owner, true
			break
		}
	}
	if e.uid == "" || e.uid == "0" {
		e.uid = cmp.Or(uid, e.uid)
	}
	if e.job.Scheduler != cgroups.Slurm {
		return
	}
	// Unlike CUDA_VISIBLE_DEVICES, these keep the node's numbers. A step may have only some of the job's GPUs.
	claimed := e.tree.Getenv(first.PID, "SLURM_JOB_GPUS")
	e.gpus.Claimed = cmp.Or(e.gpus.Claimed, metric.CleanText(claimed))
	e.gpus.HasClaim = e.gpus.HasClaim || claimed != "" || e.tree.Getenv(first.PID, "SLURM_STEP_GPUS") != ""
}

// inspectGPUs follows a look. It goes on for as long as the job does, which may open a GPU at any time.
func (f *Finder) inspectGPUs(ctx context.Context, e *inspector) {
	if e.node == nil {
		e.node = f.Tracker.ReadGPUs(e.tree.Root())
	}
	if !e.node.HasGPUs() {
		return
	}
	e.gpus.Rules = e.job.DeviceRules()
	for pid := range e.seen {
		e.gpus.Opened |= e.node.OpenedBy(pid)
	}
	if ctx.Err() != nil {
		return
	}
	if changed, err := f.Tracker.addGPUEvidence(e.job.ID, e.node, e.gpus); changed {
		f.noteChange(err)
	}
}

// addDetails adds what a job's processes have shown, and reports whether the span
// changed.
func (t *Tracker) addDetails(details metric.Span) (bool, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.find(details.Job, "")
	if r == nil {
		return false, nil
	}
	if r.UID != "" && (r.UID != "0" || r.Announced) {
		details.UID = ""
	}
	before := r.Span
	mergeDetails(&r.Span, details)
	if r.Span == before {
		return false, nil
	}
	return true, t.reportSpan(r.Span)
}
