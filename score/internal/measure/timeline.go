package measure

import "strobe/metric"

const (
	// Slices is the number in the Timeline of one node.
	Slices = 20
	// TraceSlices is the number in a trace: a Timeline of all nodes together, for telling what coincides.
	TraceSlices = 2000
)

// Timeline holds the mean of a quantity in each of some equal slices of a job.
type Timeline struct {
	period         Period
	total, covered []float64
}

// NewTimeline returns an empty one.
func (j *Job) NewTimeline(slices int) *Timeline {
	both := make([]float64, 2*slices)
	return &Timeline{j.Period(), both[:slices], both[slices:]}
}

// Add takes a value that held on one node between two moments.
func (t *Timeline) Add(value float64, from, to metric.Time) {
	first, last := 0.0, float64(len(t.total))
	if length := float64(t.period.To - t.period.From); length > 0 {
		first, last = float64(from-t.period.From)*last/length, float64(to-t.period.From)*last/length
	}
	for i := max(0, int(first)); i < len(t.total) && float64(i) < last; i++ {
		// The built-in min and max would spend as long again on NaNs.
		start, end := float64(i), float64(i+1)
		if first > start {
			start = first
		}
		if last < end {
			end = last
		}
		t.total[i] += value * (end - start)
		t.covered[i] += end - start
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

// Sum returns the sum over nodes in slice i.
func (t *Timeline) Sum(i int) float64 { return t.total[i] }

// Mean returns the mean in slice i, if anything was measured there.
func (t *Timeline) Mean(i int) (mean float64, ok bool) {
	return t.total[i] / t.covered[i], t.covered[i] > 0
}

// Slice returns the time of slice i.
func (t *Timeline) Slice(i int) Period {
	edge := func(i int) metric.Time {
		return t.period.From + metric.Time(float64(t.period.To-t.period.From)*float64(i)/float64(len(t.total)))
	}
	return Period{edge(i), edge(i + 1)}
}
