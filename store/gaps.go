package store

import (
	"slices"
	"time"

	"strobe/metric"
	"strobe/store/internal/journal"
)

// GapSet is the set in which gap records are stored.
const GapSet = "gaps"

// gapSchema is never changed, like every schema.
var gapSchema = &metric.Schema{Set: GapSet, Metrics: []metric.Metric{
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

// CheckCounted is told the batch and tick of the last table that a producer has
// let go of, in the set that a rule reads. If the rule has not counted it, that is a gap.
func (w *Writer) CheckCounted(producer metric.Producer, rule string, seq uint64, tick metric.Time) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	position := w.ledger.Position(producer)
	if w.closed || seq <= max(position.Counted[rule].Seq, position.LastLoss) || tick < position.Settled || !tick.Valid() {
		return nil
	}
	if seq > lastSeen(position) {
		return nil // its next batch will show that
	}
	gap := metric.Gap{From: position.Settled, To: tick, Reason: metric.GapStoreBehind}
	position.Settled = min(tick+1, metric.MaxTime)
	w.setPosition(position)
	return w.addGaps(producer.Node, []metric.Gap{gap})
}

// gapsIn returns what is missing between a position and the end of a new batch.
func gapsIn(position journal.Position, b *metric.Batch) []metric.Gap {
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
	behind := metric.Gap{From: position.Settled, To: metric.TimeOf(time.Now()), Reason: metric.GapStoreBehind}
	if len(resumes) > 0 {
		behind.To = slices.Min(resumes) - 1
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
	if err := w.addGaps(position.Node, gapsIn(position, b)); err != nil {
		return err
	}
	position.LastLoss = b.Last
	w.setPosition(position)
	return nil
}

func (w *Writer) addGaps(node string, gaps []metric.Gap) error {
	for _, gap := range gaps {
		w.log.Warn("rows are missing", "node", node, "from", gap.From, "to", gap.To, "reason", gap.Reason)
		t := &metric.Table{Schema: gapSchema, Time: gap.From, Offset: metric.NoOffset}
		row := t.Add(string(gap.Reason))
		if row.SetUint(0, uint64(gap.To-gap.From)); gap.Rows > 0 {
			row.SetUint(1, gap.Rows)
		}
		if err := w.segment.AddTable(node, t); err != nil {
			return err
		}
	}
	return nil
}
