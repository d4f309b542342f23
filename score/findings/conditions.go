package findings

import (
	"cmp"
	"context"
	"slices"

	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

// Conditions are the figures by which one run's speed can be explained against another's,
// by names that end in their unit. What is unknown is left out.
type Conditions map[string]float64

// The names of the conditions.
const (
	// ioBytes is what the job read and wrote.
	ioBytes = "io_bytes"
	// ioSeconds is for how long it moved 1 MB/s or more.
	ioSeconds = "io_seconds"
	// ioWait is the share of its time that it lost to I/O, as for `io_stall`.
	ioWait = "io_wait_pct"
	// cpuWait is the share of its time in which a thread waited for a CPU. It needs cgroup v2.
	cpuWait = "cpu_wait_pct"
	// memoryWait is the share of its time in which a thread waited for reclaim or swap.
	memoryWait = "memory_wait_pct"
	// cpuClock is the mean clock of the CPUs on its slowest node.
	cpuClock = "cpu_clock_hz"
	// gpuClock is the mean clock of the GPUs on its slowest node.
	gpuClock = "gpu_clock_hz"
	// throttled is the share of the time for which its worst node was throttled.
	throttled = "throttled_pct"
	// sharedTime is the share of its time on nodes that also ran another job.
	sharedTime = "shared_pct"
	// othersCPUs is the most CPUs that other work kept busy on one node, on average, among the 16 nodes on which the job used
	// least.
	othersCPUs = "others_cpus"
)

// ConditionNames returns those that a run may have.
func ConditionNames() []string {
	return []string{ioBytes, ioSeconds, ioWait, cpuWait, memoryWait, cpuClock, gpuClock, throttled, sharedTime, othersCPUs}
}

func (c Conditions) set(name string, value float64) {
	const digits = 4
	if rounded := calc.Round(value, digits); rounded != nil {
		c[name] = *rounded
	}
}

// measureConditions returns none for a run of which too little was measured.
func (s *examiner) measureConditions(ctx context.Context) (Conditions, error) {
	if s.Figures == nil || s.Undated() {
		return nil, nil
	}
	c := Conditions{}
	s.pressures, s.clocks = map[string][]*measure.Use{}, map[string][]*measure.Use{}
	for _, add := range []func(context.Context, Conditions) error{s.measureWaits, s.measureClocks, s.measureNeighbours} {
		if err := add(ctx, c); err != nil {
			return nil, err
		}
	}
	s.measureIO(c) // it needs the pressures
	return c, nil
}

func meanOf(uses []*measure.Use) float64 { return calc.Mean(calc.Values(uses, (*measure.Use).Mean)) }

func (s *examiner) measureIO(c Conditions) {
	var shared, local float64
	covered := calc.Filter(s.FileSystems, func(f *measure.FileSystem) bool {
		return s.covers(f, f.Bytes[quantity.Read]) || s.covers(f, f.Bytes[quantity.Write])
	})
	var isActive [measure.TraceSlices]bool
	active := 0
	for _, f := range covered {
		if bytes := totalOf(slices.Concat(f.Bytes[:]...)); f.Origin == measure.LocalDisks {
			local += bytes
		} else {
			shared += bytes
		}
		for i := range measure.TraceSlices {
			if !isActive[i] && f.Trace.Sum(i) >= workingIO {
				isActive[i] = true
				active++
			}
		}
	}
	if len(covered) > 0 {
		// A job's own count can include what it moved on network file systems, so the two are not added.
		c.set(ioBytes, max(shared, local))
		c.set(ioSeconds, s.Seconds()*float64(active)/measure.TraceSlices)
	}
	var lost []float64
	if s.MostNodes(len(s.waits)) {
		cpus := byNode(s.Resource("cpu").Uses)
		lost = append(lost, calc.Mean(calc.Values(s.waits, func(u *measure.Use) float64 { return s.lostToDisk(u, cpus[u.Node]) })))
	}
	stalls, judged := s.allStalls()
	if len(judged) > 0 {
		lost = append(lost, calc.Sum(calc.Values(calc.Filter(stalls, (*stall).isOfIO), func(st *stall) float64 { return st.lost })))
	}
	if len(lost) > 0 {
		c.set(ioWait, 100*min(1, slices.Max(lost)))
	}
}

func (s *examiner) measureWaits(ctx context.Context, c Conditions) error {
	for name, q := range map[string]quantity.Quantity{cpuWait: quantity.CPUStall(), memoryWait: quantity.MemoryStall()} {
		uses, err := s.readUses(ctx, s.Nodes, q)
		if err != nil {
			return err
		}
		s.pressures[name] = uses
		if s.MostNodes(len(uses)) {
			c.set(name, 100*min(1, meanOf(uses)))
		}
	}
	return nil
}

// measureClocks takes the slowest node's, which sets the pace.
func (s *examiner) measureClocks(ctx context.Context, c Conditions) error {
	cpus := quantity.CPUClock()
	cpus.Match = s.matchOwnCPUs()
	tracks, err := s.Read(ctx, s.Nodes, measure.Probe{Source: cpus})
	if err != nil {
		return err
	}
	for _, t := range tracks {
		t.Own = !slices.ContainsFunc(t.Tallies, func(tally measure.Tally) bool { return tally.Span.CPUList == "" })
	}
	gpus, err := s.readUses(ctx, s.Nodes, quantity.GPUClock())
	if err != nil {
		return err
	}
	for name, uses := range map[string][]*measure.Use{cpuClock: s.Uses(tracks, nil), gpuClock: gpus} {
		if used := calc.Filter(uses, func(u *measure.Use) bool { return !u.Unused && u.Total > 0 }); len(used) > 0 {
			s.clocks[name] = used
			c.set(name, slices.Min(calc.Values(used, (*measure.Use).Mean)))
		}
	}
	if uses := slices.Concat(s.hotCPUs, s.hotGPUs); len(uses) > 0 {
		c.set(throttled, 100*min(1, calc.Greatest(uses, (*measure.Use).Mean).Mean()))
	}
	return nil
}

func (s *examiner) measureNeighbours(ctx context.Context, c Conditions) error {
	var shared, all float64
	// The spans of s.Spans also count as shared where the job had a part of a node to itself.
	for _, span := range s.Part.Spans {
		seconds := span.To.Sub(span.From).Seconds()
		all += seconds
		if span.Shared {
			shared += seconds
		}
	}
	c.set(sharedTime, 100*shared/all)
	if s.Step != "" {
		return nil // the job's other steps are no neighbours
	}
	tracks := measure.ByNode(s.Resource("cpu").Tracks)
	own := calc.Filter(s.Resource("cpu").Uses, func(u *measure.Use) bool { return tracks[u.Node].Own && !u.Unused })
	// Reading all of a wide job's nodes again would be dear, and other work shows most where the job got least.
	slices.SortStableFunc(own, func(a, b *measure.Use) int { return cmp.Compare(a.Mean(), b.Mean()) })
	own = own[:min(len(own), mostNodesByCPU)]
	whole, err := s.ReadFirst(ctx, nodesOf(own), s.Probes(quantity.CPU().OfNodes())...)
	for _, t := range whole {
		t.Own = true
	}
	if nodes, mine := s.Uses(whole, nil), byNode(own); len(nodes) > 0 {
		c.set(othersCPUs, max(0, slices.Max(calc.Values(nodes, func(u *measure.Use) float64 { return u.Mean() - mine[u.Node].Mean() }))))
	}
	return err
}
