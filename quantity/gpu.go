package quantity

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"strobe/internal/cpulist"
	"strobe/internal/units"
	"strobe/metric"
	"strobe/metric/gpuset"
	"strobe/store"
)

// Make is a maker of GPUs, and the set that has an instance for each of them.
type Make struct{ Name, Set string }

// Makes returns those that Strobe samples.
func Makes() []Make { return []Make{{"nvidia", "nvidia_gpu"}, {"amd", "amd_gpu"}} }

// IsGPUSet reports whether a set is that of a make.
func IsGPUSet(set string) bool {
	return slices.ContainsFunc(Makes(), func(m Make) bool { return m.Set == set })
}

// inEachMake returns q with a source in the set of each make.
func inEachMake(q Quantity, s Source) Quantity {
	q.Sources = slices.Grow(q.Sources, len(Makes())+1) // slices may follow
	for _, m := range Makes() {
		s.Set, s.Mean = m.Set, q.Intensive
		q.Sources = append(q.Sources, s)
	}
	return q
}

const (
	utilization = "utilization_pct"
	smActivity  = "sm_active_pct"
	lostState   = "lost_state"
)

// withSlices adds a source for the nodes, and the jobs, that have only MIG slices.
func withSlices(q Quantity, column string) Quantity {
	s := summed(Level(gpuset.Slices.Set, column))
	s.Mean = q.Intensive
	q.Sources = append(q.Sources, s)
	return q
}

// GPU is how much of a node's GPUs is at work: the mean of each one's SM activity or, where it has none, its utilisation.
// The roll-ups keep its extremes under the name of the utilisation, which is all that older rows have.
func GPU() Quantity {
	s := summed(Level("", utilization))
	s.preferred.column, s.lost = smActivity, lostState
	return withSlices(inEachMake(Quantity{Name: "gpu", Title: "GPU use", Unit: units.Percent, Intensive: true}, s), smActivity)
}

// GPUInUse is the share of time in which any work ran on the GPUs, however little of them it filled.
// A slice has no such figure, so its source is the SM activity, which is 0 only if nothing ran.
func GPUInUse() Quantity { return gpuInUse() }

var gpuInUse = shared(func() Quantity {
	s := Level("", utilization)
	s.lost = lostState
	return withSlices(inEachMake(Quantity{Name: "gpu", Unit: units.Percent, Intensive: true}, s), smActivity)
})

// SMActivity is the share of whole GPUs' multiprocessors that had work.
func SMActivity() Quantity { return ofNvidia(smActivity) }

// GPUMemoryActivity is the share of their memory's bandwidth that was used.
func GPUMemoryActivity() Quantity { return ofNvidia("dram_active_pct") }

func ofNvidia(column string) Quantity {
	s := Level(gpuset.Nvidia, column)
	s.Mean = true
	return Quantity{Unit: units.Percent, Intensive: true, Sources: []Source{s}}
}

// GPUMemory is the bytes in use on a node's GPUs. Its capacity is all that they have. For a job
// it may be that of its slices or, where no device is known to be its alone, of its processes.
func GPUMemory() Quantity { return gpuMemory() }

var gpuMemory = shared(func() Quantity {
	const used, total = "memory_used_bytes", "memory_total_bytes"
	s := summed(Level("", used))
	s.Capacity = total
	q := inEachMake(Quantity{Name: "gpu_memory", Title: "GPU memory in use", Unit: units.Bytes}, s)
	s.Set = gpuset.Slices.Set
	processes := Level(gpuset.Jobs.Set, used)
	processes.transient = true
	q.onGPUs = []Source{s, processes}
	return q
})

// GPUPower is that of a node's GPUs.
func GPUPower() Quantity {
	s := summed(Level("", "power_uw"))
	s.Divisor = micro
	return inEachMake(Quantity{Name: "gpu_power", Title: "GPU power", Unit: units.Watts}, s)
}

// GPUSlowdown is the share of time that heat or a power brake held the GPUs back. A
// power cap is the usual state of a busy GPU, and is left out.
func GPUSlowdown() Quantity { return gpuSlowdownQuantity() }

var gpuSlowdownQuantity = shared(func() Quantity {
	const hardware, softwareThermal, hardwareThermal, powerBrake = 8, 32, 64, 128
	reasons := Term{Column: "throttle_reasons_mask", mask: hardware | softwareThermal | hardwareThermal | powerBrake}
	return inEachMake(Quantity{Intensive: true}, Source{Terms: []Term{reasons}})
})

// GPUClock is the mean frequency of the GPUs' compute units, in hertz.
func GPUClock() Quantity { return gpuClockQuantity() }

var gpuClockQuantity = shared(func() Quantity { return inEachMake(Quantity{Intensive: true}, Level("", "core_clock_hz")) })

