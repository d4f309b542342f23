package journal

import (
	"iter"
	"slices"

	"strobe/metric"
)

// Progress is what queries need of a node's positions in a segment.
type Progress struct {
	// LastTime and Final are those of the last, and LateUntil is the latest of any.
	LastTime, LateUntil metric.Time
	Final               bool
	// known is set once the node has a position.
	known bool
}

// ProgressOf returns a node's, and whether it has a position.
func (s *Segment) ProgressOf(name string) (Progress, bool) {
	if len(s.progress) == 0 {
		return Progress{}, false
	}
	s.index.mu.Lock()
	n := s.index.byName[name]
	s.index.mu.Unlock()
	if n == nil || int(n.id) >= len(s.progress) {
		return Progress{}, false
	}
	return s.progress[n.id], s.progress[n.id].known
}

// Senders yields the nodes that have a position.
func (s *Segment) Senders(yield func(string, Progress) bool) { s.SendersSince(&Segment{})(yield) }

// SendersSince is Senders without those of an earlier snapshot.
func (s *Segment) SendersSince(earlier *Segment) iter.Seq2[string, Progress] {
	return func(yield func(string, Progress) bool) {
		if len(s.progress) == 0 {
			return
		}
		s.index.mu.Lock()
		nodes := s.index.nodes
		s.index.mu.Unlock()
		for id, progress := range s.progress {
			wasKnown := id < len(earlier.progress) && earlier.progress[id].known
			if progress.known && !wasKnown && !yield(nodes[id].name, progress) {
				return
			}
		}
	}
}

// Nodes returns those that have a position, or tables of a schema that counts.
func (s *Segment) Nodes(counts func(*metric.Schema) bool) []string {
	x := s.index
	x.mu.Lock()
	defer x.mu.Unlock()
	names := make([]string, 0, len(s.progress))
	for id, progress := range s.progress {
		found := progress.known
		for stream := x.nodes[id].lastStream; stream >= 0 && !found; stream = x.streams[stream].previous {
			entry := &x.streams[stream]
			found = stream < s.streamCount && entry.size > 0 && counts(x.kinds[entry.kind].schema)
		}
		if found {
			names = append(names, x.nodes[id].name)
		}
	}
	return names
}

// IsImport reports whether a segment has rows that came from no node. Those of a node always come with its position.
func (s *Segment) IsImport() bool {
	return len(s.Schemas) > 0 && !slices.ContainsFunc(s.progress, func(p Progress) bool { return p.known })
}
