package measure

import "strobe/metric"

// TraceSlices is the number of equal parts into which a Trace cuts a job.
const TraceSlices = 2000

// Trace is a fine Timeline of all nodes together, for telling what coincides.
// It leaves out nodes whose readings are not the job's alone.
type Trace struct {
	from, to       metric.Time
	total, covered [TraceSlices]float64
}

// NewTrace returns an empty Trace of a job.
func NewTrace(job *metric.Job) *Trace { return &Trace{from: job.Start, to: job.End} }

// Add takes a value that held on one node between two moments.
func (t *Trace) Add(value float64, from, to metric.Time) {
	if t.to > t.from {
		place := func(at metric.Time) float64 { return float64(at-t.from) * TraceSlices / float64(t.to-t.from) }
		spread(t.total[:], t.covered[:], value, place(from), place(to))
	}
}

func (t *Trace) merge(other *Trace) {
	for i := range TraceSlices {
		t.total[i] += other.total[i]
		t.covered[i] += other.covered[i]
	}
}

// Sum returns the sum over nodes in slice i.
func (t *Trace) Sum(i int) float64 { return t.total[i] }

// Mean returns the mean over nodes in slice i, if anything was measured there.
func (t *Trace) Mean(i int) (mean float64, ok bool) {
	return t.total[i] / t.covered[i], t.covered[i] > 0
}

// Slice returns the time of slice i.
func (t *Trace) Slice(i int) Period { return slicePeriod(t.from, t.to, i, TraceSlices) }

// MergeAll adds each trace that the tracks share, once.
func (t *Trace) MergeAll(tracks []*Track) {
	seen := map[*Trace]bool{nil: true}
	for _, track := range tracks {
		if !seen[track.Trace] {
			seen[track.Trace] = true
			t.merge(track.Trace)
		}
	}
}
