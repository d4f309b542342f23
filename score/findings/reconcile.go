package findings

import (
	"context"
	"fmt"
	"slices"

	"strobe/internal/words"
)

// reconciler settles between findings that are each true alone. Where one is only a symptom of another
// it is dropped, and where its advice would undo another's it gives way. It goes by what each check finds
// by itself, skipped or not, so neither the order nor skip_findings changes what is said.
type reconciler struct {
	*examiner
	// alone returns the findings of a kind as its check gave them.
	alone func(kind string) []Finding
}

func (s *examiner) reconcile(ctx context.Context, found []Finding) (kept []Finding, err error) {
	kept = []Finding{}
	if len(found) == 0 {
		return kept, nil
	}
	r := reconciler{examiner: s}
	r.alone = func(kind string) []Finding {
		if err != nil {
			return nil
		}
		var v verdict
		v, err = s.check(ctx, kind)
		return v.findings
	}
	rules := map[string]func(*Finding) (keep bool){
		outOfMemory: r.settleOutOfMemory, timeout: r.settleTimeout, failed: r.settleFailed, memoryPressure: r.settleMemoryPressure,
		idle: r.settleIdle, imbalance: r.settleImbalance, mpiImbalance: r.settleImbalance, ioStall: r.settleIOStall, fewerNodes: r.settleFewerNodes,
		gpuUnderfilled: r.settleUnderfilled, straggler: r.settleStraggler, hang: r.settleHang,
	}
	for _, f := range found {
		if rule := rules[f.Kind]; (rule == nil || rule(&f)) && r.settleBesideHang(&f) && r.settleBesideFault(&f) {
			kept = append(kept, f)
		}
	}
	return kept, err
}

func (f *Finding) has(figure string) bool {
	_, has := f.Evidence[figure]
	return has
}

func (r reconciler) found(kinds ...string) bool {
	return slices.ContainsFunc(kinds, func(kind string) bool { return len(r.alone(kind)) > 0 })
}

// with returns the finding of a kind that has a figure in its evidence, which tells the kind's cases apart.
func (r reconciler) with(kind, figure string) *Finding {
	for _, f := range r.alone(kind) {
		if f.has(figure) {
			return &f
		}
	}
	return nil
}

// cover reports whether the findings of some kinds name all of the nodes between them.
func (r reconciler) cover(nodes []string, kinds ...string) bool {
	named := map[string]bool{}
	for _, kind := range kinds {
		for _, f := range r.alone(kind) {
			for _, node := range f.Nodes {
				named[node] = true
			}
		}
	}
	return !slices.ContainsFunc(nodes, func(node string) bool { return !named[node] })
}

func (r reconciler) leaks() bool { return r.with(memoryGrowth, "growth_bytes_per_second") != nil }

// diedAtOnce reports whether the job was killed, or crashed, before it can have got to work.
func (r reconciler) diedAtOnce() bool {
	return r.Seconds() < r.at.of(startupTime) && !r.Part.Running && !r.timedOut() && r.found(outOfMemory, failed)
}

const leakFirst = "Its memory kept growing, so look for the leak first: more memory only buys time."

func (r reconciler) settleOutOfMemory(f *Finding) bool {
	if r.leaks() {
		f.Advice = leakFirst
	} else if unused := r.with(idle, "unused_nodes"); unused != nil && len(unused.Nodes) < len(r.Nodes) {
		f.Advice = fmt.Sprintf("Ask for more memory, or spread the work over %s, on which the job ran nothing.", words.Nodes(unused.Nodes))
	}
	return true
}

func (r reconciler) settleMemoryPressure(f *Finding) bool {
	if r.leaks() {
		f.Advice = leakFirst
	}
	return true
}

// settleFailed leaves an exit code to the kill that explains it.
func (r reconciler) settleFailed(*Finding) bool {
	_, bySite := siteFailure(r.Part)
	return bySite || !r.found(outOfMemory)
}

func (r reconciler) settleTimeout(f *Finding) bool {
	switch {
	case r.found(outOfMemory):
		f.Advice = "The job may have been waiting for the process that was killed, so see to its memory first."
	case r.idleAtEnd():
		f.Evidence["idle_at_end"] = 1
		f.Advice = "The job was doing next to nothing when it was stopped, so more time alone may not help. Look in its output for what it was waiting for."
		if r.isInteractive() {
			f.Evidence["left_idle"] = 1
			f.Advice = "The allocation was idle when it ran out. Give it up when you are done, with exit or scancel."
		}
	}
	return true
}

// idleAtEnd reports whether no node was at work in the last moments of the job.
func (r reconciler) idleAtEnd() bool {
	nodes := map[string]bool{}
	for _, f := range r.alone(idle) {
		if f.has("idle_nodes") && (!f.has("idle_seconds") || f.To >= r.Part.End) {
			for _, node := range f.Nodes {
				nodes[node] = true
			}
		}
	}
	return len(nodes) > 0 && len(nodes) == len(r.Nodes)
}

