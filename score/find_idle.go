package score

import (
	"context"
	"fmt"
	"math"
	"slices"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/score/internal/measure"
)

const (
	// A node that keeps this many CPUs busy, or moves this many bytes a second, is at work.
	workingCPUs = 0.5
	workingIO   = 1e6
)

func (s *scorer) idle(ctx context.Context) (verdict, error) {
	cpus := s.resource("cpu")
	v := verdict{checked: len(cpus.limited()) > 0}
	elsewhere, gpus := s.otherWork(), byNode(s.resource("gpu").uses)
	withGPUs := tracksByNode(s.resource("gpu").tracks)
	var unused, still, paused, running []*use
	var pause measure.Period
	for _, u := range cpus.uses {
		if u.unused {
			unused = append(unused, u)
		}
		// The work may have been on GPUs of which too little is known.
		blind := gpus[u.node] == nil && (u.span.GPUs > 0 || u.span.GPUList != "" || withGPUs[u.node] != nil && u.span.CPUs == 0)
		if u.unused || u.limit == 0 || blind {
			continue
		}
		work := elsewhere[u.node]
		quiet := min(s.at[idleLevel], workingCPUs/u.limit)
		from, to := longestRun(func(i int) bool {
			share, ok := u.timeline.Mean(i)
			return ok && share < quiet && !work[i]
		})
		switch gpu := gpus[u.node]; {
		case u.share() < quiet && !slices.Contains(work[:], true):
			still = append(still, u)
		case s.isLongPause(cpus, to-from):
			paused = append(paused, u)
			pause = widen(pause, measure.Period{From: measure.SliceOf(s.job, from).From, To: measure.SliceOf(s.job, to-1).To})
		case gpu == nil || gpu.share() < s.at[idleLevel]:
			running = append(running, u)
		}
	}
	if len(unused) > 0 {
		v.add(findingOn("cpu", unused, evidence{"idle_nodes": float64(len(unused)), "job_nodes": float64(len(s.nodes))}).
			saying("The job ran nothing on %s: %d of the %s that it was given.", nameUses(unused), len(unused), words.Count(len(s.nodes), "node")).
			advising("A batch script runs on the first node only. Start the program with srun or mpirun, or ask for fewer nodes."))
	}
	if len(still) > 0 {
		busy := average(valuesOf(still, (*use).share))
		v.add(findingOn("cpu", still, evidence{"idle_nodes": float64(len(still)), "job_nodes": float64(len(s.nodes)), "cpu_mean_pct": 100 * busy}).
			saying("The job did next to nothing on %s: its CPUs there were %s busy.", nameUses(still), units.FormatShare(busy)).
			advising("Check that the program started, and was not waiting for input, a licence or another process."))
	}
	if len(paused) > 0 {
		seconds := pause.To.Sub(pause.From).Seconds()
		v.add(newFinding("cpu", nodesOf(paused), pause, evidence{"idle_nodes": float64(len(paused)), "idle_seconds": seconds}).
			saying("The job did next to nothing on %s for up to %s of its %s.", nameUses(paused), units.FormatSeconds(seconds), units.FormatSeconds(s.seconds())).
			advising("Look in the job's output for a hang, or for a stage that runs on one node. Such a stage can be a small job of its own."))
	}
	if err := s.idleCPUs(ctx, &v, running); err != nil {
		return v, err
	}
	return v, s.idleGPUs(ctx, &v)
}

// otherWork marks the slices in which each node used a GPU or did I/O.
func (s *scorer) otherWork() map[string][measure.Slices]bool {
	work := map[string][measure.Slices]bool{}
	mark := func(uses []*use, least float64) {
		for _, u := range uses {
			marks := work[u.node]
			for i := range marks {
				level, ok := u.timeline.Mean(i)
				marks[i] = marks[i] || ok && level >= least
			}
			work[u.node] = marks
		}
	}
	mark(s.resource("gpu").uses, s.at[idleLevel])
	for _, fs := range s.fileSystems {
		mark(fs.bytes[reading], workingIO)
		mark(fs.bytes[writing], workingIO)
	}
	return work
}

func (s *scorer) isLongPause(cpus *measured, length int) bool {
	share := float64(length) / measure.Slices
	return share >= s.at[idleTime] && share*s.seconds() >= s.at[idleLength] && s.resolves(cpus, length)
}

// resolves reports whether so many slices of the job hold enough samples to be judged.
func (s *scorer) resolves(m *measured, length int) bool {
	return s.seconds()*float64(length)/measure.Slices >= s.at[minSamples]*m.resolution
}

