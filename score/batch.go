package score

import (
	"cmp"
	"context"
	"iter"
	"time"

	"strobe/metric"
	"strobe/score/internal/prefetch"
	"strobe/store"
)

// Batch yields the index of each run in turn, with the view to score it from. That of a small run reads
// each set once, and those that lie close in time share it.
func Batch(ctx context.Context, view store.View, runs []*store.Run) iter.Seq2[int, store.View] {
	return func(yield func(int, store.View) bool) {
		habits := &cmp.Or(cacheOf(ctx), &Cache{}).habits
		for i, g := range groupRuns(runs) {
			if !yield(i, g.take(view, habits)) {
				return
			}
		}
	}
}

// group is runs whose rows are read together.
type group struct {
	jobs   []*metric.Job
	nodes  map[string]bool
	period metric.Period
	// held is the sum of the jobs' time on their nodes.
	held time.Duration

	view  store.View
	taken int
}

// groupRuns returns the group of each run, which is nil for one that has too many rows to hold.
func groupRuns(runs []*store.Run) []*group {
	// Groups keep their rows until their last run has been scored, so few may be open.
	const mostOpen, longest, widest, largest = 3, 30 * time.Minute, 16, 8 * time.Hour
	groups := make([]*group, len(runs))
	var open []*group
	for i, run := range runs {
		length := run.End.Sub(run.Start)
		if len(run.Spans) == 0 || length > largest/time.Duration(len(run.Spans)) {
			continue
		}
		if len(run.Spans) > widest || length > longest {
			groups[i] = &group{jobs: []*metric.Job{&run.Job}}
			continue
		}
		for _, g := range open {
			if g.hasRoomFor(&run.Job) {
				groups[i] = g
				break
			}
		}
		if groups[i] == nil {
			groups[i] = &group{nodes: map[string]bool{}}
			open = append(open[max(0, len(open)+1-mostOpen):], groups[i])
		}
		groups[i].add(&run.Job)
	}
	return groups
}

func heldBy(job *metric.Job) time.Duration {
	return time.Duration(len(job.Spans)) * job.End.Sub(job.Start)
}

// hasRoomFor bounds the jobs' own rows, and those of all nodes in the whole period: in all, and beside those that the jobs need.
func (g *group) hasRoomFor(job *metric.Job) bool {
	// At a row a second, that much fits in a view.
	const mostOfJobs, mostOfNodes = 24 * time.Hour, 12 * time.Hour
	// Finding a job's rows costs as much as reading some.
	const finding, mostWasted = time.Minute, 4
	nodes := len(g.nodes)
	for i := range job.Spans {
		if !g.nodes[job.Spans[i].Node] {
			nodes++
		}
	}
	period := g.period.Widen(metric.Period{From: job.Start, To: job.End})
	held := g.held + heldBy(job)
	worthReading := mostWasted * (held + time.Duration(len(g.jobs)+1)*finding)
	return held <= mostOfJobs && period.To.Sub(period.From) <= min(mostOfNodes, worthReading)/time.Duration(nodes)
}

func (g *group) add(job *metric.Job) {
	for i := range job.Spans {
		g.nodes[job.Spans[i].Node] = true
	}
	g.jobs, g.held = append(g.jobs, job), g.held+heldBy(job)
	g.period = g.period.Widen(metric.Period{From: job.Start, To: job.End})
}

// take returns the view for the group's next run.
func (g *group) take(all store.View, habits *prefetch.Habits) store.View {
	if g == nil {
		return all
	}
	if g.view == nil {
		g.view = prefetch.New(all, g.jobs, habits)
	}
	view := g.view
	g.taken++
	if g.taken == len(g.jobs) {
		g.view = nil
	}
	return view
}
