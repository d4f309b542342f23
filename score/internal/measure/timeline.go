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
		t.spread(value, 0, Slices)
	} else {
		t.spread(value, t.place(from), t.place(to))
	}
}

func (t *Timeline) addInstant(value float64, at metric.Time) {
	at = min(at, t.to-1)
	t.add(value, at, at+1)
}

func (t *Timeline) spread(value, from, to float64) {
	for i := max(0, int(from)); i < Slices && float64(i) < to; i++ {
		part := min(to, float64(i+1)) - max(from, float64(i))
		t.total[i] += value * part
		t.covered[i] += part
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
