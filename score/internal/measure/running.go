package measure

import (
	"math"
	"sort"

	"strobe/metric"
)

// runClock is a clock that stands still while a job is suspended. All nodes share
// one, and a reading of it is a binary search, however many suspensions lie in an interval.
type runClock struct {
	suspensions metric.Periods
	// before has the length of all suspensions before each, and then that of all.
	before []metric.Time
}

func newRunClock(suspensions metric.Periods) *runClock {
	c := &runClock{suspensions: suspensions, before: make([]metric.Time, len(suspensions)+1)}
	for i, p := range suspensions {
		c.before[i+1] = c.before[i] + p.To - p.From
	}
	return c
}

// at returns what the clock shows at a time of day.
func (c *runClock) at(t metric.Time) metric.Time {
	if len(c.suspensions) == 0 {
		return t
	}
	return c.search(t)
}

func (c *runClock) search(t metric.Time) metric.Time {
	i := sort.Search(len(c.suspensions), func(i int) bool { return c.suspensions[i].To > t })
	if i < len(c.suspensions) {
		t = min(t, c.suspensions[i].From)
	}
	return t - c.before[i]
}

// timeOfDay returns the first time at which the clock shows a reading.
func (c *runClock) timeOfDay(reading metric.Time) metric.Time {
	if len(c.suspensions) == 0 {
		return reading
	}
	i := sort.Search(len(c.suspensions), func(i int) bool { return c.suspensions[i].From-c.before[i] >= reading })
	return reading + c.before[i]
}

// between returns for how long the job ran between two times.
func (c *runClock) between(from, to metric.Time) metric.Time { return max(0, c.at(to)-c.at(from)) }

// runsUpTo reports whether the job was running in the moment before t.
func (c *runClock) runsUpTo(t metric.Time) bool { return c.at(t) > c.at(t-1) }

// ticksDue returns how many of the n ticks between two times fell in running time, to the nearest.
func (c *runClock) ticksDue(n int64, from, to metric.Time) int64 {
	if len(c.suspensions) == 0 || to <= from {
		return n
	}
	return int64(math.Round(float64(n) * float64(c.between(from, to)) / float64(to-from)))
}

// Running returns how much of the time between from and to the job was not suspended.
func (j *Job) Running(from, to metric.Time) metric.Time { return j.clock.between(from, to) }

// RunningSeconds returns the length of a period, less the job's suspensions in it.
func (j *Job) RunningSeconds(p metric.Period) float64 {
	return j.Running(p.From, p.To).Sub(0).Seconds()
}

// Undated reports whether the job was suspended at unknown times, for long enough to falsify a mean over time.
func (j *Job) Undated() bool {
	// The scheduler counts whole seconds, and stops a job's processes a little after it calls the job suspended.
	const secondsEach, share = 3, 0.02
	ran := j.RunningSeconds(metric.Period{From: j.Run.Start, To: j.Run.End}) - j.Run.UndatedSuspendedSeconds
	return j.Run.UndatedSuspendedSeconds > max(secondsEach*float64(max(1, len(j.Run.Suspensions))), share*ran)
}
