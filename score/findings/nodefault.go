package findings

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/quantity"
	"strobe/score/faults"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

// FaultLimits returns the thresholds that a node's health shares with findings.
func (c *Config) FaultLimits() faults.Limits {
	at := c.thresholds()
	return faults.Limits{Throttled: at.of(throttledTime), FabricErrors: at.of(fabricErrors), CorrectedErrors: at.of(correctedErrors)}
}

// readFaults looks at the job's memory and its own GPUs. It reads links only to explain a bad end, as slow_node has the rest.
func (s *examiner) readFaults(ctx context.Context) (err error) {
	search := faults.Search{Limits: s.limits, Parts: []faults.Part{faults.Memory, faults.GPUs}, Nodes: s.Nodes, Period: s.Period()}
	if s.endedBadly() {
		search.Parts = append(search.Parts, faults.Links)
	}
	search.Held = func(node, set, instance string) metric.Periods {
		if quantity.IsGPUSet(set) && !s.mayHoldGPU(node, set, instance) {
			return nil
		}
		var held []metric.Period
		for _, span := range s.Spans[node] {
			if !span.Unused {
				held = append(held, s.Part.Suspensions.Gaps(span.From, span.To)...)
			}
		}
		return metric.Union(held)
	}
	s.hardware, err = faults.Find(ctx, s.Source, search)
	return err
}

func (s *examiner) endedBadly() bool {
	return s.hasEnded() && !ranToEnd(s.Part) && !hasState(s.Part, "PREEMPTED")
}

// isShared goes by the run's own spans, as s.Spans also count a part of a node that no other job was on.
func (s *examiner) isShared(node string) bool {
	return slices.ContainsFunc(s.Part.Spans, func(span metric.Span) bool { return span.Node == node && span.Shared })
}

// mayHoldGPU is wider than what is scored. A GPU that the job shares, or has a slice of, fails under it too.
func (s *examiner) mayHoldGPU(node, set, instance string) bool {
	isNamed := slices.ContainsFunc(s.Spans[node], func(span metric.Span) bool { return slices.Contains(span.GPUDevices(), instance) })
	isUnknownAndAlone := s.GPUs[set].Unknown[node] != "" && s.endedBadly() && !s.isShared(node)
	return isNamed || isUnknownAndAlone || s.GPUs[set].IsOwn(node, instance)
}

// usedGPUs reports whether the job asked for a node's GPUs, or worked on them. One that has a whole node may do neither.
// Where their use is unknown, a fault that began under the job counts.
func (s *examiner) usedGPUs(f *faults.Fault) bool {
	if s.GPUs[f.Set].Numbers[f.Node] != nil {
		return true
	}
	tracks := calc.Filter(s.Resource("gpu").Tracks, func(t *measure.Track) bool { return t.Node == f.Node && t.Measured() })
	if len(tracks) == 0 {
		return !f.Inherited
	}
	return slices.ContainsFunc(tracks, func(t *measure.Track) bool { return t.Total() > 0 })
}

// explainsEnd reports whether a fault was recent enough to have ended the job.
func (s *examiner) explainsEnd(f *faults.Fault) bool {
	// Ranks wait this long for one that has died, with PyTorch's longest default.
	const longestWait = 30 * time.Minute
	return s.endedBadly() && s.Part.End.Sub(f.To) <= longestWait
}

// struckJob reports whether a fault was in something that the job relied on.
func (s *examiner) struckJob(f faults.Fault) bool {
	switch {
	case !f.Fatal:
		return false
	case quantity.IsGPUSet(f.Set):
		// A GPU that is merely due for service may work well.
		return s.usedGPUs(&f) && (!f.Inherited || f.Kind == faults.GPULost)
	case f.Kind == faults.LinkDown:
		// Traffic survives a short outage, so the port must have been down until close to the end.
		return !f.Inherited && (!f.Over || s.Part.End.Sub(f.To) < time.Minute)
	}
	// On a shared node, the bad memory may have been another job's.
	return s.explainsEnd(&f) || !s.isShared(f.Node)
}