// longestRun returns the longest run of slices that hold.
func longestRun(holds func(slice int) bool) (from, to int) {
	start := 0
	for i := range measure.Slices {
		if !holds(i) {
			start = i + 1
		} else if i+1-start > to-from {
			from, to = start, i+1
		}
	}
	return from, to
}

// busiest returns a use's mean in the slice in which that was highest.
func (u *use) busiest() float64 {
	var highest float64
	for i := range measure.Slices {
		if level, ok := u.timeline.Mean(i); ok {
			highest = max(highest, level)
		}
	}
	return highest
}

// idleCPUs looks for nodes that left most of their cores unused throughout.
func (s *scorer) idleCPUs(ctx context.Context, v *verdict, running []*use) error {
	if s.part.Step != "" {
		return nil // The job's other steps may have used the rest.
	}
	suspects := filter(running, func(u *use) bool { return u.busiest() < s.at[idleCPUs] })
	threads, err := s.threadsPerCore(ctx, nodesOf(suspects))
	if err != nil {
		return err
	}
	cores := func(u *use) float64 { return u.limit / threads[u.node] }
	low := filter(suspects, func(u *use) bool { return u.busiest()*threads[u.node] < s.at[idleCPUs] && cores(u) >= 2 })
	if len(low) == 0 {
		return nil
	}
	busy, given := average(valuesOf(low, (*use).mean)), average(valuesOf(low, func(u *use) float64 { return u.limit }))
	needed := math.Ceil(slices.Max(valuesOf(low, func(u *use) float64 { return u.busiest() * u.limit })) - 0.05)
	advice := fmt.Sprintf("Start more ranks or threads (--ntasks-per-node, OMP_NUM_THREADS), or ask for %s a node.", units.FormatAmount(max(1, needed), units.CPUs))
	queued, _, err := s.queueing(ctx, low)
	if 2*len(queued) > len(low) {
		advice = "Threads were queueing for a CPU, so more of them will not help. Check their pinning, any CPU quota, and what else ran there."
	}
	v.add(findingOn("cpu", low, evidence{"busy_cpus": busy, "allocated_cpus": given}).
		saying("On %s the job kept %s of its %s busy, on average.", nameUses(low), units.FormatNumber(busy), units.FormatAmount(given, units.CPUs)).
		advising("%s", advice))
	return err
}

func (s *scorer) idleGPUs(ctx context.Context, v *verdict) error {
	var nodes []*use
	var idle, allocated int
	seen := map[string]bool{}
	for _, g := range []*gpuSet{s.nvidia, s.amd} {
		tracks, err := s.readEach(ctx, filter(s.nodes, func(node string) bool { return !seen[node] }), g.utilizationOfEach())
		if err != nil {
			return err
		}
		devices := map[string][]*use{}
		for _, u := range s.uses(g.markOwn(tracks), fixedLimit(100)) {
			devices[u.node] = append(devices[u.node], u)
		}
		for node, uses := range devices {
			seen[node] = true
			given, others := g.allocation(uses)
			v.checked = v.checked || given > 0
			allocated += given
			quiet := filter(uses, func(u *use) bool { return u.busiest() < s.at[idleLevel] })
			// Where it is unknown which are the job's, the idle ones are first taken to be the others.
			if n := len(quiet) - others; n > 0 && given > 0 {
				idle, nodes = idle+n, append(nodes, uses[0])
			}
		}
	}
	if idle > 0 {
		v.add(findingOn("gpu", nodes, evidence{"idle_gpus": float64(idle), "allocated_gpus": float64(allocated)}).
			saying("%d of the job's %s did nothing, on %s.", idle, words.Count(allocated, "GPU"), nameUses(nodes)).
			advising("Check that the program was built for GPUs and that each rank picks its own (--gpus-per-task), or ask for fewer."))
	}
	return nil
}

// allocation returns how many of a node's GPUs are the job's, and how many that
// are not may be among its uses.
func (g *gpuSet) allocation(uses []*use) (given, others int) {
	node, span := uses[0].node, uses[0].span
	switch all := g.devices[node]; {
	case g.lists[node] != nil:
		return len(filter(all, func(device string) bool { return g.isOwn(node, device) })), 0
	case span.GPUs > 0:
		return min(span.GPUs, len(all)), max(0, len(all)-span.GPUs)
	case span.CPUs == 0:
		// With no allocation at all, the job has the whole node.
		return len(uses), 0
	default:
		return 0, 0
	}
}
