package store

import "strobe/metric"

// Node is what a store knows of the epoch that a node wrote to last.
type Node struct {
	Name string
	// LastTime is its latest tick, by its own clock.
	LastTime metric.Time
	// Stopped is set if its daemon ended the epoch cleanly.
	Stopped bool
	// Jobs are those that are running on it.
	Jobs []string
}

// Nodes returns every node that has ever written to the store, sorted by name.
func (w *Writer) Nodes() []Node {
	w.mu.Lock()
	defer w.mu.Unlock()
	var nodes []Node
	for _, name := range w.ledger.Nodes() {
		position, _ := w.ledger.Current(name)
		node := Node{Name: name, LastTime: position.LastTime, Stopped: position.Final}
		for _, span := range w.ledger.OpenSpansOf(name) {
			if span.Step == "" {
				node.Jobs = append(node.Jobs, span.Job)
			}
		}
		nodes = append(nodes, node)
	}
	return nodes
}
