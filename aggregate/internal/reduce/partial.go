package reduce

import (
	"maps"
	"slices"
	"time"

	"strobe/metric"
)

// Partial is what some pieces of some nodes add to the rows of one rule.
type Partial struct {
	plan  *Plan
	cells map[cellID]*cell
	// size is the sum of the cells' sizes.
	size int
}

// NewPartial returns an empty Partial.
func (p *Plan) NewPartial() *Partial { return &Partial{plan: p, cells: map[cellID]*cell{}} }

// Merge adds b, whose plan must have the same definition. It leaves b
// unchanged, and later changes to either do not reach the other.
func (a *Partial) Merge(b *Partial) {
	for id, c := range b.cells {
		a.mergeCell(id, c)
	}
}

// Size returns an upper bound of the length that Append adds, in constant time.
func (a *Partial) Size() int { return maxHeaderBytes + a.size }

// Split copies the cells into a Partial for each period, which must be
// positive. The keys are the windows' ends, truncated to the period.
func (a *Partial) Split(period time.Duration) map[metric.Time]*Partial {
	parts := map[metric.Time]*Partial{}
	for id, c := range a.cells {
		start := id.end.Truncate(period)
		if parts[start] == nil {
			parts[start] = a.plan.NewPartial()
		}
		parts[start].mergeCell(id, c)
	}
	return parts
}

func (a *Partial) mergeCell(id cellID, from *cell) {
	into := a.cells[id]
	if into == nil {
		a.adopt(id, from.clone(a.plan))
		return
	}
	a.size -= a.plan.cellSize(id, into)
	into.merge(a.plan, from)
	a.size += a.plan.cellSize(id, into)
}

// adopt adds a cell under a new ID, without copying it.
func (a *Partial) adopt(id cellID, c *cell) {
	a.cells[id] = c
	a.size += a.plan.cellSize(id, c)
}

func (a *Partial) sortedIDs() []cellID { return slices.SortedFunc(maps.Keys(a.cells), compareIDs) }
