package store

import (
	"context"
	"fmt"
	"slices"

	"strobe/internal/wake"
	"strobe/metric"
	"strobe/metric/redfishset"
	"strobe/store/internal/journal"
)

// How much may wait for a sync before producers are held back. Batches are limited
// too, since one that is sent again adds no bytes but still awaits its acknowledgement.
const (
	maxPendingBytes   = 8 << 20
	maxPendingBatches = 1 << 18
	// urgentBytes is half of what a node may have under way, so that one which is catching up need not wait.
	urgentBytes = 128 << 10
)

// pendingAck is a batch that awaits a sync.
type pendingAck struct {
	node, epoch string
	// before is the epoch's last batch before this one.
	before, last uint64
	acknowledge  func(seq uint64)
}

// Durable returns the last batch of a producer's epoch that has been synced.
func (w *Writer) Durable(producer metric.Producer) uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, acks := range [][]pendingAck{w.writing, w.waiting} {
		if i := slices.IndexFunc(acks, func(r pendingAck) bool { return r.epoch == producer.Epoch && r.node == producer.Node }); i >= 0 {
			return acks[i].before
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
	position := w.position(producer)
	add := w.add
	if b.Last <= position.Seq {
		add = w.addUncounted
	}
	if err := add(position, b); err != nil {
		return err
	}
	w.await(pendingAck{producer.Node, producer.Epoch, position.Seq, b.Last, acknowledge}, b.Final || len(b.Spans) > 0 || b.Last <= position.Seq)
	return nil
}

// await has r acknowledged after the next sync, which comes sooner if it is urgent.
func (w *Writer) await(r pendingAck, urgent bool) {
	w.waiting = append(w.waiting, r)
	if urgent || w.segment.Pending() >= urgentBytes || w.segment.Full() {
		wake.Signal(w.urgent)
	}
	wake.Signal(w.appended)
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

// lockWithRoom waits until the pending record has room. Unless it fails, it returns with mu held.
func (w *Writer) lockWithRoom(ctx context.Context) error {
	w.mu.Lock()
	if !w.closed && w.hasRoom(w.queued > 0) {
		return nil
	}
	w.queued++
	w.mu.Unlock()
	err := w.queueForRoom(ctx)
	if err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
	}
	w.queued--
	return err
}

// hasRoom reports whether the pending record can take a batch. A caller that would overtake the queue may use
// only half of the room. If it could use all, the same few producers would starve those in the queue; if none,
// a producer that is catching up would have to queue for each batch.
func (w *Writer) hasRoom(overtaking bool) bool {
	share := 1
	if overtaking {
		share = 2
	}
	return w.segment.Pending() < maxPendingBytes/share && len(w.waiting) < maxPendingBatches/share && !w.segment.Full()
}

func (w *Writer) queueForRoom(ctx context.Context) error {
	select {
	case w.queue <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-w.queue }()
	for {
		w.mu.Lock()
		if w.closed {
			w.mu.Unlock()
			return errClosed
		}
		if w.hasRoom(false) {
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
	gaps := append(w.notePublishedGap(&position, b), w.gapsIn(position, b)...)
	// A new epoch after one that never ended means a crash. Only its first batch is checked, since a late batch
	// of the old epoch can make that the current one again.
	if previous, ok := w.ledger.Current(node); ok && position.Seq == 0 && previous.Epoch != position.Epoch && !previous.Final {
		gaps = append(gaps, metric.Gap{From: previous.Settled, To: max(previous.Settled, position.Started), Reason: metric.GapUncleanExit})
		w.closeSpans(node)
	}
	if err := w.addGaps(node, gaps); err != nil {
		return err
	}
	if err := w.addTables(node, b.Tables); err != nil {
		return err
	}
	for _, span := range b.Spans {
		w.addSpan(span)
	}
	position.Ticks = addTicks(position.Ticks, b.Tables)
	r := w.resumptionOf(position.Producer)
	position.LateUntil = r.lateUntil(position.LateUntil, b)
	marks := r.noteRules(position.Counted)
	if len(marks) > 0 {
		position.Ticks = addLateTick(position, b)
	}
	position.LastTime = lastTimeAfter(b, position.LastTime)
	position.Settled = b.Settled
	if b.Settled == 0 {
		position.Settled = min(position.LastTime+1, metric.MaxTime)
	}
	position.Seq, position.Final, position.Counted = b.Last, b.Final, marks
	if slices.ContainsFunc(b.Gaps, metric.Gap.IsLoss) {
		position.LastLoss = b.Last
	}
	w.setPosition(position)
	if b.Final {
		w.closeSpans(node)
	}
	return nil
}

func (w *Writer) addTables(node string, tables []metric.Table) error {
	rows := freshRows{node: node, from: metric.MaxTime}
	for i := range tables {
		admitted, err := w.columns.admit(node, &tables[i])
		if err == nil && admitted != nil {
			err = w.segment.AddTable(node, w.redactor.Table(admitted))
		}
		if err != nil {
			return err
		}
		// What a node's controller says does not tell how far the node's own rows have come, and no score uses recorded rows.
		if set := tables[i].Schema.Set; set != redfishset.Schema.Set && !metric.IsRecorded(set) {
			rows.from, rows.to = min(rows.from, tables[i].Time), max(rows.to, tables[i].Time)
		}
	}
	if w.listener != nil && rows.from <= rows.to {
		w.fresh = append(w.fresh, rows)
	}
	return nil
}

func (w *Writer) setPosition(position journal.Position) {
	w.noteUnsynced(position.Producer)
	w.ledger.SetPosition(position)
	w.segment.AddPosition(position)
}

func (w *Writer) addSpan(span metric.Span) {
	w.redactor.Span(&span)
	w.ledger.SetSpan(journal.PackSpan(span))
	w.segment.AddSpan(span)
}

// closeSpans ends a node's jobs with its epoch. If they go on, the next epoch
// opens the same spans again.
func (w *Writer) closeSpans(node string) {
	for _, span := range journal.UnpackSpans(w.ledger.OpenSpansOf(node)) {
		span.Open, span.EndUnseen = false, true
		w.addSpan(span)
	}
}

// AppendOwn adds tables that an aggregator has made itself, such as its report on
// its own work. They belong to no producer, so nothing tells if they come twice,
// or records it if they are lost. Once they are durable, done is called; it must not block.
func (w *Writer) AppendOwn(ctx context.Context, node string, tables []metric.Table, done func()) error {
	if err := metric.CheckNodeName(node); err != nil {
		return err
	}
	if err := w.lockWithRoom(ctx); err != nil {
		return err
	}
	defer w.mu.Unlock()
	if err := w.addOwn(node, tables); err != nil {
		return err
	}
	w.await(pendingAck{acknowledge: func(uint64) { done() }}, false)
	return nil
}

// addOwn treats a gap's table as a node's gap is treated, so that it is logged and counted.
func (w *Writer) addOwn(node string, tables []metric.Table) error {
	if len(tables) == 1 {
		if gap, ok := metric.GapIn(&tables[0]); ok {
			return w.addGaps(node, []metric.Gap{gap})
		}
	}
	return w.addTables(node, tables)
}
