package findings

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"strobe/internal/words"
	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

const (
	// A node whose CPUs are busier than this has too few idle ones to matter.
	roomToSpare = 0.8
	// mostNodesByCPU bounds the nodes whose CPUs are read one by one, which costs a hundred times their totals.
	mostNodesByCPU = 16
)

// badPinning needs both queueing and idle CPUs. Either alone has other causes.
func (s *examiner) badPinning(ctx context.Context) (verdict, error) {
	cpus := calc.Filter(limited(s.Resource("cpu")), func(u *measure.Use) bool { return !u.Unused })
	suspects := calc.Filter(cpus, func(u *measure.Use) bool { return u.Share() < roomToSpare && u.Mean() >= workingCPUs && u.Limit >= 2 })
	queued, known, err := s.queueing(ctx, suspects)
	if err != nil {
		return verdict{}, err
	}
	anyQueued := len(queued) > 0
	// On a shared node, only the job's own CPUs say anything of it.
	queued = calc.Filter(queued, func(u *measure.Use) bool { return !u.Span.Shared || u.Span.CPUList != "" })
	slices.SortStableFunc(queued, func(a, b *measure.Use) int { return cmp.Compare(a.Share(), b.Share()) })
	examined := queued[:min(len(queued), mostNodesByCPU)]
	probe := measure.Apart(quantity.EachCPU())
	probe.Match = s.matchOwnCPUs()
	tracks, err := s.Read(ctx, nodesOf(examined), probe)
	if err != nil {
		return verdict{}, err
	}
	for _, t := range tracks {
		t.Own = true
	}
	each := s.Uses(tracks, nil)
	v := verdict{checked: len(cpus) > 0 && (len(suspects) == 0 || known) && (!anyQueued || len(each) > 0)}

	const saturated, unused = 0.8, 0.1
	var pinned []*measure.Use
	var full, idle, all int
	for _, u := range examined {
		own := calc.Filter(each, func(cpu *measure.Use) bool { return cpu.Node == u.Node })
		busy := len(calc.Filter(own, func(cpu *measure.Use) bool { return cpu.Mean() >= saturated }))
		// Without a list, the idle CPUs may be those that the job was not given.
		spare := len(calc.Filter(own, func(cpu *measure.Use) bool { return cpu.Mean() < unused })) - max(0, len(own)-int(u.Limit))
		if busy > 0 && float64(spare) >= (1-roomToSpare)*u.Limit {
			pinned = append(pinned, u)
			if len(pinned) == 1 {
				full, idle, all = busy, spare, int(u.Limit)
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
		costing(s.costOn(pinned, s.unusedShare)).
		saying("Threads queued for some CPUs while others stayed idle, on %s. On %s they crowded onto %d of the job's %d CPUs and left %d unused.%s",
			nameUses(pinned), pinned[0].Node, full, all, idle, more).
		advising("Let the threads use all %d CPUs: give each rank as many as it has threads (srun --cpus-per-task, mpirun --map-by slot:PE=N), "+
			"and check OMP_PROC_BIND and OMP_PLACES.", all))
	return v, nil
}

// queueing returns the nodes on which threads waited for a CPU, by the job's
// pressure or else by the node's run queue, and whether any could tell.
func (s *examiner) queueing(ctx context.Context, cpus []*measure.Use) (queued []*measure.Use, known bool, err error) {
	nodes := nodesOf(cpus)
	all, isRead := s.pressures[cpuWait]
	stalls := calc.Filter(all, func(u *measure.Use) bool {
		_, wanted := slices.BinarySearch(nodes, u.Node)
		return wanted
	})
	if !isRead {
		stalls, err = s.readUses(ctx, nodes, quantity.CPUStall())
		if err != nil {
			return nil, false, err
		}
	}
	runnable, err := s.readUses(ctx, without(nodes, stalls), quantity.RunnableThreads())
	stalled, waiting := byNode(stalls), byNode(runnable)
	return calc.Filter(cpus, func(u *measure.Use) bool {
		if queue := waiting[u.Node]; queue != nil {
			// One of the runnable threads is the one that reads their number.
			threads := queue.Mean() - 1
			return threads-u.Mean() >= max(workingCPUs, s.at.of(queueing)*threads)
		}
		return stalled[u.Node] != nil && stalled[u.Node].Mean() >= s.at.of(queueing)
	}), len(stalls)+len(runnable) > 0, err
}

// matchOwnCPUs matches the job's CPUs, or all of a node where they are unknown.
func (s *examiner) matchOwnCPUs() func(node, instance string) bool {
	lists := quantity.NumbersByNode(s.Part, func(span *metric.Span) string { return span.CPUList })
	return func(node, instance string) bool {
		number, ok := quantity.CPUNumber(instance)
		return ok && (lists[node] == nil || slices.Contains(lists[node], number))
	}
}
