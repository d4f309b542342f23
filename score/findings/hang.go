package findings

import (
	"context"
	"fmt"
	"slices"
	"time"

	"strobe/internal/units"
	"strobe/metric"
	"strobe/score/internal/hangs"
	"strobe/score/internal/signals"
)

// Figures in the evidence of a hang.
const (
	hungSeconds = "hung_seconds"
	// hungAtEnd is 1 if it lasts to the end of the job, or to now, and recovered if the job came out of it.
	hungAtEnd = "hung_at_end"
	recovered = "recovered"
)

// hang needs no scores, so that it can also be asked of a running job by itself.
func (s *examiner) hang(ctx context.Context) (verdict, error) {
	// A phase is scattered over the job, and its gaps are no stillness.
	if len(s.Nodes) == 0 || s.Phase != nil || s.Seconds() < s.at.of(hangLength) {
		return verdict{}, nil
	}
	result, err := hangs.Find(ctx, hangs.Search{
		Job: s.Job, Signals: s.signals, Shortest: s.Config.HangTime(),
		FirstNode: s.firstNode(), Interactive: s.isInteractive(),
		EndedWell: ranToEnd(s.Run) && s.Run.State+s.Run.ExitCode != "", EndedBadly: s.endedBadly(),
	})
	if err != nil {
		return verdict{}, err
	}
	v := verdict{checked: result.HasPulse}
	for _, h := range result.Hangs {
		f := s.describeHang(&h)
		f.Picture, err = s.drawHang(ctx, &h)
		if err != nil {
			return v, err
		}
		v.add(f)
	}
	switch {
	case len(result.Hangs) > 0:
	case result.Undecided != nil:
		v.checked, v.unjudged = false, s.whyUndecided(result.Undecided)
	case !result.HasPulse:
		v.unjudged, err = s.whyNoPulse(ctx)
	}
	return v, err
}

// Hang returns the hang in which a job is at the end of what is examined, or nil. It needs nothing to have been scored.
func Hang(ctx context.Context, in Input) (*Finding, error) {
	if slices.Contains(in.Config.SkipFindings, hang) {
		return nil, nil
	}
	v, err := newExaminer(in).check(ctx, hang)
	for _, f := range v.findings {
		if f.has(hungAtEnd) && err == nil {
			return &f, nil
		}
	}
	return nil, err
}

func (s *examiner) describeHang(h *hangs.Hang) Finding {
	seconds := s.RunningSeconds(h.Period)
	figures := evidence{hungSeconds: seconds}
	switch h.Outcome {
	case hangs.Lasting:
		figures[hungAtEnd] = 1
	case hangs.Recovered:
		figures[recovered] = 1
	case hangs.Exited:
	}
	if h.Step > 0 {
		figures["usual_pause_seconds"] = h.Step.Seconds()
	}
	if h.Ranks != nil {
		figures["waiting_ranks"], figures["ranks_outside_mpi"] = float64(len(h.Ranks.Waiting())), float64(len(h.Ranks.Outside))
	}
	f := newFinding(resourceOfHang(h), suspectNodes(h), h.Period, figures).costing(s.costOfJob(seconds/s.Seconds())).
		saying("%s", s.hangMessage(h)).advising("%s", s.hangAdvice(h))
	f.Ranks = oddRanks(h)
	return f
}

func resourceOfHang(h *hangs.Hang) string {
	switch {
	case h.Ranks != nil:
		return "mpi"
	case h.Waiting == hangs.GPUsSpin:
		return "gpu"
	default:
		return ""
	}
}

// oddRanks returns those that the others wait for, as far as that is known.
func oddRanks(h *hangs.Hang) (numbers []int) {
	const mostListed = 100
	for _, suspect := range h.Suspects {
		numbers = append(numbers, suspect.Ranks...)
	}
	if h.Ranks != nil {
		for _, rank := range h.Ranks.Outside[:min(len(h.Ranks.Outside), mostListed)] {
			if !slices.Contains(numbers, rank.Number) {
				numbers = append(numbers, rank.Number)
			}
		}
	}
	return numbers[:min(len(numbers), mostListed)]
}

const publishSteps = "Have the program count its steps with Strobe's client library, or preload libstrobe-mpi.so if it uses MPI."

func (s *examiner) whyUndecided(h *hangs.Hang) *Unjudged {
	remedy := "Look at whether the job's output or checkpoint still grows. A counter that the program advances in every stage, with Strobe's client library, would tell."
	if !s.Part.Running {
		remedy = "Look at the end of the job's output. A counter that the program advances in every stage, with Strobe's client library, would tell."
	}
	reason := fmt.Sprintf("For the last %s %s, but a checkpoint or a serial stage would look the same.",
		units.FormatSeconds(s.RunningSeconds(h.Period)), whatStopped(h))
	if len(h.Suspects) == 1 {
		reason += " " + describeSuspect(h.Suspects[0])
	}
	return &Unjudged{Reason: reason, Remedy: remedy}
}

// whyNoPulse says nothing of a job on one node, or of one that is seen not to communicate: neither waits for other nodes.
func (s *examiner) whyNoPulse(ctx context.Context) (*Unjudged, error) {
	if len(s.Nodes) < 2 || len(s.Ranks) > 0 {
		return nil, nil
	}
	interval, err := s.signals.Interval(ctx, signals.Sent)
	if err != nil {
		return nil, err
	}
	const fewestTicks = 8
	isShared := func(node string) bool {
		return slices.ContainsFunc(s.Spans[node], func(span metric.Span) bool { return span.Shared })
	}
	switch {
	case interval > 0 && s.Seconds() < fewestTicks*interval.Seconds():
		return &Unjudged{
			Reason: fmt.Sprintf("Traffic was sampled every %s, which is too seldom to see it stop in a job of %s.", units.FormatDuration(interval), units.FormatSeconds(s.Seconds())),
			Remedy: "Sample the sets infiniband, slingshot or netdev every second.",
		}, nil
	case interval > 0:
		return nil, nil
	}
	cpu, err := s.signals.Interval(ctx, signals.CPU)
	if err != nil {
		return nil, err
	}
	if cpu == 0 {
		return s.whyNotByGPUs(ctx)
	}
	if slices.ContainsFunc(s.Nodes, isShared) {
		return &Unjudged{Reason: "The job shared its nodes, so their traffic does not show whether it made progress.", Remedy: publishSteps}, nil
	}
	return &Unjudged{
		Reason: "No traffic was counted on the job's nodes, and busy CPUs do not show whether it made progress.",
		Remedy: "Sample the set infiniband, slingshot or netdev. Or preload libstrobe-mpi.so, or have the program count its steps with Strobe's client library.",
	}, nil
}

// whyNotByGPUs says nothing of a job with no rows at all, which is said to have none elsewhere.
func (s *examiner) whyNotByGPUs(ctx context.Context) (*Unjudged, error) {
	use, err := s.signals.Interval(ctx, signals.GPUInUse)
	if use == 0 || err != nil {
		return nil, err
	}
	power, err := s.signals.Interval(ctx, signals.GPUPower)
	if power > 0 || err != nil {
		return nil, err
	}
	return &Unjudged{
		Reason: "A GPU's utilisation is as high while it waits for others as while it works.",
		Remedy: "Record the GPUs' power or SM activity too, or the nodes' traffic.",
	}, nil
}

// HangTime returns the least time without progress that is a hang.
func (c *Config) HangTime() time.Duration {
	return time.Duration(c.thresholds().of(hangLength) * float64(time.Second))
}