func (r reconciler) settleIdle(f *Finding) bool {
	switch {
	case r.diedAtOnce():
		return false
	case f.has("unused_nodes") || f.has("idle_gpus"):
		if f.has("unused_nodes") && len(f.Nodes) < len(r.Nodes) && r.found(outOfMemory, timeout) {
			f.Advice = "Start the program with srun or mpirun, so that it uses the nodes that it was given."
		}
		return true
	case r.cover(f.Nodes, memoryPressure, badPinning, metadataHeavy, smallIO, bandwidthBound):
		return false // its CPUs were held up, not spare
	case f.has("busy_cpus"):
		return r.settleIdleCPUs(f)
	case r.found(outOfMemory):
		f.Advice = "A process was killed for lack of memory, and the rest may have been waiting for it. Make the job end when one of its tasks does (srun --kill-on-bad-exit)."
	}
	return true
}

func (r reconciler) settleIdleCPUs(f *Finding) bool {
	// A job that waits for half of its time, or for longer than it computes, has not shown how many CPUs it can use.
	const mostlyPct = 50
	if wait := r.with(ioStall, "disk_wait_pct"); wait != nil && wait.Evidence["disk_wait_pct"] >= min(mostlyPct, 100*f.Evidence["busy_cpus"]) {
		return false
	}
	uneven := slices.ContainsFunc(r.alone(imbalance), func(other Finding) bool { return other.Resource == "cpu" })
	switch {
	case uneven && !f.has("allocated_cpus"):
		return false // other nodes need their CPUs, so the work is what to change
	case f.has("queueing_nodes"):
	case r.found(mpiImbalance):
		f.Advice = "Ranks were waiting for one another, so balance their work before you add any."
	case r.found(outOfMemory, memoryGrowth, memoryPressure):
		f.Advice = "More ranks would need more memory, so start more threads (OMP_NUM_THREADS), or ask for fewer CPUs and keep the memory."
	case r.with(ioStall, "disk_wait_pct") != nil:
		f.Advice = "It was waiting for the disk for part of the time, and had CPUs to spare for the rest. Ask for fewer CPUs."
	}
	return true
}

func (r reconciler) settleImbalance(f *Finding) bool {
	switch {
	case f.Resource == "memory":
		if r.leaks() && r.cover(f.Nodes, memoryGrowth) {
			return false
		}
	case r.diedAtOnce():
		return false
	case r.found(slowNode):
		f.Advice = fmt.Sprintf("A slow node can cause this by itself. Run without %s before you change how the work is divided.", words.Nodes(r.alone(slowNode)[0].Nodes))
	case !r.found(badPinning) && r.found(straggler) && len(r.alone(straggler)[0].Causes) > 0:
		f.Advice = "A straggler can cause this by itself. See to that before you change how the work is divided."
	case r.found(badPinning):
		f.Advice = "Threads that share a CPU can cause this by themselves. Correct the pinning before you change how the work is divided."
	case r.found(straggler) && r.alone(straggler)[0].MayBeSlow != "":
		node := r.alone(straggler)[0].MayBeSlow
		f.Advice = fmt.Sprintf("That may be by design, or %s may be slow: the rows cannot tell. See what only the ranks there do. %s", node, tellSlowFromSerial(node))
	}
	return true
}

// settleStraggler leaves uneven work to the findings that measure it, or unsaid beside a hang, and a node's trouble to those that say how to end it.
func (r reconciler) settleStraggler(f *Finding) bool {
	switch {
	case len(f.Nodes) == 0:
		uneven := slices.ContainsFunc(r.alone(imbalance), func(other Finding) bool { return other.Resource != "memory" })
		return !uneven && !r.found(mpiImbalance, hang)
	case r.cover(f.Nodes, badPinning):
		f.Advice = "Threads shared a CPU there while others were idle, so correct the pinning first."
	case r.leaks() && r.cover(f.Nodes, memoryGrowth) && slices.Contains(f.Causes, causeMemory):
		f.Advice = leakFirst
	}
	return true
}

func (r reconciler) settleIOStall(f *Finding) bool {
	switch {
	case f.has("disk_wait_pct") && r.cover(f.Nodes, memoryPressure):
		return false // the disk was serving as memory
	case r.found(contention):
		f.Advice = "Other jobs were loading a file system at the time, so this may not recur. If it does, write less often, or let I/O overlap with computing."
	}
	return true
}

// settleFewerNodes keeps that advice from a job that has not shown all it needs, or that fewer nodes would make worse.
func (r reconciler) settleFewerNodes(*Finding) bool {
	return (r.Run.Running || ranToEnd(r.Run)) && !r.found(outOfMemory, memoryGrowth, memoryPressure, bandwidthBound, ioStall) &&
		r.with(gpuUnderfilled, "waiting_gpus") == nil
}
