// Package signals lays a job's rows on one grid of ticks, so that its nodes can be compared moment by moment.
//
// Decoding rows is what costs. So a detector locates what it looks for in the Overview, which has
// a few nodes over the whole job, and then looks at all nodes in a Grid over a short period.
package signals

import (
	"context"
	"iter"
	"runtime"
	"slices"
	"time"

	"strobe/internal/parallel"
	"strobe/metric"
	"strobe/score/internal/measure"
)

const (
	overviewNodes = 16
	overviewTicks = 40_000
	// longestRawStep is the coarsest grid that is worth filling from raw rows. Beyond it, roll-ups serve.
	longestRawStep = 10 * time.Second
)

// Reader reads the signals of a job, or of a part of it. It is not safe for concurrent use.
type Reader struct {
	job       *measure.Job
	intervals map[Signal]time.Duration
	overview  *Grid
}

// NewReader reads nothing yet.
func NewReader(job *measure.Job) *Reader {
	return &Reader{job: job, intervals: map[Signal]time.Duration{}}
}

// Spread returns at most n of the job's nodes, evenly spread over them. It prefers those that the job has to itself.
func (r *Reader) Spread(n int) []string {
	nodes := slices.DeleteFunc(slices.Clone(r.job.Nodes), func(node string) bool {
		return !slices.ContainsFunc(r.job.Spans[node], func(s metric.Span) bool { return !s.Shared && !s.Unused })
	})
	if 2*len(nodes) < min(n, len(r.job.Nodes)) || len(r.job.Nodes) <= n {
		nodes = r.job.Nodes
	}
	if len(nodes) <= n {
		return nodes
	}
	spread := make([]string, n)
	for i := range spread {
		spread[i] = nodes[(2*i+1)*len(nodes)/(2*n)]
	}
	return spread
}

// Interval returns how often a signal was sampled, or 0 if the job has no rows of it.
func (r *Reader) Interval(ctx context.Context, signal Signal) (time.Duration, error) {
	if interval, known := r.intervals[signal]; known {
		return interval, nil
	}
	// A short look at the job's middle nearly always tells.
	const fewNodes, shortLook = 4, 2 * time.Minute
	whole := r.job.Period()
	middle := (whole.From + whole.To) / 2
	looks := []*Grid{
		r.Grid(metric.Period{From: middle, To: middle.Add(shortLook)}, longestRawStep, r.Spread(fewNodes)),
		r.Grid(whole, max(longestRawStep, whole.To.Sub(whole.From)/overviewTicks), r.Spread(overviewNodes)),
	}
	var interval time.Duration
	for _, g := range looks {
		if err := g.Load(ctx, signal); err != nil {
			return 0, err
		}
		interval = g.Table(signal).Interval
		if interval > 0 {
			break
		}
	}
	r.intervals[signal] = interval
	return interval, nil
}

// Overview returns the grid of a few nodes over the whole job, which all callers share. Its step is the finest
// interval of traffic, CPU and GPUs, or a multiple of that for a long job. It is nil if the job has none of those.
func (r *Reader) Overview(ctx context.Context) (*Grid, error) {
	if r.overview != nil {
		return r.overview, nil
	}
	var finest time.Duration
	for _, signal := range []Signal{Sent, CPU, GPUInUse, SMActivity, GPUPower} {
		// Imported rows of GPUs may lack the utilisation.
		if finest > 0 && (signal == SMActivity || signal == GPUPower) {
			break
		}
		interval, err := r.Interval(ctx, signal)
		if err != nil {
			return nil, err
		}
		if interval > 0 && (finest == 0 || interval < finest) {
			finest = interval
		}
	}
	if finest == 0 {
		return nil, nil
	}
	whole := r.job.Period()
	r.overview = r.Grid(whole, StepFor(whole, finest, overviewTicks), r.Spread(overviewNodes))
	return r.overview, nil
}

// StepFor returns the least multiple of an interval that covers a period in so many ticks.
// One that is too coarse for raw rows becomes whole minutes, which the roll-ups can fill.
func StepFor(period metric.Period, interval time.Duration, ticks int) time.Duration {
	roundUp := func(d, unit time.Duration) time.Duration { return max(1, (d+unit-1)/unit) * unit }
	step := roundUp(period.To.Sub(period.From)/time.Duration(ticks), interval)
	if step > max(interval, longestRawStep) {
		return roundUp(step, time.Minute)
	}
	return step
}

// Grid returns an empty one over the job's part of a period. The nodes must be sorted.
func (r *Reader) Grid(period metric.Period, step time.Duration, nodes []string) *Grid {
	whole := r.job.Period()
	start := max(period.From, whole.From).Truncate(step)
	length := min(period.To, whole.To).Sub(start)
	return &Grid{Start: start, Step: step, Len: max(0, int(length/step)), Nodes: nodes, reader: r, tables: map[Signal]*Table{}}
}

// Grids yields a Grid for each list of nodes in turn, with some signals loaded. It loads a few at once.
func (r *Reader) Grids(ctx context.Context, period metric.Period, step time.Duration, nodes [][]string, signals []Signal) iter.Seq2[*Grid, error] {
	const mostAtOnce = 4
	return func(yield func(*Grid, error) bool) {
		for lists := range slices.Chunk(nodes, min(runtime.GOMAXPROCS(0), mostAtOnce)) {
			grids, loads := make([]*Grid, len(lists)), make([]parallel.Task, len(lists))
			for i := range lists {
				grids[i] = r.Grid(period, step, lists[i])
				loads[i] = func(ctx context.Context) error { return grids[i].Load(ctx, signals...) }
			}
			err := parallel.Run(ctx, len(loads), loads...)
			for _, g := range grids {
				if !yield(g, err) || err != nil {
					return
				}
			}
		}
	}
}
