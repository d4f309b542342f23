package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"strobe/metric"
	"strobe/store/internal/journal"
)

// GapSet is the set in which gap records are stored.
const GapSet = "gaps"

// How much may wait for a sync before producers are held back. A batch that is
// sent again takes no bytes, but does take a receipt.
const (
	maxPendingBytes   = 8 << 20
	maxPendingBatches = 1 << 18
)

// gapSchema is never changed, like every schema.
var gapSchema = &metric.Schema{Set: GapSet, Metrics: []metric.Metric{
	{Name: "duration_us", Kind: metric.Gauge, Unit: "us", Help: "How long after time the gap ends"},
	{Name: "lost_rows", Kind: metric.Gauge, Unit: "rows", Help: "How many rows were lost, where that is known"},
}}

// receipt is a batch that awaits a sync.
type receipt struct {
	node, epoch string
	// before is the epoch's last batch before this one.
	before, last uint64
	acknowledge  func(seq uint64)
}

// Durable returns the last batch of a producer's epoch that has been synced.
func (w *Writer) Durable(producer metric.Producer) uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, receipts := range [][]receipt{w.writing, w.waiting} {
		if i := slices.IndexFunc(receipts, func(r receipt) bool { return r.epoch == producer.Epoch && r.node == producer.Node }); i >= 0 {
			return receipts[i].before
		}
	}
	return w.ledger.Position(producer).Seq
}

// Append adds a producer's next batch, unless the store has it already, and
// keeps no part of b. Once it is durable, acknowledge is called with b.Last; it
// must not block. Append waits while the disk is behind.
//
// The tables must be valid, as those that come through package transport are.
func (w *Writer) Append(ctx context.Context, producer metric.Producer, b *metric.Batch, acknowledge func(seq uint64)) error {
	if err := checkNames(producer, b); err != nil {
		return err
	}
	if err := w.lockWithRoom(ctx); err != nil {
		return err
	}
	defer w.mu.Unlock()
	position := w.ledger.Position(producer)
	if b.Last > position.Seq {
		if err := w.add(position, b); err != nil {
			return err
		}
	}
	w.waiting = append(w.waiting, receipt{producer.Node, producer.Epoch, position.Seq, b.Last, acknowledge})
	select {
	case w.appended <- struct{}{}:
	default:
	}
	return nil
}

// checkNames refuses what the journal would take and then fail to read back.
func checkNames(producer metric.Producer, b *metric.Batch) error {
	if !producer.Started.Valid() {
		return fmt.Errorf("node %.140q started at %s, which is not between 1970 and 9999", producer.Node, producer.Started)
	}
	for i := range b.Spans {
		if err := b.Spans[i].Validate(); err != nil {
			return err
		}
	}
	return metric.CheckNodeName(producer.Node)
}

func (w *Writer) lockWithRoom(ctx context.Context) error {
	for {
		w.mu.Lock()
		if w.closed {
			w.mu.Unlock()
			return errClosed
		}
		if w.segment.Pending() < maxPendingBytes && len(w.waiting) < maxPendingBatches && !w.segment.Full() {
			return nil
		}
		committed := w.committed
		w.mu.Unlock()
		select {
		case <-committed:
		case <-w.closing:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *Writer) add(position journal.Position, b *metric.Batch) error {
	node := position.Node
	gaps := gapsIn(position, b)
	if previous, ok := w.ledger.Current(node); ok && previous.Epoch != position.Epoch && !previous.Final {
		from := min(previous.LastTime+1, metric.MaxTime)
		gaps = append(gaps, metric.Gap{From: from, To: max(from, position.Started), Reason: metric.GapUncleanExit})
		w.closeSpans(node)
	}
	for _, gap := range gaps {
		w.log.Warn("rows are missing", "node", node, "from", gap.From, "to", gap.To, "reason", gap.Reason)
		if err := w.segment.AddTable(node, gapTable(gap)); err != nil {
			return err
		}
		position.LastTime = max(position.LastTime, gap.To)
	}
	for i := range b.Tables {
		if err := w.segment.AddTable(node, &b.Tables[i]); err != nil {
			return err
		}
		position.LastTime = max(position.LastTime, b.Tables[i].Time)
	}
	for _, span := range b.Spans {
		w.addSpan(span)
	}
	position.Seq, position.Final = b.Last, b.Final
	w.ledger.SetPosition(position)
	w.segment.AddPosition(position)
	if b.Final {
		w.closeSpans(node)
	}
	return nil
}

func (w *Writer) addSpan(span metric.Span) {
	w.ledger.SetSpan(span)
	w.segment.AddSpan(span)
}

// closeSpans ends a node's jobs with its epoch. If they go on, the next epoch
// opens the same spans again.
func (w *Writer) closeSpans(node string) {
	for _, span := range w.ledger.OpenSpansOf(node) {
		span.Open = false
		w.addSpan(span)
	}
}

// gapsIn returns what is missing between a position and the end of a new batch.
func gapsIn(position journal.Position, b *metric.Batch) []metric.Gap {
	var gaps []metric.Gap
	after := min(position.LastTime+1, metric.MaxTime)
	for _, gap := range b.Gaps {
		if b.First <= position.Seq {
			// Some of what the node gave up on had arrived after all.
			gap.From, gap.Rows = min(max(gap.From, after), gap.To), 0
		}
		gaps = append(gaps, gap)
	}
	if b.First <= position.Seq+1 {
		return gaps
	}
	var starts []metric.Time
	for _, gap := range gaps {
		starts = append(starts, gap.From-1)
	}
	for i := range b.Tables {
		starts = append(starts, b.Tables[i].Time-1)
	}
	behind := metric.Gap{From: after, To: metric.TimeOf(time.Now()), Reason: metric.GapStoreBehind}
	if len(starts) > 0 {
		behind.To = slices.Min(starts)
	}
	behind.To = max(behind.To, behind.From)
	return append(gaps, behind)
}

func gapTable(gap metric.Gap) *metric.Table {
	t := &metric.Table{Schema: gapSchema, Time: gap.From, Offset: metric.NoOffset}
	row := t.Add(string(gap.Reason))
	if row.SetUint(0, uint64(gap.To-gap.From)); gap.Rows > 0 {
		row.SetUint(1, gap.Rows)
	}
	return t
}
