package reduce

import (
	"math"
	"slices"
	"strings"
)

// moments gives a mean and variance without the cancellation of a sum of squares.
type moments struct {
	count uint64
	mean  float64
	// squares is the sum of the squared deviations from the mean.
	squares float64
}

// plus is the pairwise update of Chan, Golub and LeVeque.
func (a moments) plus(b moments) moments {
	switch {
	case a.count == 0:
		return b
	case b.count == 0:
		return a
	}
	count, delta := a.count+b.count, b.mean-a.mean
	shift := delta * (float64(b.count) / float64(count))
	return moments{count, a.mean + shift, a.squares + b.squares + delta*shift*float64(a.count)}
}

func (a moments) stddev() float64 {
	if a.count < 2 {
		return math.NaN()
	}
	return math.Sqrt(a.squares / float64(a.count-1))
}

// stat summarises the samples of one metric in one cell. Beyond the name and
// the count, only the fields that the plan needs mean anything.
type stat struct {
	name string
	moments
	min, max, sum float64
	// means is the sum of the means of the cell's anonymous nodes.
	means float64
	last  float64
	// lastAge is how long before the window's end last was sampled, in microseconds.
	lastAge uint64
	sketch  sketch
	// ticks counts those with samples in one node's piece, and tickAge is the latest's. They are not sent.
	ticks, tickAge uint64
}

func (s *stat) add(p *Plan, x float64, age uint64) {
	if s.count == 0 {
		s.min, s.max, s.last, s.lastAge = x, x, x, age
	}
	if len(p.across) == 0 || s.count == 0 || age != s.tickAge {
		s.ticks, s.tickAge = s.ticks+1, age
	}
	s.min, s.max, s.sum = min(s.min, x), max(s.max, x), s.sum+x
	if p.needs.last {
		s.keepLatest(x, age)
	}
	if p.needs.sketch {
		s.sketch = s.sketch.add(p.scale.key(x))
	}
	if p.needs.spread {
		s.moments = s.plus(moments{count: 1, mean: x})
	} else {
		s.count++
	}
}

func (s *stat) keepLatest(x float64, age uint64) {
	if age < s.lastAge {
		s.last, s.lastAge = x, age
	} else if age == s.lastAge {
		s.last = max(s.last, x)
	}
}

func (s *stat) merge(other *stat) {
	if s.count == 0 {
		*s = *other
		s.sketch = slices.Clone(other.sketch)
		return
	}
	s.moments = s.plus(other.moments)
	s.min, s.max = min(s.min, other.min), max(s.max, other.max)
	s.sum += other.sum
	s.ticks += other.ticks
	s.means += other.means
	s.keepLatest(other.last, other.lastAge)
	s.sketch = s.sketch.merge(other.sketch)
}

func mergeStats(a, b []stat) []stat {
	return mergeSorted(a, b, func(x, y *stat) int { return strings.Compare(x.name, y.name) }, (*stat).merge)
}

// share is one named node's part in a stat, from which its mean follows once
// all its pieces have met.
type share struct {
	name  string
	count uint64
	sum   float64
}

// joinShares leaves its arguments as they are, so that cells can share them.
func joinShares(a, b []share) []share {
	if len(a) == 0 {
		return b
	}
	return mergeSorted(slices.Clone(a), b,
		func(x, y *share) int { return strings.Compare(x.name, y.name) },
		func(into, from *share) { *into = share{from.name, into.count + from.count, into.sum + from.sum} })
}
