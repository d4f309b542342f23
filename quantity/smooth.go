package quantity

import (
	"math"

	"strobe/metric"
)

// The kernel counts CPU time in steps of 10 ms. A CPU that is 30% busy, read every
// 10 ms, so seems idle in seven readings of ten and fully busy in three. Readings
// less than a second apart are therefore pooled: into blocks of 100 ms, and then
// with their neighbours in the same second, where the steps can explain the
// difference. A real burst is larger than that, and stays.
const (
	second = metric.Time(1e6)
	block  = second / 10
	// mostSteps is how far two blocks of a steady load may differ: by a step at each edge, and some jitter.
	mostSteps = 2.5
)

// pool is consecutive points.
type pool struct {
	points          []Point
	amount, seconds float64
}

func newPool(points []Point) pool {
	p := pool{points: points}
	for i := range points {
		seconds := float64(points[i].At-points[i].From) / float64(second)
		p.amount += points[i].Value * seconds
		p.seconds += seconds
	}
	return p
}

func (p *pool) mean() float64 { return p.amount / p.seconds }

// level gives each point the pool's mean.
func (p *pool) level() {
	if len(p.points) < 2 {
		return
	}
	mean := p.mean()
	for i := range p.points {
		p.points[i].Value, p.points[i].Low, p.points[i].High = mean, mean, mean
	}
}

// smooth evens out the rates of counters that move by the given step. It reports whether any were read that often.
func smooth(points []Point, step float64) (found bool) {
	isFast := func(p *Point) bool { return p.Known && !p.RolledUp && p.Interval > 0 && p.Interval < second }
	for start, end := 0, 0; start < len(points); start = max(end, start+1) {
		end = start
		for end < len(points) && isFast(&points[end]) && (end == start || points[end].Tick-points[end-1].Tick < second) {
			end++
		}
		found = found || end > start
		for rest := points[start:end]; len(rest) > 0; {
			n := firstPeriod(rest, second)
			smoothSecond(rest[:n], step)
			rest = rest[n:]
		}
	}
	return found
}

// firstPeriod returns how many points go up to the next multiple of length, so
// that every reader pools alike. Less than half of one, at either end, joins its neighbour.
func firstPeriod(points []Point, length metric.Time) int {
	start, last := points[0].Tick-points[0].Interval, points[len(points)-1].Tick
	end := (start + length/2 + length - 1) / length * length
	if last-end < length/2 {
		return len(points)
	}
	n := 1
	for n < len(points) && points[n].Tick <= end {
		n++
	}
	return n
}

func smoothSecond(points []Point, step float64) {
	var run pool
	for len(points) > 0 {
		next := newPool(points[:firstPeriod(points, block)])
		points = points[len(next.points):]
		if len(run.points) > 0 && math.Abs(next.mean()-run.mean())*min(next.seconds, run.seconds) <= mostSteps*step {
			run = pool{run.points[:len(run.points)+len(next.points)], run.amount + next.amount, run.seconds + next.seconds}
			continue
		}
		run.level()
		run = next
	}
	run.level()
}
