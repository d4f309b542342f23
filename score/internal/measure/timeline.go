package measure

import "strobe/metric"

// Slices is the number of equal parts into which a Timeline cuts a job.
const Slices = 20

// Timeline holds the mean of a quantity in each slice of a job.
type Timeline struct {
	from, to       metric.Time
	total, covered [Slices]float64
}

// place returns a moment as a number of slices since the job's start.
func (t *Timeline) place(at metric.Time) float64 {
	return float64(at-t.from) * Slices / float64(t.to-t.from)
}

func (t *Timeline) add(value float64, from, to metric.Time) {
	if t.to <= t.from {
		spread(t.total[:], t.covered[:], value, 0, Slices)
	} else {
		spread(t.total[:], t.covered[:], value, t.place(from), t.place(to))
	}
}

func (t *Timeline) addInstant(value float64, at metric.Time) {
	at = min(at, t.to-1)
	t.add(value, at, at+1)
}

func spread(total, covered []float64, value, from, to float64) {
	for i := max(0, int(from)); i < len(total) && float64(i) < to; i++ {
		// The built-in min and max would spend as long again on NaNs.
		start, end := float64(i), float64(i+1)
		if from > start {
			start = from
		}
		if to < end {
			end = to
		}
		part := end - start
		total[i] += value * part
		covered[i] += part
	}
}

// Merge adds another timeline of the same job, as a fraction of its limit.
func (t *Timeline) Merge(other *Timeline, limit float64) {
	for i := range Slices {
		t.total[i] += other.total[i] / limit
		t.covered[i] += other.covered[i]
	}
}

// Mean returns the mean in slice i, if anything was measured there.
func (t *Timeline) Mean(i int) (mean float64, ok bool) {
	return t.total[i] / t.covered[i], t.covered[i] > 0
}

// SliceOf returns the time of slice i of a job.
func SliceOf(job *metric.Job, i int) Period { return slicePeriod(job.Start, job.End, i, Slices) }

func slicePeriod(from, to metric.Time, i, count int) Period {
	edge := func(i int) metric.Time { return from + metric.Time(float64(to-from)*float64(i)/float64(count)) }
	return Period{edge(i), edge(i + 1)}
}
