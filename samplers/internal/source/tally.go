package source

// Tally builds a counter from increases, some of which may be unknown.
//
// Readers take rates across nulls, so a counter that merely paused would make
// the unknown stretch look idle. After a gap a Tally falls instead, which
// readers know as a reset.
type Tally struct {
	sum uint64
	gap bool
}

// Miss notes that an increase is unknown.
func (t *Tally) Miss() { t.gap = true }

// Add takes an increase and returns the counter.
func (t *Tally) Add(increase uint64) uint64 {
	if t.gap {
		// Starting from 0 would leave no room to fall after the next gap.
		t.sum, t.gap = min(increase, t.sum/2), false
	} else {
		t.sum += increase
	}
	return t.sum
}
