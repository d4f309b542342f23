package measure

import (
	"strobe/metric"
	"strobe/score/internal/calc"
)

// Use is a quantity on one node, as findings may rely on it: it is well covered,
// and leaves out the time in which other jobs' use was mixed in.
type Use struct {
	Node, Instance string
	// Span is the latest of those that were measured.
	Span   *metric.Span
	Period Period
	// Active runs from the first nonzero value to the last.
	Active         Period
	Total, Seconds float64
	// Limit is the mean over time, or 0 if unknown.
	Limit, Peak float64
	PeakAt      metric.Time
	// PeakShare and Timeline are fractions of the limit, or plain values if that is unknown.
	PeakShare float64
	Timeline  Timeline
	// Unused means that the node ran nothing of the job.
	Unused bool
}

// Mean returns that over time.
func (u *Use) Mean() float64 { return u.Total / u.Seconds }

// Share returns the mean as a fraction of the limit, which must be known.
func (u *Use) Share() float64 { return u.Mean() / u.Limit }

// Limit returns what a node had of a quantity in a span, or 0 if that is unknown.
type Limit func(*Track, *metric.Span) float64

// Fixed returns the Limit that is the same everywhere.
func Fixed(limit float64) Limit { return func(*Track, *metric.Span) float64 { return limit } }

// Uses returns those of the tracks that can be judged. The limit may be nil.
func (j *Job) Uses(tracks []*Track, limit Limit) []*Use {
	if limit == nil {
		limit = Fixed(0)
	}
	var uses []*Use
	for _, t := range tracks {
		u := &Use{Node: t.Node, Instance: t.Instance, Unused: true}
		var received, missed, samples float64
		limited := true
		for i := range t.Tallies {
			tally := &t.Tallies[i]
			if t.Mixed(&tally.Span) {
				continue
			}
			received, missed = received+float64(tally.Received), missed+float64(tally.Missed)
			if tally.Samples > 0 {
				spanLimit := limit(t, &tally.Span)
				u.add(tally, spanLimit)
				samples, limited = samples+float64(tally.Samples), limited && spanLimit > 0
			}
		}
		if samples < j.MinSamples || received < j.MinCoverage*(received+missed) || !calc.IsFinite(u.Total) {
			continue
		}
		u.Limit /= u.Seconds
		if !limited {
			u.Limit = 0
		}
		uses = append(uses, u)
	}
	return uses
}

func (u *Use) add(tally *Tally, limit float64) {
	u.Span, u.Unused = &tally.Span, u.Unused && tally.Span.Unused
	u.Period = Widen(u.Period, Period{tally.Span.From, tally.Span.To})
	u.Active = Widen(u.Active, tally.Active)
	u.Total += tally.Total
	u.Seconds += tally.Seconds
	u.Limit += limit * tally.Seconds
	if limit == 0 {
		limit = 1
	}
	if tally.Peak/limit > u.PeakShare {
		u.Peak, u.PeakShare, u.PeakAt = tally.Peak, tally.Peak/limit, tally.PeakAt
	}
	u.Timeline.Merge(&tally.Timeline, limit)
}