// GPUs says which of a set's GPUs are a job's. For slices and processes, it has only the Numbers.
type GPUs struct {
	// Devices has, for each node, the sorted addresses of those that have rows.
	Devices map[string][]string
	// Numbers has the positions of the job's own among them. It is empty where the job has none
	// or they are Unknown, and nil where they are the job's only in that it had the whole node.
	Numbers map[string][]int
	// Unknown has the reason, on the nodes where it cannot be told which are the job's.
	Unknown map[string]string
	// SecondDies has the Devices whose power is counted with another's.
	SecondDies map[string][]string
	// instances has the job's own, in the sets of slices and of processes.
	instances map[string][]string
	// onlyListed means that a node which instances lacks has none of the job's, even if the job had all of it.
	onlyListed bool
	// shared has the nodes that held another job too.
	shared map[string]bool
	// unsampled has the job's GPUs, on the nodes where none of them is among the Devices.
	unsampled map[string][]string
	// lostSpares has, by node and address, the GPUs that are not the job's and were lost while it ran.
	lostSpares map[[2]string]bool
}

// IsOwn reports whether a GPU is known to be the job's.
func (g GPUs) IsOwn(node, instance string) bool {
	if own, listed := g.instances[node]; listed || g.onlyListed {
		return slices.Contains(own, instance)
	}
	return g.Numbers[node] == nil || slices.Contains(g.Numbers[node], slices.Index(g.Devices[node], instance))
}

func (g GPUs) setInstances(node string, own []string) {
	g.instances[node], g.Numbers[node] = own, []int{}
	for i := range own {
		g.Numbers[node] = append(g.Numbers[node], i)
	}
}

// isMetered reports whether a GPU counts toward the job's Power. All that a node draws is its only job's.
func (g GPUs) isMetered(node, instance string) bool {
	return !g.shared[node] && !g.lostSpares[[2]string{node, instance}] || g.IsOwn(node, instance)
}

// JobGPUs returns a job's GPUs, by the set that has their rows.
func JobGPUs(ctx context.Context, data Data, job *metric.Job) (map[string]GPUs, error) {
	bySet, partitioned := map[string]GPUs{}, map[string]bool{}
	sampled := map[string]int{}
	for _, m := range Makes() {
		devices, err := sampledGPUs(ctx, data, m.Set, job, partitioned)
		if err != nil {
			return nil, err
		}
		bySet[m.Set] = GPUs{
			Devices: devices, Numbers: map[string][]int{}, Unknown: map[string]string{},
			shared: map[string]bool{}, unsampled: map[string][]string{}, SecondDies: map[string][]string{},
			lostSpares: map[[2]string]bool{},
		}
		if err := bySet[m.Set].findSecondDies(ctx, data, m.Set, job); err != nil {
			return nil, err
		}
		for node := range devices {
			sampled[node] += len(devices[node])
		}
	}
	for _, set := range []string{gpuset.Slices.Set, gpuset.Jobs.Set} {
		bySet[set] = GPUs{Numbers: map[string][]int{}, instances: map[string][]string{}, onlyListed: set == gpuset.Jobs.Set}
	}
	if len(sampled) == 0 {
		return bySet, nil
	}
	holdings := map[string]gpuHolding{}
	for node, spans := range job.SpansByNode() {
		if sampled[node] == 0 {
			continue
		}
		holdings[node] = holdingOf(spans)
	}
	cpus, err := cpusOfLoneJob(ctx, data, job, holdings)
	if err != nil {
		return nil, err
	}
	for node, h := range holdings {
		// Where GPUs are not handed out, a job that asks for none may still use those of its whole node.
		if h.mayBeWholeNode() && (h.cpus == 0 || cpus[node] > 0 && float64(h.cpus) >= cpus[node]) {
			continue
		}
		if GivenNoGPUs(job) && h.count == 0 && !h.isNamed() {
			h = gpuHolding{evidence: metric.GPUsNone, shared: h.shared}
		}
		for _, m := range Makes() {
			bySet[m.Set].resolve(node, &h, h.hasAll() || h.hasAllSampled(sampled[node]), partitioned[node])
		}
	}
	if err := resolveByProcesses(ctx, data, job, bySet, holdings); err != nil {
		return nil, err
	}
	for _, m := range Makes() {
		if err := bySet[m.Set].findLostSpares(ctx, data, m.Set, job); err != nil {
			return nil, err
		}
	}
	return bySet, nil
}

func (g GPUs) resolve(node string, h *gpuHolding, hasAll, partitioned bool) {
	g.Numbers[node], g.shared[node] = []int{}, h.shared
	// Slices are counted and numbered as GPUs are, and the node may not have seen them.
	byCounting := h.evidence == metric.GPUsByNumber || !h.isNamed()
	switch {
	case len(g.Devices[node]) == 0:
	case partitioned && byCounting && h.count > 0:
		g.Unknown[node] = whyPartitioned
	case hasAll || h.isNamed():
		for i, address := range g.Devices[node] {
			if !h.isNamed() || slices.Contains(h.addresses, address) {
				g.Numbers[node] = append(g.Numbers[node], i)
			}
		}
		if len(h.addresses) > 0 && len(g.Numbers[node]) == 0 {
			g.unsampled[node] = h.addresses
		}
	default:
		g.Unknown[node] = h.whyUnknown()
	}
}

