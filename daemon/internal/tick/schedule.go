package tick

import (
	"slices"
	"time"

	"strobe/metric"
)

const maxRanges = 32

// Schedule gives out the multiples of an interval, none of them twice, however
// the clock is stepped.
//
// It remembers the ranges of time that it has covered, not just the latest
// tick. So a clock that is an hour ahead for a minute costs that minute later
// on, and not an hour of silence now.
type Schedule struct {
	interval time.Duration
	next     metric.Time
	covered  []tickRange // sorted
}

type tickRange struct{ first, last metric.Time }

// NewSchedule returns a Schedule whose first tick is after now.
func NewSchedule(interval time.Duration, now metric.Time) *Schedule {
	return &Schedule{interval: interval, next: now.Truncate(interval).Add(interval), covered: make([]tickRange, 0, maxRanges+1)}
}

// Retime changes the interval, for the ticks after now.
func (s *Schedule) Retime(interval time.Duration, now metric.Time) {
	s.interval = interval
	s.next = s.firstFree(now.Truncate(interval).Add(interval))
}

// Next returns the tick to wait for.
func (s *Schedule) Next() metric.Time { return s.next }

// Advance returns the tick that is due, if any. Of several that have passed,
// only the latest is: the others can no longer be read.
func (s *Schedule) Advance(now metric.Time) (tick metric.Time, due bool) {
	tick = now.Truncate(s.interval)
	due = now >= s.next && s.firstFree(tick) == tick
	if due {
		s.cover(tick)
	}
	s.next = s.firstFree(tick.Add(s.interval))
	return tick, due
}

func (s *Schedule) firstFree(tick metric.Time) metric.Time {
	for _, c := range s.covered {
		if c.first <= tick && tick <= c.last {
			tick = c.last.Truncate(s.interval).Add(s.interval)
		}
	}
	return tick
}

func (s *Schedule) cover(tick metric.Time) {
	at := len(s.covered)
	for at > 0 && s.covered[at-1].first > tick {
		at--
	}
	if at > 0 && s.covered[at-1].last.Add(s.interval) == tick {
		s.covered[at-1].last = tick
		return
	}
	s.covered = slices.Insert(s.covered, at, tickRange{tick, tick})
	if len(s.covered) <= maxRanges {
		return
	}
	// Give up the shortest hole, which is most likely a missed tick.
	hole := func(i int) metric.Time { return s.covered[i].first - s.covered[i-1].last }
	shortest := 1
	for i := 2; i < len(s.covered); i++ {
		if hole(i) < hole(shortest) {
			shortest = i
		}
	}
	s.covered[shortest-1].last = s.covered[shortest].last
	s.covered = slices.Delete(s.covered, shortest, shortest+1)
}
