package measure

import (
	"slices"
	"sync"

	"strobe/metric"
)

const (
	// Slices is the number in the Timeline of one node.
	Slices = 20
	// TraceSlices is the number in a trace: a Timeline of all nodes together, for telling what coincides.
	TraceSlices = 2000
)

// Timeline holds the mean of a quantity in each of some equal slices of the time for which a job ran.
type Timeline struct {
	// edges has the start of each slice, and the end of the last, by the clock.
	edges []metric.Time
	clock *runClock
	// start is that of the first slice, which may lie in a suspension.
	start metric.Time
	// total is in the quantity's unit times microseconds, and covered in microseconds.
	total, covered []float64
	// current is the slice in which the last value ended. The next usually lies there too.
	current int
}

// timelines is what those of a job share. The shards of a scan use it at once.
type timelines struct {
	// running is the job's period, by its clock.
	running metric.Period

	mu    sync.Mutex
	edges []metric.Time
	// traceEdges and traces are from pools. They are most of the memory that it takes to score a short job.
	traceEdges *[TraceSlices + 1]metric.Time
	traces     []*[2 * TraceSlices]float64
}

var (
	edgePool  = sync.Pool{New: func() any { return new([TraceSlices + 1]metric.Time) }}
	tracePool = sync.Pool{New: func() any { return new([2 * TraceSlices]float64) }}
)

// NewTimeline returns an empty one with Slices or TraceSlices.
func (j *Job) NewTimeline(count int) *Timeline {
	edges, both := j.timelines.allocate(count)
	return &Timeline{edges: edges, clock: j.clock, start: j.Part.Start, total: both[:count], covered: both[count:]}
}

func (t *timelines) allocate(count int) (edges []metric.Time, values []float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if count == Slices {
		if t.edges == nil {
			t.edges = make([]metric.Time, Slices+1)
			divide(t.running, t.edges)
		}
		return t.edges, make([]float64, 2*Slices)
	}
	if t.traceEdges == nil {
		t.traceEdges = edgePool.Get().(*[TraceSlices + 1]metric.Time)
		divide(t.running, t.traceEdges[:])
	}
	trace := tracePool.Get().(*[2 * TraceSlices]float64)
	clear(trace[:])
	t.traces = append(t.traces, trace)
	return t.traceEdges[:], trace[:]
}

// Release lets another job have the memory of the traces, which must not be used any more.
func (j *Job) Release() {
	t := j.timelines
	for _, trace := range t.traces {
		tracePool.Put(trace)
	}
	if t.traceEdges != nil {
		edgePool.Put(t.traceEdges)
	}
	t.traces, t.traceEdges = nil, nil
}

// divide sets the edges of equal slices of a period.
func divide(p metric.Period, edges []metric.Time) {
	length, count := float64(p.To-p.From), float64(len(edges)-1)
	for i := range edges {
		edges[i] = p.From + metric.Time(length*float64(i)/count)
	}
}

// Add takes a value that held on one node between two moments.
func (t *Timeline) Add(value float64, from, to metric.Time) {
	t.addRunning(value, t.clock.at(from), t.clock.at(to))
}

// addRunning is Add for readings of the clock.
func (t *Timeline) addRunning(value float64, from, to metric.Time) {
	edges, total, covered := t.edges, t.total, t.covered[:len(t.total)]
	i := t.current
	if from < edges[i] {
		i = 0
	}
	if from < to && from >= edges[i] && to < edges[i+1] {
		total[i] += value * float64(to-from)
		covered[i] += float64(to - from)
		t.current = i
		return
	}
	isInstant := edges[0] == edges[len(total)]
	for ; i < len(total); i++ {
		length := min(to, edges[i+1]) - max(from, edges[i])
		if isInstant {
			length = 1 // a job of no length has its one value in every slice
		}
		if length > 0 {
			total[i] += value * float64(length)
			covered[i] += float64(length)
		}
		if edges[i+1] > to {
			t.current = i
			return
		}
	}
}

// Merge adds another timeline of the same job, as a fraction of its limit.
func (t *Timeline) Merge(other *Timeline, limit float64) {
	for i := range t.total {
		t.total[i] += other.total[i] / limit
		t.covered[i] += other.covered[i]
	}
}

// MergeTraces adds each trace that the tracks share, once.
func (t *Timeline) MergeTraces(tracks []*Track) {
	seen := map[*Timeline]bool{nil: true}
	for _, track := range tracks {
		if !seen[track.Trace] {
			seen[track.Trace] = true
			t.Merge(track.Trace, 1)
		}
	}
}

// TraceOf returns that of some tracks together. It must not be changed.
func (j *Job) TraceOf(tracks []*Track) *Timeline {
	isOther := func(t *Track) bool { return t.Trace != tracks[0].Trace }
	if len(tracks) > 0 && tracks[0].Trace != nil && !slices.ContainsFunc(tracks, isOther) {
		return tracks[0].Trace
	}
	all := j.NewTimeline(TraceSlices)
	all.MergeTraces(tracks)
	return all
}

// Sum returns the sum over nodes in slice i.
func (t *Timeline) Sum(i int) float64 { return t.total[i] / float64(max(1, t.edges[i+1]-t.edges[i])) }

// Mean returns the mean in slice i, if anything was measured there.
func (t *Timeline) Mean(i int) (mean float64, ok bool) {
	return t.total[i] / t.covered[i], t.covered[i] > 0
}

// Slice returns the time of slice i, with the suspensions that interrupt it.
func (t *Timeline) Slice(i int) metric.Period {
	return metric.Period{From: max(t.start, t.clock.timeOfDay(t.edges[i])), To: max(t.start, t.clock.timeOfDay(t.edges[i+1]))}
}