func (s *examiner) nodeFault(ctx context.Context) (verdict, error) {
	v := verdict{checked: len(s.hardware.Read) > 0}
	struck := calc.Filter(s.hardware.Faults, s.struckJob)
	nodeFailed := s.hasEnded() && hasState(s.Part, "NODE_FAIL")
	isRecent := slices.ContainsFunc(struck, func(f faults.Fault) bool { return s.explainsEnd(&f) })
	// A fault that the job outlived for long may be on another node than the one that was lost.
	if nodeFailed && !isRecent {
		v.add(s.lostNode())
		return v, nil
	}
	if len(struck) == 0 {
		return v, nil
	}
	var nodes []string
	var period metric.Period
	for _, f := range struck {
		nodes, period = append(nodes, f.Node), period.Widen(f.Period)
	}
	nodes = slices.Compact(nodes)
	clip := func(t metric.Time) metric.Time { return min(max(t, s.Part.Start), s.Part.End) }
	f := newFinding("", nodes, metric.Period{From: clip(period.From), To: clip(period.To)}, evidence{"faults": float64(len(struck))}).
		saying("Hardware failed under the job. %s", describeFaults(struck))
	killed, err := s.check(ctx, outOfMemory)
	endedIt := nodeFailed || len(killed.findings) == 0 && isRecent
	switch {
	case endedIt:
		f = s.blamingHardware(f)
	case s.Part.Running:
		f = f.advising("This is not the program's doing. Check that the job is still making progress, and if not, submit it again with --exclude=%s. "+
			"Tell the site's staff.", excludeList(nodes))
	default:
		f = f.advising("This is not the program's doing. Check what the job produced from then on, tell the site's staff, and meanwhile submit with --exclude=%s.",
			excludeList(nodes))
	}
	v.add(f)
	return v, err
}

// endedJob is in the evidence of a node_fault that accounts for the job's bad end.
const endedJob = "ended_job"

func (s *examiner) blamingHardware(f Finding) Finding {
	f.Evidence[endedJob] = 1
	return f.costing(s.costOfJob(1)).
		advising("This is not the program's doing, so change nothing in it. Submit the job again with --exclude=%s, and tell the site's staff.", excludeList(f.Nodes))
}

// lostNode is for a job that the scheduler ended because a node was gone. It names those whose rows stop early.
func (s *examiner) lostNode() Finding {
	var gone []string
	var last metric.Time
	for _, t := range s.Resource("memory").Tracks {
		tally := &t.Tallies[len(t.Tallies)-1]
		patience := max(10*time.Second, quantity.Margin*t.Resolution())
		if tally.Active.To > 0 && (tally.Span.EndUnseen || tally.Span.To.Sub(tally.Active.To) > patience) {
			gone, last = append(gone, t.Node), max(last, min(tally.Active.To, s.Part.End))
		}
	}
	if len(gone) == 0 {
		return s.atEnd(evidence{endedJob: 1}).saying("The scheduler reports that a node failed under the job. Its readings do not show the cause.").
			advising("This is not the program's doing, so change nothing in it. Submit the job again. The site's staff can look the nodes up with strobe health.")
	}
	slices.Sort(gone)
	return s.blamingHardware(newFinding("", gone, metric.Period{From: last, To: s.Part.End}, evidence{}).
		saying("The scheduler reports that a node failed under the job, and %s stopped reporting after %s.",
			words.Nodes(gone), units.FormatDuration(last.Sub(s.Part.Start))))
}

// describeFaults gives a sentence for each of the first few.
func describeFaults(all []faults.Fault) string {
	const mostNamed = 3
	var sentences []string
	for _, f := range all[:min(len(all), mostNamed)] {
		sentences = append(sentences, fmt.Sprintf("On %s, %s.", f.Node, f.Message))
	}
	if more := len(all) - mostNamed; more > 0 {
		sentences = append(sentences, fmt.Sprintf("Strobe saw %s.", words.Count(more, "more fault")))
	}
	return strings.Join(sentences, " ")
}

// slowGPULinks adds the job's GPUs whose PCIe link was narrow, or that lacked NVLinks.
func (s *examiner) slowGPULinks(v *verdict) {
	slow := calc.Filter(s.hardware.Faults, func(f faults.Fault) bool {
		// An idle GPU may narrow its link to save power, so it must have been so for most of the job.
		return f.Kind == faults.GPULink && s.usedGPUs(&f) && 2*f.To.Sub(f.From).Seconds() >= s.Seconds()
	})
	if len(slow) > 0 {
		var nodes []string
		for _, f := range slow {
			nodes = append(nodes, f.Node)
		}
		v.add(newFinding("gpu", slices.Compact(nodes), s.Period(), evidence{"degraded_gpu_links": float64(len(slow))}).saying("%s", describeFaults(slow)))
	}
}

// settleBesideFault drops what a fault accounts for: the exit code, and all that says how the job shared out its work.
func (r reconciler) settleBesideFault(f *Finding) (keep bool) {
	if !r.found(nodeFault) {
		return true
	}
	endedIt := r.with(nodeFault, endedJob) != nil
	switch f.Kind {
	case failed:
		_, bySite := siteFailure(r.Part)
		if bySite && endedIt {
			f.Advice = "This is not the program's doing. The advice on the node's fault says how to submit the job again."
		}
		return bySite || !endedIt
	case timeout:
		if endedIt {
			f.Advice = "The job was probably held up by the hardware that failed, so it may not need more time."
		}
	case idle, imbalance, mpiImbalance, fewerNodes, RunVariation, gpuUnderfilled:
		return false
	}
	return true
}
