package store

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"strobe/metric"
	"strobe/store/internal/journal"
	"strobe/store/internal/notes"
)

// RevisableFor is how long the store keeps what it takes to revise a reduced row.
const RevisableFor = 48 * time.Hour

func oldestRevisable() metric.Time { return metric.TimeOf(time.Now().Add(-RevisableFor)) }

// Reduction is one step of a rule: rows, and what went into them. It is stored
// whole or not at all.
type Reduction struct {
	Rule string
	// Tables are keyed by the node that their rows are filed under.
	Tables map[string][]metric.Table
	// Notes are opaque, and keyed by the whole second at which their period starts.
	Notes map[metric.Time][]byte
	From  []Contributor
	// Gaps apply to every contributor that may have had rows as old.
	Gaps []metric.Gap
}

// Contributor says how far a Reduction has counted one producer.
type Contributor struct {
	Producer metric.Producer
	Mark     metric.Mark
	// Settled is as in a batch.
	Settled metric.Time
}

// AppendReduction adds r, and calls durable, which must not block, once it is.
// It waits while the disk is behind. The tables must be valid.
func (w *Writer) AppendReduction(ctx context.Context, r *Reduction, durable func()) error {
	err := metric.CheckSetName(r.Rule)
	for node := range r.Tables {
		err = errors.Join(err, metric.CheckNodeName(node))
	}
	if err == nil {
		err = w.lockWithRoom(ctx)
	}
	if err != nil {
		return err
	}
	defer w.mu.Unlock()
	for node, tables := range r.Tables {
		for i := range tables {
			if err := w.segment.AddTable(node, &tables[i]); err != nil {
				return err
			}
		}
		w.noteRows(node, tables)
	}
	w.notes.forget(w.progress.of(archiveOutput))
	for period, data := range r.Notes {
		note := journal.Note{Rule: r.Rule, Period: period, Data: data}
		w.segment.AddNote(note)
		w.notes.add(note)
	}
	for _, c := range r.From {
		position := w.ledger.Position(c.Producer)
		oldest := min(position.Settled, c.Settled)
		gaps := slices.DeleteFunc(slices.Clone(r.Gaps), func(gap metric.Gap) bool { return gap.To < oldest })
		if err := w.addGaps(c.Producer.Node, gaps); err != nil {
			return err
		}
		counted := map[string]metric.Mark{}
		maps.Copy(counted, position.Counted)
		counted[r.Rule] = c.Mark
		position.Counted, position.Settled, position.LastTime = counted, c.Settled, max(position.LastTime, c.Settled-1)
		w.setPosition(position)
	}
	w.await(receipt{acknowledge: func(uint64) { durable() }}, true)
	return nil
}

// Counted returns how far each rule has counted a producer's epoch, in
// reductions that have been appended. The map must not be changed.
func (w *Writer) Counted(producer metric.Producer) map[string]metric.Mark {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ledger.Position(producer).Counted
}

// Notes returns those that have been appended for a rule and period, in order.
func (w *Writer) Notes(rule string, period metric.Time) ([][]byte, error) {
	w.mu.Lock()
	archived := w.notes.archived
	var recent [][]byte
	for _, note := range w.notes.recent {
		if note.Rule == rule && note.Period == period {
			recent = append(recent, note.Data)
		}
	}
	w.mu.Unlock()
	older, err := notes.Read(w.dir, rule, period, archived)
	return append(older, recent...), err
}

// notebook holds the notes of the segments after archived. The rest are in files.
type notebook struct {
	archived uint64
	recent   []placedNote
}

type placedNote struct {
	journal.Note
	// segment is 0 until the note's record is written.
	segment uint64
}

func (n *notebook) add(notes ...journal.Note) {
	for _, note := range notes {
		note.Data = bytes.Clone(note.Data)
		n.recent = append(n.recent, placedNote{Note: note})
	}
}

func (n *notebook) place(segment uint64) {
	for i := len(n.recent) - 1; i >= 0 && n.recent[i].segment == 0; i-- {
		n.recent[i].segment = segment
	}
}

func (n *notebook) forget(archived uint64) {
	if archived > n.archived {
		n.archived = archived
		n.recent = slices.DeleteFunc(n.recent, func(note placedNote) bool { return note.segment != 0 && note.segment <= archived })
	}
}
