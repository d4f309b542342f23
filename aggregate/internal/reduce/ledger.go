package reduce

import (
	"encoding/binary"
	"fmt"

	"strobe/internal/rowcodec"
	"strobe/metric"
)

// Ledger is the root's accumulated state for some windows of one rule. It
// forgets nothing: to bound its memory, keep one for each period and drop it.
type Ledger struct {
	// WithSummaries has the tables carry their Summaries.
	WithSummaries bool

	plan    *Plan
	entries map[cellID]entry
}

// entry is the state behind the latest revision of a row.
type entry struct {
	id       cellID
	cell     *cell
	expected uint64
	revision uint64
}

// NewLedger returns an empty Ledger.
func (p *Plan) NewLedger() *Ledger { return &Ledger{plan: p, entries: map[cellID]entry{}} }

// Add merges a, which it leaves unchanged, and emits the full current row of
// every cell that a has. A table is good only until emit returns. expected
// returns how many nodes should have rows for a node, job or group, or for the
// cluster, whose key is "". If emit fails, the Ledger is as it was.
//
// The note records this addition alone: restoring all notes rebuilds the
// Ledger. It is nil if nothing need be kept.
func (l *Ledger) Add(a *Partial, expected func(key string) int, emit func(node string, t *metric.Table) error) (note []byte, err error) {
	ids := a.sortedIDs()
	entries := make([]entry, len(ids))
	for i, id := range ids {
		entries[i] = l.revised(id, a.cells[id], uint64(max(expected(id.key), 0)))
	}
	if err := l.plan.emitRows(entries, l.WithSummaries, emit); err != nil {
		return nil, err
	}

	// A note is a partial, then the nodes expected in each of its cells.
	noted := l.plan.NewPartial()
	var counts []byte
	for _, e := range entries {
		if l.plan.isComplete(e.cell) {
			continue
		}
		l.entries[e.id] = e
		noted.adopt(e.id, a.cells[e.id])
		counts = binary.AppendUvarint(counts, e.expected)
	}
	if len(noted.cells) == 0 {
		return nil, nil
	}
	return append(noted.Append(nil), counts...), nil
}

// Restore repeats the Add that returned the note, and emits nothing. If the
// note is damaged, the Ledger is as it was.
func (l *Ledger) Restore(note []byte) error {
	if len(note) == 0 {
		return nil
	}
	d := decoder{Reader: rowcodec.NewReader(note), plan: l.plan}
	a := d.partial()
	ids := a.sortedIDs()
	expected := make([]uint64, len(ids))
	for i := range expected {
		expected[i] = d.Uvarint()
	}
	if err := d.finish(); err != nil {
		return fmt.Errorf("stored state of %s: %w", l.plan.Name, err)
	}
	for i, id := range ids {
		l.entries[id] = l.revised(id, a.cells[id], expected[i])
	}
	return nil
}

// revised returns what an entry becomes with more data, without changing it.
func (l *Ledger) revised(id cellID, more *cell, expected uint64) entry {
	e := entry{id: id, cell: new(cell)}
	if before, known := l.entries[id]; known {
		e.cell.merge(l.plan, before.cell)
		e.expected, e.revision = before.expected, before.revision+1
	}
	e.cell.merge(l.plan, more)
	e.expected = max(e.expected, expected, e.cell.nodesSeen(l.plan))
	return e
}
