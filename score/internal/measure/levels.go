package measure

import "strobe/metric"

// Levels makes a Track of a quantity that the caller works out.
type Levels struct {
	track *Track
	probe Probe
}

// NewLevels starts the track of a node that has the given spans in a job.
func NewLevels(job *metric.Job, part *Part, spans []metric.Span) *Levels {
	l := &Levels{probe: Probe{Kind: metric.Gauge, Part: part}}
	l.track = newTrack(trackKey{node: spans[0].Node}, job, spans, &l.probe)
	return l
}

// Add takes the level that held up to a tick. Ticks must rise.
func (l *Levels) Add(tick, interval metric.Time, level float64) {
	l.track.add(&reading{tick: tick, at: tick, interval: interval, value: level}, &l.probe)
}

// Track returns the result. It must be called once, after the last Add.
func (l *Levels) Track() *Track {
	l.track.finish()
	return l.track
}
