package score

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/findings"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

// measureRequests returns what the run asked for, used and needs, with no suggestions yet.
func (s *scorer) measureRequests(ctx context.Context) ([]Request, error) {
	var requests []Request
	for _, measureOne := range []func(context.Context) (Request, error){s.measureMemory, s.measureTime, s.measureCPUs, s.measureGPUs} {
		r, err := measureOne(ctx)
		if err != nil {
			return nil, err
		}
		requests = append(requests, r)
	}
	if doubt := s.whyIncomplete(requests[0].Basis.Exceeded); doubt != "" {
		for i := range requests {
			requests[i].AtLeast, requests[i].Basis.Doubt = true, doubt
		}
	}
	return calc.Filter(requests, func(r Request) bool { return r.Requested != nil || r.Used != nil }), nil
}

const (
	endedInError   = "it ended in an error"
	ranOutOfMemory = "it ran out of memory"
	partScored     = "only a part of the job was scored"
)

// whyIncomplete says why the run may not have done all its work, or nothing if it has.
func (s *scorer) whyIncomplete(killed bool) string {
	job := s.Run
	switch {
	case !s.IsWhole():
		return partScored
	case killed:
		return ranOutOfMemory
	case job.Running:
		return "it is still running"
	case findings.MetTimeLimit(job):
		return "it met its time limit"
	case job.State == "CANCELLED":
		return "it was cancelled"
	case job.State != "" && job.State != "COMPLETED" && job.State != "FAILED" || strings.HasSuffix(job.ExitCode, ":9") || job.ExitCode == "137:0":
		return "it was stopped early"
	case job.State == "FAILED" || job.ExitCode != "" && job.ExitCode != "0:0":
		return endedInError
	case job.State == "" && job.ExitCode == "" && len(job.Allocations) > 0:
		return "the scheduler has not said how it ended"
	case job.Damaged:
		return "a record of the job is damaged"
	}
	return ""
}

func (s *scorer) measureTime(context.Context) (Request, error) {
	r := Request{Resource: RequestTime, Requested: unlessZero(float64(s.Run.TimeLimitSeconds)), Used: tidy(s.Seconds())}
	r.Basis.Needed, r.Basis.Exceeded = orZero(r.Used), s.IsWhole() && findings.MetTimeLimit(s.Run)
	if s.Run.Attempt > 1 {
		r.Basis.Doubt = "it was requeued, and may have gone on from a checkpoint"
	}
	return r, nil
}

func (s *scorer) measureGPUs(ctx context.Context) (Request, error) {
	r := Request{Resource: RequestGPUs}
	given := s.allocatedByNode(func(span *metric.Span) float64 { return float64(span.GPUs) })
	seen, working := map[string]float64{}, map[string]float64{}
	var inUse, memory []measure.Probe
	if s.hasOwnGPUs() {
		inUse, memory = s.Probes(quantity.GPUInUse()), s.Probes(quantity.GPUMemory())
	}
	for i, probe := range inUse {
		own := s.GPUs[probe.Set].Numbers
		nodes := calc.Filter(s.Nodes, func(node string) bool { return own[node] != nil })
		if len(nodes) == 0 {
			continue
		}
		tracks, err := s.Read(ctx, nodes, measure.Apart(probe.Source))
		if err != nil {
			return r, err
		}
		uses := s.Uses(tracks, nil)
		filled, err := s.filledGPUs(ctx, memory[i], calc.Filter(uses, func(u *measure.Use) bool { return u.Peak == 0 }))
		if err != nil {
			return r, err
		}
		for _, u := range uses {
			given[u.Node] = max(given[u.Node], float64(len(own[u.Node])))
			seen[u.Node]++
			if u.Peak > 0 || filled[[2]string{u.Node, u.Instance}] {
				working[u.Node]++
			}
		}
	}
	r.Requested, r.Basis.Needed = unlessZero(highest(given)), highest(working)
	if len(seen) > 0 {
		r.Used = new(r.Basis.Needed)
	}
	if slices.ContainsFunc(s.Nodes, func(node string) bool { return seen[node] < given[node] }) {
		r.Basis.Doubt = "not all of its GPUs were measured"
	}
	return r, nil
}

func (s *scorer) hasOwnGPUs() bool {
	for _, gpus := range s.GPUs {
		if len(gpus.Numbers) > 0 {
			return true
		}
	}
	return false
}

