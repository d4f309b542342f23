package quantity

import (
	"context"
	"maps"
	"slices"

	"strobe/internal/cpulist"
	"strobe/internal/units"
	"strobe/metric"
)

// Make is a maker of GPUs, and the set that has an instance for each of them.
type Make struct{ Name, Set string }

// Makes returns those that Strobe samples. On a node with several, a scheduler's numbers are of the first.
func Makes() []Make { return []Make{{"nvidia", "nvidia_gpu"}, {"amd", "amd_gpu"}} }

// inEachMake returns q with a source in the set of each make.
func inEachMake(q Quantity, s Source) Quantity {
	for _, m := range Makes() {
		s.Set, s.Mean = m.Set, q.Intensive
		q.Sources = append(q.Sources, s)
	}
	return q
}

// GPU is the mean utilisation of a node's GPUs.
func GPU() Quantity {
	q := Quantity{Name: "gpu", Title: "GPU utilisation", Unit: units.Percent, Intensive: true}
	return inEachMake(q, summed(Level("", "utilization_pct")))
}

// GPUMemory is the bytes in use on a node's GPUs. Its capacity is all that they have.
func GPUMemory() Quantity {
	s := summed(Level("", "memory_used_bytes"))
	s.Capacity = "memory_total_bytes"
	return inEachMake(Quantity{Name: "gpu_memory", Title: "GPU memory in use", Unit: units.Bytes}, s)
}

// gpuPower is that of a node's GPUs.
func gpuPower() Quantity {
	s := summed(Level("", "power_uw"))
	s.Divisor = micro
	return inEachMake(Quantity{Name: "gpu_power", Title: "GPU power", Unit: units.Watts}, s)
}

// GPUSlowdown is the share of time that heat or a power brake held the GPUs back. A
// power cap is the usual state of a busy GPU, and is left out.
func GPUSlowdown() Quantity {
	const hardware, softwareThermal, hardwareThermal, powerBrake = 8, 32, 64, 128
	reasons := Term{Column: "throttle_reasons_mask", mask: hardware | softwareThermal | hardwareThermal | powerBrake}
	return inEachMake(Quantity{Intensive: true}, Source{Terms: []Term{reasons}})
}

// GPUs says which of one make's GPUs are a job's.
type GPUs struct {
	// Numbers has the job's, on the nodes where they are known.
	Numbers map[string][]int
	// Devices has all of them on the nodes where the job was given any. They are
	// numbered in the order of their PCI addresses.
	Devices map[string][]string
}

// IsOwn reports whether a GPU is the job's, or may be.
func (g GPUs) IsOwn(node, instance string) bool {
	return g.Numbers[node] == nil || slices.Contains(g.Numbers[node], slices.Index(g.Devices[node], instance))
}

// JobGPUs returns a job's GPUs, by the set of their make.
func JobGPUs(ctx context.Context, data Data, job *metric.Job) (map[string]GPUs, error) {
	numbers := NumbersByNode(job, func(span *metric.Span) string { return span.GPUList })
	var allocated []string
	for i := range job.Spans {
		if span := &job.Spans[i]; span.GPUs > 0 || numbers[span.Node] != nil {
			allocated = append(allocated, span.Node)
		}
	}
	bySet := map[string]GPUs{}
	for _, m := range Makes() {
		g := GPUs{Numbers: maps.Clone(numbers)}
		if len(allocated) > 0 {
			var err error
			g.Devices, err = Instances(ctx, data, m.Set, allocated, job.Start, job.End)
			if err != nil {
				return nil, err
			}
		}
		maps.DeleteFunc(numbers, func(node string, _ []int) bool { return len(g.Devices[node]) > 0 })
		bySet[m.Set] = g
	}
	return bySet, nil
}

// OnGPUs returns q for only a job's GPUs. Quantities of other things stay as they are.
func (q Quantity) OnGPUs(bySet map[string]GPUs) Quantity {
	return q.edit(func(s *Source) bool {
		if g, ok := bySet[s.Set]; ok {
			s.Match = g.IsOwn
		}
		return true
	})
}

// NumbersByNode returns the CPUs or GPUs that a job's spans list, for the nodes that have a list.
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
