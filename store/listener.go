package store

import "strobe/metric"

// freshRows are some of a node's, from one tick to another.
type freshRows struct {
	node     string
	from, to metric.Time
}

// OnRows has f told of a node's rows as soon as Readers see them: once for each
// batch, and for each stream of an import. It is called by the goroutine that
// writes the journal, so it must be quick, and must not wait for the Writer.
// There is one listener, which is not nil and is not told of earlier rows.
func (w *Writer) OnRows(f func(node string, from, to metric.Time)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listener = f
}

// announce tells the listener of an adopted segment.
func (w *Writer) announce(number uint64) {
	w.mu.Lock()
	listener := w.listener
	w.mu.Unlock()
	if listener == nil {
		return
	}
	segment, _, err := readSegment(w.dir, number, false)
	if err != nil {
		return // the archive reports it
	}
	for stream := range segment.Streams {
		from, to := stream.Bounds()
		listener(stream.Node, from, to)
	}
}
