package stage

import (
	"time"

	"strobe/aggregate/internal/reduce"
	"strobe/metric"
)

// fold is one rule's work on one stream.
type fold struct {
	plan *reduce.Plan
	// counted is how far the root had counted when the stream was opened.
	counted metric.Mark

	// These are guarded by the session's work lock.
	folder *reduce.Folder
	open   bool
	began  time.Time
	last   metric.Mark

	// holds has the start of each piece that is not yet durable, the open one
	// included. The stage's mutex guards it.
	holds []hold
}

type hold struct {
	seq  uint64
	tick metric.Time
}

// piece is a node's share of one window, or of part of it.
type piece struct {
	fold    *fold
	partial *reduce.Partial
	mark    metric.Mark
}

// add folds a batch's tables. It returns the starts of the pieces that it
// began, and appends those that it ended.
func (f *fold) add(b *metric.Batch, ended []piece) ([]hold, []piece) {
	var begun []hold
	mark := metric.Mark{Seq: b.Last}
	for i := range b.Tables {
		t := &b.Tables[i]
		if t.Schema.Set != f.plan.Set {
			continue
		}
		mark.Tables++
		if !mark.After(f.counted) {
			f.folder.Prime(t)
			continue
		}
		if !f.folder.Fits(t) {
			ended = f.end(ended)
		}
		if !f.open {
			f.open, f.began, begun = true, time.Now(), append(begun, hold{b.Last, t.Time})
		}
		f.folder.Add(t)
		f.last = mark
		if f.folder.Ended() {
			ended = f.end(ended)
		}
	}
	return begun, ended
}

// end appends the open piece, if there is one.
func (f *fold) end(ended []piece) []piece {
	if !f.open {
		return ended
	}
	f.open = false
	return append(ended, piece{f, f.folder.Take(), f.last})
}

// overdue reports whether the open piece's last tick is not coming.
func (f *fold) overdue(now time.Time) bool {
	return f.open && now.Sub(f.began) > f.plan.Window+waitPerTier
}
