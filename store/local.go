package store

import (
	"context"

	"strobe/metric"
)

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
	for i := range tables {
		if err := w.segment.AddTable(node, &tables[i]); err != nil {
			return err
		}
	}
	w.queueForListener(node, tables)
	w.await(pendingAck{acknowledge: func(uint64) { done() }}, false)
	return nil
}
