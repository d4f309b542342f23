package store

import (
	"slices"
	"time"

	"strobe/metric"
	"strobe/store/internal/journal"
)

// gapSchema is never changed, like every schema.
var gapSchema = &metric.Schema{Set: metric.GapSet, Metrics: []metric.Metric{
	{Name: "duration_us", Kind: metric.Gauge, Unit: "us", Help: "How long after time the gap ends"},
	{Name: "lost_rows", Kind: metric.Gauge, Unit: "rows", Help: "How many rows were lost, where that is known"},
}}

// lastSeen allows for the batches that a relay has reduced away, of which it
// sends nothing but the count.
func lastSeen(position journal.Position) uint64 {
	seen := position.Seq
	for _, mark := range position.Counted {
		seen = max(seen, mark.Seq)
	}
	return seen
}

// Delivered is what a producer has had acknowledged, and has let go of.
type Delivered struct {
	Latest metric.Time
	// ByRule has the last table of the set that each rule reads.
	ByRule map[string]Reading
}

// Reading places a table: the batch that held it, and its tick.
type Reading struct {
	Seq  uint64
	Tick metric.Time
}

// Resume comes before a producer's batches on each connection, so that a store
// that was restored can record what it lacks. A backup has rows before it has
// their reductions, so a rule may be behind where the batches are not.
func (w *Writer) Resume(producer metric.Producer, d Delivered) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return errClosed
	}
	w.delivered[producer.Node] = min(d.Latest, metric.MaxTime)
	position := w.ledger.Position(producer)
	gap := metric.Gap{From: position.Settled, To: position.Settled - 1, Reason: metric.GapStoreBehind}
	for rule, last := range d.ByRule {
		if last.Seq > lastSeen(position) {
			return nil // the next batch will show that
		}
		if last.Seq > max(position.Counted[rule].Seq, position.LastLoss) {
			gap.To = max(gap.To, min(last.Tick, metric.MaxTime))
		}
	}
	if gap.To < gap.From {
		return nil
	}
	return w.addGaps(producer.Node, []metric.Gap{gap})
}

// gapsIn returns what is missing between a position and the end of a new batch.
func (w *Writer) gapsIn(position journal.Position, b *metric.Batch) []metric.Gap {
	seen := lastSeen(position)
	var gaps []metric.Gap
	for _, gap := range b.Gaps {
		if b.Last <= seen && gap.To < position.Settled {
			continue // all had arrived, and been counted
		}
		if b.First <= seen {
			// Some of what the node gave up on had arrived after all.
			gap.From, gap.Rows = min(max(gap.From, position.Settled), gap.To), 0
		}
		gaps = append(gaps, gap)
	}
	if b.First <= seen+1 {
		return gaps
	}
	var resumes []metric.Time
	for _, gap := range gaps {
		resumes = append(resumes, gap.From)
	}
	for i := range b.Tables {
		resumes = append(resumes, b.Tables[i].Time)
	}
	if b.Settled != 0 {
		resumes = append(resumes, b.Settled)
	}
	behind := metric.Gap{From: position.Settled, To: w.delivered[position.Node], Reason: metric.GapStoreBehind}
	if len(resumes) > 0 {
		behind.To = max(behind.To, slices.Min(resumes)-1)
	} else if behind.To == 0 {
		behind.To = metric.TimeOf(time.Now())
	}
	behind.To = max(behind.To, behind.From)
	return append(gaps, behind)
}

// addUncounted takes a batch that the store has had. If the node has given it
// up since, and a reduction was still to count it, that is a gap after all.
func (w *Writer) addUncounted(position journal.Position, b *metric.Batch) error {
	if b.Last <= position.LastLoss || !slices.ContainsFunc(b.Gaps, func(gap metric.Gap) bool { return gap.To >= position.Settled }) {
		return nil
	}
	if err := w.addGaps(position.Node, w.gapsIn(position, b)); err != nil {
		return err
	}
	position.LastLoss = b.Last
	w.setPosition(position)
	return nil
}

func (w *Writer) addGaps(node string, gaps []metric.Gap) error {
	for _, gap := range gaps {
		w.log.Warn("rows are missing", "node", node, "from", gap.From, "to", gap.To, "reason", gap.Reason)
		w.gaps.Add(1)
		t := &metric.Table{Schema: gapSchema, Time: gap.From, Offset: metric.NoOffset}
		row := t.Add(string(gap.Reason))
		row.SetUint(0, uint64(gap.To-gap.From))
		if gap.Rows > 0 {
			row.SetUint(1, gap.Rows)
		}
		if err := w.segment.AddTable(node, t); err != nil {
			return err
		}
	}
	return nil
}
