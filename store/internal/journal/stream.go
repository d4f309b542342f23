package journal

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"strobe/internal/rowcodec"
	"strobe/metric"
)

// Stream is the tables of one node that share a schema, an interval and a day.
type Stream struct {
	Node     string
	Schema   *metric.Schema
	Interval time.Duration
	Day      Day

	last   place
	pieces []piece
}

// piece is some records, as they were read, and the tables in them. Tables stay
// where they are, each linked to the previous table of its stream. So a segment takes
// little more than its size, has few pointers, and can be read while it grows.
type piece struct {
	data   []byte
	tables []link
}

type link struct {
	// at is where the table's length stands in the piece.
	at     uint32
	before place
}

// place is a table among the pieces. It counts tables from 1, so its zero value is none.
type place struct{ piece, table uint32 }

// appendTables appends the stream's encoded tables, in order.
func (s *Stream) appendTables(tables [][]byte) [][]byte {
	first := len(tables)
	// The links are followed first, so that the waits for the tables' memory overlap.
	for at := s.last; at.table > 0; {
		p := &s.pieces[at.piece]
		l := p.tables[at.table-1]
		tables, at = append(tables, p.data[l.at:]), l.before
	}
	for i, table := range tables[first:] {
		size, n := binary.Uvarint(table) // parsing has checked it
		tables[first+i] = table[n:][:size]
	}
	slices.Reverse(tables[first:])
	return tables
}

// Clone returns a copy that does not hold on to the rest of the segment.
func (s *Stream) Clone() Stream {
	var p piece
	for i, table := range s.appendTables(nil) {
		p.tables = append(p.tables, link{uint32(len(p.data)), place{table: uint32(i)}})
		p.data = rowcodec.AppendBytes(p.data, table)
	}
	p.data = bytes.Clone(p.data) // without the room that appending left
	clone := *s
	clone.pieces, clone.last = []piece{p}, place{table: uint32(len(p.tables))}
	return clone
}

// Bounds returns the stream's first and last tick, without decoding its rows.
func (s *Stream) Bounds() (from, to metric.Time) {
	from = metric.MaxTime
	var tick metric.Time
	var room [32][]byte
	for _, table := range s.appendTables(room[:0]) {
		step, _ := binary.Varint(table)
		tick = tick.Add(s.Interval) + metric.Time(step)
		from, to = min(from, tick), max(to, tick)
	}
	return from, to
}
