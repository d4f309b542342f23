// Package ledger tracks how much of each producer the store has, and which
// jobs are running.
package ledger

import (
	"maps"
	"slices"

	"strobe/metric"
	"strobe/store/internal/journal"
)

// An epoch that is forgotten would be taken for a new one if its batches came again.
const (
	// keptEpochs is how many of a node's epochs are remembered if it has no spool files. Frames of an
	// earlier one may still be under way.
	keptEpochs = 4
	// maxEpochs is how many are remembered if it has. A file that cannot be removed is sent again at every start.
	maxEpochs = 1024
)

// Ledger is the state that the journal's positions and spans add up to.
type Ledger struct {
	// epochs has each node's current epoch last.
	epochs map[string][]journal.Position
	open   map[string][]journal.Span
}

// New returns a Ledger that starts from what Positions and OpenSpans returned.
func New(positions []journal.Position, open []journal.Span) *Ledger {
	l := &Ledger{epochs: map[string][]journal.Position{}, open: map[string][]journal.Span{}}
	for _, p := range positions {
		l.SetPosition(p)
	}
	for _, span := range open {
		l.SetSpan(span)
	}
	return l
}

// Apply adds a segment, and returns the spans that it closes.
func (l *Ledger) Apply(segment *journal.Segment) (closed []journal.Span) {
	for _, p := range segment.Positions {
		l.SetPosition(p)
	}
	for _, span := range segment.Spans {
		l.SetSpan(span)
		if !span.IsOpen() {
			closed = append(closed, span)
		}
	}
	return closed
}

// Position returns how much of a producer's epoch there is, which may be nothing.
func (l *Ledger) Position(producer metric.Producer) journal.Position {
	for _, p := range slices.Backward(l.epochs[producer.Node]) {
		if p.Epoch == producer.Epoch {
			return p
		}
	}
	return journal.Position{Producer: producer, LastTime: producer.Started, Settled: min(producer.Started+1, metric.MaxTime)}
}

// Current returns the position of the epoch that a node wrote to last.
func (l *Ledger) Current(node string) (journal.Position, bool) {
	if epochs := l.epochs[node]; len(epochs) > 0 {
		return epochs[len(epochs)-1], true
	}
	return journal.Position{}, false
}

// SetPosition records a position, and makes its epoch the node's current one unless it had ended already.
func (l *Ledger) SetPosition(p journal.Position) {
	epochs := l.epochs[p.Node]
	if last := len(epochs) - 1; last >= 0 && epochs[last].Epoch == p.Epoch {
		epochs[last] = p
		return
	}
	// A new rule may count a spool file that is sent again. That epoch's orderly end must not hide a later one's crash.
	if at := slices.IndexFunc(epochs, func(old journal.Position) bool { return old.Epoch == p.Epoch }); at >= 0 && epochs[at].Final && p.Final {
		epochs[at] = p
		return
	}
	others := slices.DeleteFunc(epochs, func(old journal.Position) bool { return old.Epoch == p.Epoch })
	l.epochs[p.Node] = forgetEpochs(append(others, p))
}

// forgetEpochs drops those of a node's epochs that it cannot send again, judging by the last.
func forgetEpochs(epochs []journal.Position) []journal.Position {
	count := len(epochs)
	switch {
	case count > keptEpochs && !epochs[count-1].HasSpool:
		return slices.Clone(epochs[count-keptEpochs:])
	case count > maxEpochs:
		// The oldest are those whose files are stuck, and the newest may have yet to be removed.
		return slices.Delete(epochs, maxEpochs/2, maxEpochs/2+1)
	}
	return epochs
}

// SetSpan records that a span is open or closed.
func (l *Ledger) SetSpan(span journal.Span) {
	key := span.Key()
	open := slices.DeleteFunc(l.open[span.Node], func(old journal.Span) bool { return old.Job() == key.Job && old.Key() == key })
	if span.IsOpen() {
		open = append(open, span)
	}
	l.open[span.Node] = open
	if len(open) == 0 {
		delete(l.open, span.Node)
	}
}

// OpenSpansOf returns a node's open spans, reaching to its latest tick.
func (l *Ledger) OpenSpansOf(node string) []journal.Span {
	spans := slices.Clone(l.open[node])
	current, _ := l.Current(node)
	for i := range spans {
		spans[i].To = max(spans[i].To, current.LastTime)
	}
	return spans
}

// OpenSpans returns the open spans of all nodes.
func (l *Ledger) OpenSpans() []journal.Span {
	spans := slices.Grow([]journal.Span(nil), len(l.open))
	for _, node := range slices.Sorted(maps.Keys(l.open)) {
		spans = append(spans, l.OpenSpansOf(node)...)
	}
	return spans
}

// Positions returns all positions, each node's current one after its others.
func (l *Ledger) Positions() []journal.Position {
	positions := slices.Grow([]journal.Position(nil), len(l.epochs))
	for _, node := range l.Nodes() {
		positions = append(positions, l.epochs[node]...)
	}
	return positions
}

// Len returns the number of nodes.
func (l *Ledger) Len() int { return len(l.epochs) }

// All yields each node's current position and open spans, in no order. They belong to the Ledger.
func (l *Ledger) All(yield func(current *journal.Position, open []journal.Span) bool) {
	for node, epochs := range l.epochs {
		if !yield(&epochs[len(epochs)-1], l.open[node]) {
			return
		}
	}
}

// Nodes returns the names of all nodes, sorted.
func (l *Ledger) Nodes() []string { return slices.Sorted(maps.Keys(l.epochs)) }
