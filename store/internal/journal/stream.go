package journal

import (
	"iter"
	"slices"
	"time"

	"strobe/metric"
	"strobe/store/internal/merge"
)

// Stream is the tables of one node that share a schema, an interval and a day.
type Stream struct {
	Node     string
	Schema   *metric.Schema
	Interval time.Duration
	Day      Day

	segment *Segment
	id      int32
	entry   streamEntry
}

// Bounds returns the stream's first and last tick. In a segment that grows, they may take in later tables.
func (s *Stream) Bounds() (from, to metric.Time) { return s.entry.from, s.entry.to }

// Size returns about how many bytes the stream's tables have.
func (s *Stream) Size() int { return int(s.entry.size) }

// stream needs the index's lock, unless the caller is the one who parses.
func (s *Segment) stream(id int32) Stream {
	entry := &s.index.streams[id]
	k := &s.index.kinds[entry.kind]
	return Stream{Node: s.index.nodes[entry.node].name, Schema: k.schema, Interval: k.interval, Day: k.day, segment: s, id: id, entry: *entry}
}

// Streams yields those that have tables, in the order of their declaration.
func (s *Segment) Streams(yield func(Stream) bool) { s.StreamsSince(&Segment{})(yield) }

// StreamsSince is Streams without those of an earlier snapshot.
func (s *Segment) StreamsSince(earlier *Segment) iter.Seq[Stream] {
	return func(yield func(Stream) bool) {
		for id := earlier.streamCount; id < s.streamCount; id++ {
			s.index.mu.Lock()
			stream := s.stream(id)
			s.index.mu.Unlock()
			if stream.Size() > 0 && !yield(stream) {
				return
			}
		}
	}
}

// Days returns those on which the segment may have rows of a set, in no order.
func (s *Segment) Days(set string) (days []Day) {
	if s.streamCount == 0 {
		return nil
	}
	s.index.mu.Lock()
	defer s.index.mu.Unlock()
	for _, k := range s.index.kinds {
		if k.schema.Set == set {
			days = append(days, k.day)
		}
	}
	return days
}

// Select returns the streams of some days that may have selected rows, each node's in the order of their
// declaration. If the selection names its nodes, it looks at no others.
func (s *Segment) Select(selection *merge.Selection, first, last Day) (selected []Stream) {
	if s.streamCount == 0 {
		return nil
	}
	x := s.index
	x.mu.Lock()
	defer x.mu.Unlock()
	wanted := make([]bool, len(x.kinds))
	for i, k := range x.kinds {
		wanted[i] = k.schema.Set == selection.Schema.Set && first <= k.day && k.day <= last
	}
	if !slices.Contains(wanted, true) {
		return nil
	}
	var ids []int32
	for id := range s.streamsOf(selection.Nodes) {
		entry := &x.streams[id]
		if wanted[entry.kind] && entry.reaches(selection, x.kinds[entry.kind].interval) && selection.HasNode(x.nodes[entry.node].name) {
			ids = append(ids, id)
		}
	}
	selected = make([]Stream, 0, len(ids))
	for _, id := range slices.Backward(ids) {
		selected = append(selected, s.stream(id))
	}
	return selected
}

// streamsOf yields the streams of some sorted nodes, or of all if none is named. Each node's latest comes first.
func (s *Segment) streamsOf(names []string) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for id := s.streamCount - 1; len(names) == 0 && id >= 0; id-- {
			if !yield(id) {
				return
			}
		}
		for i, name := range slices.Backward(names) {
			n := s.index.byName[name]
			if n == nil || i > 0 && name == names[i-1] {
				continue
			}
			for id := n.lastStream; id >= 0; id = s.index.streams[id].previous {
				if id < s.streamCount && !yield(id) {
					return
				}
			}
		}
	}
}
