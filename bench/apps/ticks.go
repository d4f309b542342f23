package main

import "strobe/metric"

// tickCounts is what the store has of one node, for the ticks from one time up to another.
type tickCounts struct {
	from, to metric.Time
	// values counts those of each tick.
	values map[metric.Time]int
	// The daemon's own count of the ticks that it has missed, before and after that time.
	missedBefore, missedAfter float64
	heardAfter                bool
}

// addMissed takes the daemon's rows about the sampler app, in time order.
func (t *tickCounts) addMissed(s *metric.Series) {
	for i, at := range s.Times {
		missed, known := s.Value(i, s.Schema.Index("missed_ticks")).Float()
		switch {
		case !known || t.heardAfter:
		case at < t.from:
			t.missedBefore, t.missedAfter = missed, missed
		default:
			t.missedAfter, t.heardAfter = missed, at > t.to
		}
	}
}

// classify divides the values that were due. Those of a whole tick are missed if the
// daemon says that it took no reading. Any others that the store lacks are lost.
func (t *tickCounts) classify() (stored, missed, lost int) {
	excuses := int(t.missedAfter - t.missedBefore)
	for tick := t.from; tick < t.to; tick = tick.Add(interval) {
		stored += t.values[tick]
		if t.values[tick] == 0 && excuses > 0 {
			missed, excuses = missed+seriesPerNode, excuses-1
		} else {
			lost += max(0, seriesPerNode-t.values[tick])
		}
	}
	return stored, missed, lost
}
