package reduce

import (
	"maps"
	"slices"
	"time"

	"strobe/metric"
)

// Partial is what some pieces of some nodes add to the rows of one rule.
type Partial struct {
	plan         *Plan
	accumulators map[rowKey]*accumulator
	// size is the sum of the accumulators' sizes.
	size int
}

// NewPartial returns an empty Partial.
func (p *Plan) NewPartial() *Partial {
	return &Partial{plan: p, accumulators: map[rowKey]*accumulator{}}
}

// Merge adds b, whose plan must have the same definition. It leaves b
// unchanged, and later changes to either do not reach the other.
func (a *Partial) Merge(b *Partial) {
	for id, acc := range b.accumulators {
		a.mergeAccumulator(id, acc)
	}
}

// Size returns an upper bound of the length that Append adds, in constant time.
func (a *Partial) Size() int { return maxHeaderBytes + a.size }

// Split copies the accumulators into a Partial for each period, which must be
// positive. The keys are the windows' ends, truncated to the period.
func (a *Partial) Split(period time.Duration) map[metric.Time]*Partial {
	parts := map[metric.Time]*Partial{}
	for id, acc := range a.accumulators {
		start := id.end.Truncate(period)
		if parts[start] == nil {
			parts[start] = a.plan.NewPartial()
		}
		parts[start].mergeAccumulator(id, acc)
	}
	return parts
}

func (a *Partial) mergeAccumulator(id rowKey, from *accumulator) {
	into := a.accumulators[id]
	if into == nil {
		into = new(accumulator)
		a.accumulators[id] = into
	} else {
		a.size -= a.plan.accumulatorSize(id, into)
	}
	into.merge(a.plan, from)
	a.size += a.plan.accumulatorSize(id, into)
}

// adopt adds an accumulator under a new ID, without copying it.
func (a *Partial) adopt(id rowKey, acc *accumulator) {
	a.accumulators[id] = acc
	a.size += a.plan.accumulatorSize(id, acc)
}

func (a *Partial) sortedKeys() []rowKey {
	return slices.SortedFunc(maps.Keys(a.accumulators), compareKeys)
}
