package measure

import (
	"strobe/metric"
	"strobe/quantity"
)

// Levels makes a Track of a quantity, of the job alone, that the caller works out.
type Levels struct{ track *Track }

// NewLevels starts the track of a node.
func (j *Job) NewLevels(node string) *Levels {
	return &Levels{j.newTrack(trackKey{node: node}, &quantity.Source{})}
}

// Add takes the level that held up to a tick. Ticks must rise.
func (l *Levels) Add(tick, interval metric.Time, level float64) {
	l.track.add(&quantity.Point{Tick: tick, At: tick, Interval: interval, Value: level, Known: true})
}

// Track returns the result. It must be called once, after the last Add.
func (l *Levels) Track() *Track {
	l.track.finish()
	l.track.Own = true
	return l.track
}