// filledGPUs returns those of some GPUs, by node and instance, that held data. Their kernels may have been too short to be seen.
func (s *scorer) filledGPUs(ctx context.Context, memory measure.Probe, quiet []*measure.Use) (map[[2]string]bool, error) {
	// An empty GPU has less than this in use, by its driver.
	const leastBytes = 1 << 30
	var nodes []string
	for _, u := range quiet {
		nodes = append(nodes, u.Node)
	}
	slices.Sort(nodes)
	tracks, err := s.Read(ctx, slices.Compact(nodes), measure.Apart(memory.Source))
	filled := map[[2]string]bool{}
	for _, t := range tracks {
		filled[[2]string{t.Node, t.Instance}] = peakOf(t) >= leastBytes
	}
	return filled, err
}

// heedFindings keeps the requests from contradicting the findings.
func heedFindings(requests []Request, found []findings.Finding) {
	has := func(kind string) bool {
		return slices.ContainsFunc(found, func(f findings.Finding) bool { return f.Kind == kind })
	}
	shows := func(figure string) bool {
		return slices.ContainsFunc(found, func(f findings.Finding) bool { return f.Evidence[figure] > 0 })
	}
	// A finding of idle CPUs beside a wait for the disk says that they were spare all the same.
	heldUp := has("metadata_heavy") || has("small_io") || has("memory_bandwidth_bound") || has("memory_pressure") ||
		shows("disk_wait_pct") && !shows("allocated_cpus")
	for i := range requests {
		r := &requests[i]
		if r.Resource == RequestTime {
			// Later runs are advised from this one's need.
			r.Basis.Needed = max(0, r.Basis.Needed-findings.HungSeconds(found))
		}
		switch {
		case has("out_of_memory"):
			// The kill may be known only from the node's count.
			r.AtLeast, r.Basis.Doubt = true, cmp.Or(r.Basis.Doubt, ranOutOfMemory)
			r.Basis.Exceeded = r.Basis.Exceeded || r.Resource == RequestMemory && r.Basis.Doubt != partScored
		case has("node_fault"):
			r.AtLeast, r.Basis.Doubt = true, "hardware failed under it"
			r.Basis.Exceeded = r.Basis.Exceeded && !shows("ended_job")
		case has("hang"):
			r.AtLeast, r.Basis.Doubt = true, "it hung"
			if r.Resource == RequestTime {
				// With more time, a job that never came out of it would only have hung for longer.
				r.Basis.Exceeded = r.Basis.Exceeded && !shows("hung_at_end")
			}
		case r.Resource == RequestTime && shows("left_idle"):
			r.Basis.Exceeded, r.Basis.Doubt = false, "it was left idle until its time ran out"
		case r.Resource == RequestCPUs && heldUp:
			r.Basis.Doubt = cmp.Or(r.Basis.Doubt, "its CPUs were held up by I/O or memory")
		case r.Resource == RequestCPUs && shows("waiting_gpus"):
			r.Basis.Doubt = cmp.Or(r.Basis.Doubt, "its GPUs waited for input, which CPUs may have to fetch or prepare")
		case r.Resource == RequestCPUs && has("bad_pinning"):
			r.Basis.Doubt = cmp.Or(r.Basis.Doubt, "its threads were crowded onto a few of its CPUs")
		case r.Resource == RequestMemory && has("memory_pressure"):
			r.Basis.Strained, r.Basis.Doubt = true, cmp.Or(r.Basis.Doubt, "it waited for memory")
		case r.Resource == RequestMemory && has("memory_growth"):
			r.Basis.Strained, r.Basis.Doubt = true, cmp.Or(r.Basis.Doubt, "it came close to its limit")
		}
	}
}

// allocatedByNode returns the most that the job had of something on each node.
func (s *scorer) allocatedByNode(amount func(*metric.Span) float64) map[string]float64 {
	given := map[string]float64{}
	for i := range s.Part.Spans {
		span := &s.Part.Spans[i]
		given[span.Node] = max(given[span.Node], amount(span))
	}
	return given
}

func peakOf(t *measure.Track) (peak float64) {
	for i := range t.Tallies {
		peak = max(peak, t.Tallies[i].Peak)
	}
	return peak
}

// isJobsAlone reports whether a track holds no other job's use.
func isJobsAlone(t *measure.Track) bool {
	return !slices.ContainsFunc(t.Tallies, func(tally measure.Tally) bool { return t.Mixed(&tally.Span) })
}

func highest(byNode map[string]float64) (most float64) {
	for _, value := range byNode {
		most = max(most, value)
	}
	return most
}

func unlessZero(x float64) *float64 {
	if x == 0 || !calc.IsFinite(x) {
		return nil
	}
	return &x
}