// sampledGPUs returns those of a set that have rows in a job. It marks the nodes on which
// one has no utilisation though its memory is known, as is so with MIG.
func sampledGPUs(ctx context.Context, data Data, set string, job *metric.Job, partitioned map[string]bool) (map[string][]string, error) {
	nodes := job.Nodes()
	if len(nodes) == 0 {
		return nil, nil
	}
	devices, err := Instances(ctx, data, set, nodes, job.Start, job.End)
	use, memory := GPUInUse().Sources[0], GPUMemory().Sources[0]
	if schema := data.Schema(set); err != nil || len(devices) == 0 || !use.Fits(schema) || !memory.Fits(schema) {
		return devices, err
	}
	// The mode cannot change under a job, so its first rows tell.
	rows := store.Query{Set: set, Metrics: []string{use.Terms[0].Column, memory.Terms[0].Column}, Nodes: nodes, From: job.Start, To: max(1, job.Start), Margin: Margin}
	hasUse, hasMemory := map[[2]string]bool{}, map[[2]string]bool{}
	for s, err := range data.Scan(ctx, rows) {
		if err != nil {
			return nil, fmt.Errorf("reading set %s: %w", set, err)
		}
		gpu := [2]string{s.Node, s.Instance}
		hasUse[gpu] = hasUse[gpu] || slices.Contains(s.Columns[0].Known, true)
		hasMemory[gpu] = hasMemory[gpu] || slices.Contains(s.Columns[1].Known, true)
	}
	for gpu, known := range hasMemory {
		partitioned[gpu[0]] = partitioned[gpu[0]] || known && !hasUse[gpu]
	}
	return devices, nil
}

// cpusOfLoneJob returns how many CPUs those nodes have that the job may have had whole.
func cpusOfLoneJob(ctx context.Context, data Data, job *metric.Job, holdings map[string]gpuHolding) (map[string]float64, error) {
	cpus := map[string]float64{}
	reader := Reader{Data: data, Rows: store.Query{From: job.Start, To: max(1, job.Start), Margin: Margin}}
	for node, h := range holdings {
		if h.mayBeWholeNode() && h.cpus > 0 {
			reader.Rows.Nodes = append(reader.Rows.Nodes, node)
		}
	}
	if len(reader.Rows.Nodes) == 0 {
		return cpus, nil
	}
	reader.Emit = func(_ *Source, stretch *Stretch) bool {
		cpus[stretch.Node] = stretch.Points[len(stretch.Points)-1].Value
		return true
	}
	return cpus, reader.Read(ctx, OnlineCPUs().in(data))
}

// UnknownGPUs returns why it cannot be told what a job did with a node's GPUs, or "".
func UnknownGPUs(bySet map[string]GPUs, node string) string {
	if len(bySet[gpuset.Slices.Set].Numbers[node]) > 0 {
		return ""
	}
	var unsampled []string
	for _, m := range Makes() {
		g := bySet[m.Set]
		switch {
		case g.Unknown[node] != "":
			return g.Unknown[node]
		case len(g.Numbers[node]) > 0:
			return ""
		case g.unsampled[node] != nil:
			unsampled = g.unsampled[node]
		}
	}
	if unsampled != nil {
		return "the job's GPUs are not sampled: " + strings.Join(unsampled, ", ")
	}
	return ""
}

// OnGPUs returns q for only a job's GPUs. Quantities of other things stay as they are.
func (q Quantity) OnGPUs(bySet map[string]GPUs) Quantity {
	isOfGPUs := func(s *Source) bool {
		_, found := bySet[s.Set]
		return found
	}
	if len(q.addends)+len(q.onGPUs) == 0 && !q.hasSource(isOfGPUs) {
		return q
	}
	if bySet != nil && len(q.onGPUs) > 0 {
		q.Sources, q.onGPUs = slices.Concat(q.Sources, q.onGPUs), nil
	}
	q.addends = slices.Clone(q.addends)
	for i := range q.addends {
		q.addends[i].Match = bySet[q.addends[i].Set].isMetered
	}
	return q.edit(func(s *Source) bool {
		switch g, ok := bySet[s.Set]; {
		case ok && s.meter != "":
			s.Match = g.isMetered
		case ok:
			s.Match = g.IsOwn
		}
		return true
	})
}

// NumbersByNode returns the CPUs that a job's spans list, for the nodes that have a list.
func NumbersByNode(job *metric.Job, list func(*metric.Span) string) map[string][]int {
	byNode := map[string][]int{}
	for i := range job.Spans {
		span := &job.Spans[i]
		if numbers, _ := cpulist.Parse(list(span)); numbers != nil {
			byNode[span.Node] = slices.Sorted(slices.Values(append(byNode[span.Node], numbers...)))
		}
	}
	return byNode
}
