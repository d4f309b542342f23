package usage

import (
	"context"
	"time"

	"strobe/metric"
	"strobe/store"
)

// holding is a time in which one job was running on one node.
type holding struct {
	metric.Period
	partition string
	// share is the part of that time which the scheduler bills. It is below 1 where a suspension has no dates.
	share float64
	// cpus and gpus are what is billed for each hour. They are negative if unknown.
	cpus, gpus float64
}

const unknown = -1

func (m *month) readJobs(ctx context.Context) error {
	q := store.JobQuery{From: m.From, To: m.To, Nodes: m.fleet.chosen, Damaged: m.damage.Add}
	for row, err := range store.RunRows(ctx, m.view, q, store.RunColumns{Fields: store.JobPartition | store.JobHolding}) {
		if err != nil {
			return err
		}
		// A run that only touches the month's edge belongs to the month beside it.
		if job := row.Job; job.Start < m.To && (job.End > m.From || job.Start >= m.From) {
			m.addJob(job)
		}
	}
	return nil
}

// addJob spreads what a job is billed for the month over its nodes, so that the hours agree with a summary's.
func (m *month) addJob(job *metric.Job) {
	m.countJob(job)
	if len(job.Spans) == 0 {
		m.addUnplaced(job)
		return
	}
	cpusOf := weights(job, func(s *metric.Span) int { return s.CPUs })
	gpusOf := weights(job, func(s *metric.Span) int { return s.GPUs })
	m.held = appendHeld(m.held[:0], job)
	var nodeHours, cpuHours, gpuHours float64
	for i := range job.Spans {
		span, held := &job.Spans[i], &m.held[i]
		held.From, held.To = max(held.From, m.From), min(held.To, m.To)
		hours := hoursOf(max(0, held.To-held.From) - job.Suspensions.Overlap(held.From, held.To))
		nodeHours += hours
		cpuHours += hours * cpusOf.of(span)
		gpuHours += hours * gpusOf.of(span)
	}
	billed := job.HoursWithin(m.Period)
	for i := range job.Spans {
		span, running := &job.Spans[i], m.held[i:i+1]
		if !m.fleet.includes(span.Node) || running[0].To <= running[0].From {
			continue
		}
		if len(job.Suspensions) > 0 {
			running = job.Suspensions.Gaps(running[0].From, running[0].To)
		}
		for _, period := range running {
			t := &m.fleet.node(span.Node).timeline
			t.holdings = append(t.holdings, holding{
				Period: period, partition: job.Partition, share: min(1, *billed.Node/nodeHours),
				cpus: perHour(billed.Core, cpusOf.of(span), cpuHours), gpus: perHour(billed.GPU, gpusOf.of(span), gpuHours),
			})
		}
	}
}

// appendHeld adds to an empty slice the time that each of a job's spans stands for. Nodes see a job a little later than the
// scheduler starts it, or only after the Prolog, and their hooks may count the Epilog in. So the scheduler's
// edges replace theirs, unless their clocks and the scheduler's are apart.
func appendHeld(held []metric.Period, job *metric.Job) []metric.Period {
	const slack = 10 * time.Second
	for i := range job.Spans {
		held = append(held, metric.Period{From: job.Spans[i].From, To: job.Spans[i].To})
	}
	if len(job.Allocations) == 0 {
		return held
	}
	from, to := job.Allocations[0].From, job.Allocations[len(job.Allocations)-1].To
	// With clocks that agree, one of the two periods lies within the other.
	if common := min(to, job.End) - max(from, job.Start); common.Add(slack) < min(to-from, job.End-job.Start) {
		return held
	}
	resized := len(job.Allocations) > 1
	for i := range job.Spans {
		span := &job.Spans[i]
		isFirst := i == 0 || job.Spans[i-1].Node != span.Node
		isLast := i == len(job.Spans)-1 || job.Spans[i+1].Node != span.Node
		if span.From < from || isFirst && (!resized || span.From.Sub(job.Start) <= slack) {
			held[i].From = from
		}
		if span.To > to || isLast && (!resized || job.End.Sub(span.To) <= slack) {
			held[i].To = to
		}
	}
	return held
}

// weighting divides a job's CPUs or GPUs among its spans. If it is nil, it does so evenly.
type weighting func(*metric.Span) int

// weights goes by the spans' counts, unless some span has none.
func weights(job *metric.Job, count weighting) weighting {
	for i := range job.Spans {
		if count(&job.Spans[i]) == 0 {
			return nil
		}
	}
	return count
}

func (w weighting) of(span *metric.Span) float64 {
	if w == nil {
		return 1
	}
	return float64(w(span))
}

func perHour(billed *float64, weight, weightedHours float64) float64 {
	if billed == nil {
		return unknown
	}
	return *billed * weight / weightedHours
}

func hoursOf(length metric.Time) float64 { return length.Sub(0).Hours() }

// addUnplaced takes a job whose record names no nodes.
func (m *month) addUnplaced(job *metric.Job) {
	for i := range m.days {
		today := &m.days[i]
		if today.Overlap(job.Start, job.End) == 0 {
			continue
		}
		billed := job.HoursWithin(today.Period)
		a := amounts{unplacedJobs: true}
		a.allocated.addKnown(billed.Node)
		a.allocatedCores.addKnown(billed.Core)
		a.allocatedGPUs.addKnown(billed.GPU)
		m.groups.add(place{day: today, partition: job.Partition}, &a, 1)
	}
}
