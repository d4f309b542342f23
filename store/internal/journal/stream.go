package journal

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"sync"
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

	id int32
	// size counts its tables' bytes, each with its length. unordered is set if a tick was not after the one before.
	size      int32
	unordered bool
	// tick is that of its last table, and from and to are the lowest and highest.
	tick, from, to metric.Time

	node *node
	// previous is the stream that the node declared before this one.
	previous *Stream
	// segment is set in the copies that a Segment gives out.
	segment *Segment
}

// Bounds returns the stream's first and last tick. In a segment that grows, they may take in later tables.
func (s *Stream) Bounds() (from, to metric.Time) { return s.from, s.to }

// Size returns about how many bytes the stream's tables have.
func (s *Stream) Size() int { return int(s.size) }

// addTable takes a table, and its size with its length.
func (s *Stream) addTable(table []byte, size int) {
	step, _ := binary.Varint(table)
	s.tick = s.tick.Add(s.Interval) + metric.Time(step)
	if s.size == 0 {
		s.from, s.to = s.tick, s.tick
	} else {
		s.unordered = s.unordered || s.tick <= s.to
		s.from, s.to = min(s.from, s.tick), max(s.to, s.tick)
	}
	s.size += int32(size)
}

// reaches reports whether any of the stream's time may be selected.
func (s *Stream) reaches(selection *merge.Selection) bool {
	from, to := selection.Bounds(s.Interval)
	return s.from <= to && s.to >= from
}

// index says where in the file each node's tables are. A Segment shares it with its snapshots, which pass over
// what came after them. So a snapshot costs nothing for each stream.
type index struct {
	// mu guards the nodes and their streams.
	mu    sync.Mutex
	nodes map[string]*node
	days  map[*metric.Schema][]Day
}

func newIndex(nodes int) *index {
	return &index{nodes: make(map[string]*node, nodes), days: map[*metric.Schema][]Day{}}
}

type node struct {
	name string
	id   int32
	// position is its last entry in Positions, or -1.
	position   int32
	lastStream *Stream
	tables     extents
}

// extents are stretches of a segment's file that hold whole items. All tables of a batch are usually one.
type extents struct {
	// encoded has two uvarints for each: its offset less the end of the one before, and its size. It only grows.
	encoded []byte
	// end is that of the last, and sum is the CRC-32C of the bytes of all.
	end, sum uint32
}

func (e *extents) add(offset int64, items []byte) {
	e.encoded = binary.AppendUvarint(e.encoded, uint64(uint32(offset)-e.end))
	e.encoded = binary.AppendUvarint(e.encoded, uint64(len(items)))
	e.end, e.sum = uint32(offset)+uint32(len(items)), crc32.Update(e.sum, castagnoli, items)
}

func (e *extents) each(yield func(offset, size uint32) bool) {
	var end uint32
	for rest := e.encoded; len(rest) > 0; {
		gap, n := binary.Uvarint(rest)
		size, m := binary.Uvarint(rest[max(n, 0):])
		offset := end + uint32(gap)
		if n <= 0 || m <= 0 || !yield(offset, uint32(size)) {
			return
		}
		rest, end = rest[n+m:], offset+uint32(size)
	}
}

// Streams yields those that have tables, in the order of their declaration.
func (s *Segment) Streams(yield func(Stream) bool) {
	for _, declared := range s.streams {
		s.index.mu.Lock()
		stream := s.copyOf(declared)
		s.index.mu.Unlock()
		if stream.size > 0 && !yield(stream) {
			return
		}
	}
}

func (s *Segment) copyOf(declared *Stream) Stream {
	stream := *declared
	stream.segment = s
	return stream
}

// Days returns those on which the segment may have rows of a set, in no order.
func (s *Segment) Days(set string) (days []Day) {
	if s.index == nil {
		return nil
	}
	s.index.mu.Lock()
	defer s.index.mu.Unlock()
	for schema, ofSchema := range s.index.days {
		if schema.Set == set {
			days = append(days, ofSchema...)
		}
	}
	return days
}

// Select returns the streams of some days that may have selected rows. If the selection names its nodes, it looks at no others.
func (s *Segment) Select(selection *merge.Selection, first, last Day) (selected []Stream) {
	set := selection.Schema.Set
	if !slices.ContainsFunc(s.Days(set), func(day Day) bool { return first <= day && day <= last }) {
		return nil
	}
	s.index.mu.Lock()
	defer s.index.mu.Unlock()
	for _, stream := range s.streamsOf(selection.Nodes) {
		if stream.Schema.Set == set && first <= stream.Day && stream.Day <= last && stream.size > 0 &&
			stream.reaches(selection) && selection.HasNode(stream.Node) {
			selected = append(selected, s.copyOf(stream))
		}
	}
	return selected
}

// streamsOf returns the streams of some sorted nodes, or of all if none is named. Each node's are in the order of their declaration.
func (s *Segment) streamsOf(names []string) (streams []*Stream) {
	if len(names) == 0 {
		return s.streams
	}
	for i, name := range names {
		n := s.index.nodes[name]
		if n == nil || i > 0 && name == names[i-1] {
			continue
		}
		for stream := n.lastStream; stream != nil; stream = stream.previous {
			if int(stream.id) < len(s.streams) {
				streams = append(streams, stream)
			}
		}
	}
	slices.Reverse(streams)
	return streams
}
