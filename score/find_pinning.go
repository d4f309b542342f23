package score

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"strobe/internal/words"
	"strobe/metric"
	"strobe/score/internal/measure"
)

const (
	// A node whose CPUs are busier than this has too few idle ones to matter.
	roomToSpare = 0.8
	// mostNodesByCPU bounds the nodes whose CPUs are read one by one, which costs a hundred times their totals.
	mostNodesByCPU = 16
)

// badPinning needs both queueing and idle CPUs. Either alone has other causes.
func (s *scorer) badPinning(ctx context.Context) (verdict, error) {
	cpus := filter(s.resource("cpu").limited(), func(u *use) bool { return !u.unused })
	suspects := filter(cpus, func(u *use) bool { return u.share() < roomToSpare && u.mean() >= workingCPUs && u.limit >= 2 })
	queued, known, err := s.queueing(ctx, suspects)
	if err != nil {
		return verdict{}, err
	}
	anyQueued := len(queued) > 0
	// On a shared node, only the job's own CPUs say anything of it.
	queued = filter(queued, func(u *use) bool { return !u.span.Shared || parseNumbers(u.span.CPUList) != nil })
	slices.SortStableFunc(queued, func(a, b *use) int { return cmp.Compare(a.share(), b.share()) })
	examined := queued[:min(len(queued), mostNodesByCPU)]
	probe := busyCPUs()
	probe.Match = s.matchOwnCPUs()
	tracks, err := s.readEach(ctx, nodesOf(examined), probe)
	if err != nil {
		return verdict{}, err
	}
	for _, t := range tracks {
		t.own = true
	}
	each := s.uses(tracks, nil)
	v := verdict{checked: len(cpus) > 0 && (len(suspects) == 0 || known) && (!anyQueued || len(each) > 0)}

	const saturated, unused = 0.8, 0.1
	var pinned []*use
	var full, idle, all int
	for _, u := range examined {
		own := filter(each, func(cpu *use) bool { return cpu.node == u.node })
		busy := len(filter(own, func(cpu *use) bool { return cpu.mean() >= saturated }))
		// Without a list, the idle CPUs may be those that the job was not given.
		spare := len(filter(own, func(cpu *use) bool { return cpu.mean() < unused })) - max(0, len(own)-int(u.limit))
		if busy > 0 && float64(spare) >= (1-roomToSpare)*u.limit {
			pinned = append(pinned, u)
			if len(pinned) == 1 {
				full, idle, all = busy, spare, int(u.limit)
			}
		}
	}
	if len(pinned) == 0 {
		return v, nil
	}
	var more string
	if len(queued) > len(examined) {
		more = fmt.Sprintf(" Threads queued on %s too.", words.Count(len(queued)-len(examined), "more node"))
	}
	v.add(findingOn("cpu", pinned, evidence{"saturated_cpus": float64(full), "idle_cpus": float64(idle), "allocated_cpus": float64(all), "queueing_nodes": float64(len(queued))}).
		saying("Threads queued for some CPUs while others stayed idle, on %s. On %s they crowded onto %d of the job's %d CPUs and left %d unused.%s",
			nameUses(pinned), pinned[0].node, full, all, idle, more).
		advising("Give each rank as many CPUs as it has threads (srun --cpus-per-task, mpirun --map-by slot:PE=N), and check OMP_PROC_BIND and OMP_PLACES."))
	return v, nil
}

// queueing returns the nodes on which threads waited for a CPU, by the job's
// pressure or else by the node's run queue, and whether any could tell.
func (s *scorer) queueing(ctx context.Context, cpus []*use) (queued []*use, known bool, err error) {
	nodes := nodesOf(cpus)
	stalls, err := s.readUses(ctx, nodes, s.ownProbes(metric.Counter, usPerSecond, "cpu_stall_us")...)
	if err != nil {
		return nil, false, err
	}
	runnable, err := s.readUses(ctx, without(nodes, stalls),
		measure.Probe{Set: "cpu", Instances: []string{"all"}, Kind: metric.Gauge, Terms: terms("runnable_tasks")})
	stalled, waiting := byNode(stalls), byNode(runnable)
	return filter(cpus, func(u *use) bool {
		if queue := waiting[u.node]; queue != nil {
			// One of the runnable threads is the one that reads their number.
			threads := queue.mean() - 1
			return threads-u.mean() >= max(workingCPUs, s.at[queueing]*threads)
		}
		return stalled[u.node] != nil && stalled[u.node].mean() >= s.at[queueing]
	}), len(stalls)+len(runnable) > 0, err
}
