package findings

import (
	"context"
	"fmt"
	"slices"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/metric/gpuset"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

const (
	// A node that keeps this many CPUs busy, or moves this many bytes a second, is at work.
	workingCPUs = 0.5
	workingIO   = 1e6
)

func (s *examiner) idle(ctx context.Context) (verdict, error) {
	cpus := s.Resource("cpu")
	v := verdict{checked: len(limited(cpus)) > 0}
	inUse, err := s.gpusInUse(ctx)
	if err != nil {
		return v, err
	}
	elsewhere, gpus := s.otherWork(inUse), byNode(inUse)
	withGPUs := measure.ByNode(s.Resource("gpu").Tracks)
	var unused, still, paused, running []*measure.Use
	var pause metric.Period
	pausedShare := map[string]float64{}
	ranNothing := s.nodesThatRanNothing()
	for _, u := range cpus.Uses {
		if ranNothing[u.Node] {
			unused = append(unused, u)
		}
		// The work may have been on GPUs of which too little is known.
		blind := gpus[u.Node] == nil && (u.Span.GPUs > 0 || u.Span.GPUList != "" || withGPUs[u.Node] != nil && u.Span.CPUs == 0) ||
			quantity.UnknownGPUs(s.GPUs, u.Node) != ""
		if ranNothing[u.Node] || u.Limit == 0 || blind {
			continue
		}
		work := elsewhere[u.Node]
		quiet := min(s.at.of(idleLevel), workingCPUs/u.Limit)
		from, to := longestRun(func(i int) bool {
			share, ok := u.Timeline.Mean(i)
			return ok && share < quiet && !work[i]
		})
		switch gpu := gpus[u.Node]; {
		case u.Share() < quiet && !slices.Contains(work[:], true):
			still = append(still, u)
		case s.isLongPause(cpus, to-from):
			paused, pausedShare[u.Node] = append(paused, u), float64(to-from)/measure.Slices
			pause = pause.Widen(metric.Period{From: u.Timeline.Slice(from).From, To: u.Timeline.Slice(to - 1).To})
		case gpu == nil || gpu.Share() < s.at.of(idleLevel):
			running = append(running, u)
		}
	}
	if len(unused) > 0 {
		figures := evidence{"idle_nodes": float64(len(unused)), "unused_nodes": float64(len(unused)), "job_nodes": float64(len(s.Nodes))}
		f := findingOn("cpu", unused, figures).costing(s.costOn(unused, s.unusedShare)).advising("%s", s.adviceOnUnused(len(unused))).
			saying("The job ran nothing on %s: %d of the %s that it was given.", nameUses(unused), len(unused), words.Count(len(s.Nodes), "node"))
		if len(s.Nodes) == 1 {
			f = f.saying("The job ran nothing on %s, which it held for %s.", nameUses(unused), units.FormatSeconds(s.Seconds()))
		}
		v.add(f)
	}
	if len(still) > 0 {
		busy := calc.Mean(calc.Values(still, (*measure.Use).Share))
		v.add(findingOn("cpu", still, evidence{"idle_nodes": float64(len(still)), "job_nodes": float64(len(s.Nodes)), "cpu_mean_pct": 100 * busy}).
			costing(s.costOn(still, s.unusedShare)).
			saying("The job did next to nothing on %s for %s: its CPUs there were %s busy.", nameUses(still), units.FormatSeconds(s.Seconds()), units.FormatShare(busy)).
			advising("%s", s.adviceOnStill(len(running)+len(paused))))
	}
	if len(paused) > 0 {
		seconds, advice := s.RunningSeconds(pause), "Look in the job's output for a hang, or for a stage that runs on one node. Such a stage can be a small job of its own."
		if s.isInteractive() {
			advice = giveUp
		} else if len(s.Nodes) == 1 {
			advice = "Look in the job's output for a hang, a sleep, or a wait for input or a download. Do such waiting outside the job."
		}
		v.add(newFinding("cpu", nodesOf(paused), pause, evidence{"idle_nodes": float64(len(paused)), "idle_seconds": seconds}).
			costing(s.costOn(paused, func(u *measure.Use) float64 { return pausedShare[u.Node] })).
			saying("The job did next to nothing on %s for up to %s of its %s.", nameUses(paused), units.FormatSeconds(seconds), units.FormatSeconds(s.Seconds())).
			advising("%s", advice))
	}
	if err := s.idleCPUs(ctx, &v, running, len(s.Nodes)-len(unused)-len(still)); err != nil {
		return v, err
	}
	return v, s.idleGPUs(ctx, &v)
}

const giveUp = "An allocation is held, and billed, until it ends, whether or not anything runs in it. " +
	"Give it up when you are done (exit, or scancel), and submit long work with sbatch, which ends with its script."

// isInteractive reports whether the job came from salloc or srun --pty. Slurm gives every other a step "batch".
func (s *examiner) isInteractive() bool {
	hasStep := func(id string) bool {
		return slices.ContainsFunc(s.Run.Steps, func(step metric.Step) bool { return step.ID == id })
	}
	if hasStep("batch") {
		return false
	}
	// An allocation is named after its shell by default, and one in which nothing ran has no step but "extern".
	return hasStep("interactive") || slices.Contains([]string{"interactive", "no-shell", "bash", "zsh", "tcsh"}, s.Run.Name) ||
		len(s.Run.Steps) == 1 && hasStep("extern")
}

// nodesThatRanNothing includes those that had only the step "extern", which PrologFlags=Contain starts on every node.
// What is started there through ssh joins that step, so it must also have been quiet.
func (s *examiner) nodesThatRanNothing() map[string]bool {
	const quietCPUs = 0.001
	extern, other := map[string]bool{}, map[string]bool{}
	placed := true
	for _, step := range s.Run.Steps {
		placed = placed && len(step.Nodes) > 0
		for _, node := range step.Nodes {
			if step.ID == "extern" {
				extern[node] = true
			} else {
				other[node] = true
			}
		}
	}
	nodes := map[string]bool{}
	for _, u := range s.Resource("cpu").Uses {
		nodes[u.Node] = u.Unused || placed && extern[u.Node] && !other[u.Node] && u.Mean() < quietCPUs
	}
	return nodes
}

func (s *examiner) adviceOnUnused(unused int) string {
	fewer := fmt.Sprintf("Start the program with srun or mpirun, or ask for %s.", words.Count(len(s.Nodes)-unused, "node"))
	switch {
	case unused == len(s.Nodes):
		return giveUp + " Commands that you type run on its nodes only under srun."
	case s.isInteractive():
		return "What you type in an allocation runs on one node at most. " + fewer
	default:
		return "A batch script runs on the first node only. " + fewer
	}
}

// adviceOnStill takes the number of nodes that did work.
func (s *examiner) adviceOnStill(working int) string {
	switch {
	case working > 0:
		return "Other nodes did the work. Check that the program starts ranks on every node, and gives each of them some."
	case s.isInteractive():
		return giveUp
	case s.Run.Running:
		// Seen from its Epilog, a job that has just been killed still seems to be running.
		return "If it is still idle, see whether it is waiting for input, a licence or another process."
	default:
		return "Check that the program started, and was not waiting for input, a licence or another process."
	}
}

// otherWork marks the slices in which each node used a GPU, or did or waited for I/O.
func (s *examiner) otherWork(gpus []*measure.Use) map[string][measure.Slices]bool {
	work := map[string][measure.Slices]bool{}
	mark := func(uses []*measure.Use, least float64) {
		for _, u := range uses {
			marks := work[u.Node]
			for i := range marks {
				level, ok := u.Timeline.Mean(i)
				marks[i] = marks[i] || ok && level >= least
			}
			work[u.Node] = marks
		}
	}
	mark(gpus, s.at.of(idleLevel))
	mark(s.waitingForDisk(), s.at.of(diskWait))
	for _, fs := range s.FileSystems {
		mark(fs.Bytes[quantity.Read], workingIO)
		mark(fs.Bytes[quantity.Write], workingIO)
	}
	return work
}

func (s *examiner) isLongPause(cpus *measure.Resource, length int) bool {
	share := float64(length) / measure.Slices
	return share >= s.at.of(idleTime) && share*s.Seconds() >= s.at.of(idleLength) && s.resolves(cpus, length)
}

// resolves reports whether so many slices of the job hold enough samples to be judged.
func (s *examiner) resolves(m *measure.Resource, length int) bool {
	return s.Seconds()*float64(length)/measure.Slices >= s.MinSamples*m.Resolution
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
func busiest(u *measure.Use) float64 {
	var highest float64
	for i := range measure.Slices {
		if level, ok := u.Timeline.Mean(i); ok {
			highest = max(highest, level)
		}
	}
	return highest
}

// idleCPUs looks for nodes that left most of their cores unused throughout, among so many that did any work.
func (s *examiner) idleCPUs(ctx context.Context, v *verdict, running []*measure.Use, working int) error {
	if s.Step != "" {
		return nil // The job's other steps may have used the rest.
	}
	low := calc.Filter(running, func(u *measure.Use) bool {
		threads := s.ThreadsPerCore(u)
		return busiest(u)*threads < s.at.of(idleCPUs) && u.Limit/threads >= 2
	})
	if len(low) == 0 {
		return nil
	}
	busy, given := calc.Mean(calc.Values(low, (*measure.Use).Mean)), calc.Mean(calc.Values(low, func(u *measure.Use) float64 { return u.Limit }))
	figures := evidence{"busy_cpus": busy, "allocated_cpus": given}
	advice := "Start more ranks or threads (--ntasks-per-node, OMP_NUM_THREADS), or ask for fewer CPUs."
	// A request is the same for all nodes, so it can be lowered only if none needs its CPUs.
	if len(low) < working {
		figures = evidence{"busy_cpus": busy, "cpus_on_those_nodes": given}
		advice = "Start more ranks or threads there (--ntasks-per-node, OMP_NUM_THREADS). Other nodes may need all their CPUs."
	}
	queued, _, err := s.queueing(ctx, low)
	if 2*len(queued) > len(low) {
		figures["queueing_nodes"] = float64(len(queued))
		advice = "Threads were queueing for a CPU, so more of them will not help. Check their pinning, any CPU quota, and what else ran there."
	}
	v.add(findingOn("cpu", low, figures).costing(s.costOn(low, s.unusedShare)).
		saying("On %s the job kept %s of its %s busy, on average.", nameUses(low), units.FormatNumber(busy), units.FormatAmount(given, units.CPUs)).
		advising("%s", advice))
	return err
}

// inUseLimit is the reading of quantity.GPUInUse at which a GPU always has work. On a slice, that is one SM's worth of the largest.
func inUseLimit(t *measure.Track, _ *metric.Span) float64 {
	const mostSMs = 150
	if t.Set == gpuset.Slices.Set {
		return 100.0 / mostSMs
	}
	return 100
}

// nodesWithGPUs returns those on which the job's were read.
func (s *examiner) nodesWithGPUs() (nodes []string) {
	for _, t := range s.Resource("gpu").Tracks {
		nodes = append(nodes, t.Node)
	}
	return nodes
}

// gpusInUse returns the share of time in which each node's GPUs had any work. A GPU that is nearly empty is not idle.
func (s *examiner) gpusInUse(ctx context.Context) ([]*measure.Use, error) {
	nodes := s.nodesWithGPUs()
	if len(nodes) == 0 {
		return nil, nil
	}
	tracks, err := s.ReadFirst(ctx, nodes, s.Probes(quantity.GPUInUse())...)
	return s.Uses(tracks, inUseLimit), err
}

func (s *examiner) idleGPUs(ctx context.Context, v *verdict) error {
	if len(s.nodesWithGPUs()) == 0 {
		return nil
	}
	var nodes []*measure.Use
	var idle, allocated int
	seen, idleShare := map[string]bool{}, map[string]float64{}
	for _, probe := range s.Probes(quantity.GPUInUse()) {
		tracks, err := s.Read(ctx, calc.Filter(s.nodesWithGPUs(), func(node string) bool { return !seen[node] }), measure.Apart(probe.Source))
		if err != nil {
			return err
		}
		devices := map[string][]*measure.Use{}
		for _, u := range s.Uses(tracks, inUseLimit) {
			devices[u.Node] = append(devices[u.Node], u)
		}
		for node, uses := range devices {
			seen[node] = true
			given := gpusGiven(s.GPUs[probe.Set], uses)
			v.checked = v.checked || given > 0
			allocated += given
			quiet := calc.Filter(uses, func(u *measure.Use) bool { return busiest(u) < s.at.of(idleLevel) })
			if len(quiet) > 0 && given > 0 {
				idle, nodes = idle+len(quiet), append(nodes, uses[0])
				idleShare[node] = float64(len(quiet)) / float64(given)
			}
		}
	}
	if idle > 0 {
		v.add(findingOn("gpu", nodes, evidence{"idle_gpus": float64(idle), "allocated_gpus": float64(allocated)}).
			costing(s.costOn(nodes, func(u *measure.Use) float64 { return idleShare[u.Node] })).
			saying("%d of the job's %s did nothing, on %s.", idle, words.Count(allocated, "GPU"), nameUses(nodes)).
			advising("Check that the program was built for GPUs and that each rank picks its own (--gpus-per-task), or ask for fewer."))
	}
	return nil
}

// gpusGiven returns how many of a node's GPUs the job asked for, sampled or not.
func gpusGiven(g quantity.GPUs, uses []*measure.Use) int {
	node, span := uses[0].Node, uses[0].Span
	switch {
	case g.Numbers[node] != nil:
		return max(len(g.Numbers[node]), span.GPUs)
	case span.CPUs == 0:
		// With no allocation at all, the job has the whole node.
		return len(uses)
	default:
		return 0
	}
}
