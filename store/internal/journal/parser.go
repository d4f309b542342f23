package journal

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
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

	// tables has each after its length. They are copied out of the segment, as
	// one slice for each would take more room, and give the collector far more work.
	tables []byte
}

func (s *Stream) eachTable(yield func(encoded []byte) bool) {
	for r := rowcodec.NewReader(s.tables); r.Len() > 0; {
		if !yield(r.Bytes()) {
			return
		}
	}
}

// Clone returns a copy that does not hold on to the rest of the segment.
func (s *Stream) Clone() *Stream {
	clone := *s
	clone.tables = bytes.Clone(s.tables)
	return &clone
}

// Bounds returns the stream's first and last tick, without decoding its rows.
func (s *Stream) Bounds() (from, to metric.Time) {
	from = metric.MaxTime
	var tick metric.Time
	for table := range s.eachTable {
		step, _ := binary.Varint(table)
		tick = tick.Add(s.Interval) + metric.Time(step)
		from, to = min(from, tick), max(to, tick)
	}
	return from, to
}

// Segment is the content of a segment, as far as it has been parsed.
type Segment struct {
	Streams []*Stream
	// Spans, Accounting and Scored are in the order of arrival.
	Spans      []metric.Span
	Accounting []metric.Accounting
	Scored     []metric.Scored
	// Positions holds the last of each epoch, in the order of their arrival.
	Positions []Position
	Notes     []Note
	// Size is the length of the records that were parsed.
	Size int64

	cache     rowcodec.SchemaCache
	schemas   []*metric.Schema
	producers []metric.Producer
	// latest finds a node's last entry in Positions.
	latest map[string]int
}

// Parse reads a whole segment. Only the last record can be
// unfinished, since each is synced before the next is written, so bad bytes
// at the end are no error: Size tells where they start.
func Parse(data []byte) (*Segment, error) {
	s := &Segment{}
	return s, s.Extend(data)
}

// Extend is Parse for data that follows the first Size bytes of the segment.
func (s *Segment) Extend(data []byte) error {
	return s.Feed(data, func(stream *Stream, table []byte) error {
		if need := binary.MaxVarintLen32 + len(table); cap(stream.tables)-len(stream.tables) < need {
			stream.tables = slices.Grow(stream.tables, max(4*need, len(stream.tables)/2))
		}
		stream.tables = rowcodec.AppendBytes(stream.tables, table)
		return nil
	})
}

// Snapshot returns the segment as it is, for readers that must not see it grow.
func (s *Segment) Snapshot() *Segment {
	streams, pointers := make([]Stream, len(s.Streams)), make([]*Stream, len(s.Streams))
	for i, stream := range s.Streams {
		streams[i], pointers[i] = *stream, &streams[i]
	}
	return &Segment{
		Streams: pointers, Spans: slices.Clip(s.Spans), Accounting: slices.Clip(s.Accounting), Scored: slices.Clip(s.Scored),
		Positions: slices.Clone(s.Positions), Notes: slices.Clip(s.Notes), Size: s.Size,
	}
}

// Feed parses the records in data, which follows the first Size bytes of the
// segment. Tables go to visit, each as its stream's rowcodec wrote it.
func (s *Segment) Feed(data []byte, visit func(stream *Stream, table []byte) error) error {
	for {
		payload, ok := nextRecord(data, s.Size)
		if !ok {
			break
		}
		r := rowcodec.NewReader(payload)
		for r.Len() > 0 {
			s.parseItem(&r, visit)
		}
		if r.Err() != nil {
			return fmt.Errorf("the record at byte %d: %w", s.Size, r.Err())
		}
		data, s.Size = data[headerBytes+len(payload):], s.Size+int64(headerBytes+len(payload))
	}
	if holdsRecord(data, s.Size) {
		return fmt.Errorf("the record at byte %d is damaged, and sound ones follow it", s.Size)
	}
	return nil
}

func (s *Segment) parseItem(r *rowcodec.Reader, visit func(*Stream, []byte) error) {
	switch item := r.Byte(); item {
	case itemSchema:
		schema, err := s.cache.Parse(r.Bytes())
		r.Fail(err)
		s.schemas = append(s.schemas, schema)
	case itemStream:
		stream := &Stream{Node: string(r.Bytes()), Schema: pick(r, "a schema ID", s.schemas)}
		stream.Interval = time.Duration(min(r.Uvarint(), uint64(MaxInterval.Microseconds()))) * time.Microsecond
		stream.Day = Day(r.Count("a day", int(DayOf(metric.MaxTime))))
		if r.Fail(metric.CheckNodeName(stream.Node)); r.Err() == nil {
			s.Streams = append(s.Streams, stream)
		}
	case itemTable:
		if stream, table := pick(r, "a stream ID", s.Streams), r.Bytes(); r.Err() == nil {
			r.Fail(visit(stream, table))
		}
	case itemSpan:
		s.Spans = append(s.Spans, parseValid[metric.Span](r))
	case itemAccounting:
		s.Accounting = append(s.Accounting, parseValid[metric.Accounting](r))
	case itemScored:
		s.Scored = append(s.Scored, parseValid[metric.Scored](r))
	case itemProducer:
		var producer metric.Producer
		r.Fail(json.Unmarshal(r.Bytes(), &producer))
		s.producers = append(s.producers, producer)
	case itemPosition:
		s.addPosition(s.parsePosition(r))
	case itemNote:
		note := Note{Rule: string(r.Bytes()), Period: parseTime(r), Data: bytes.Clone(r.Bytes())}
		r.Fail(metric.CheckSetName(note.Rule))
		s.Notes = append(s.Notes, note)
	default:
		r.Fail(fmt.Errorf("unknown item %d", item))
	}
}

// parseValid reads JSON that can check itself.
func parseValid[T any, P interface {
	*T
	Validate() error
}](r *rowcodec.Reader) (value T) {
	r.Fail(json.Unmarshal(r.Bytes(), &value))
	r.Fail(P(&value).Validate())
	return value
}

func parseTime(r *rowcodec.Reader) metric.Time {
	return metric.Time(min(r.Uvarint(), uint64(metric.MaxTime)))
}

func (s *Segment) parsePosition(r *rowcodec.Reader) Position {
	p := Position{Producer: pick(r, "a producer ID", s.producers), Seq: r.Uvarint(), LastTime: parseTime(r), Final: r.Uvarint() != 0}
	p.Settled, p.LastLoss = max(0, min(p.LastTime+metric.Time(r.Varint()), metric.MaxTime)), r.Uvarint()
	for rules := r.Count("the number of rules", r.Len()); rules > 0; rules-- {
		if p.Counted == nil {
			p.Counted = map[string]metric.Mark{}
		}
		rule := string(r.Bytes())
		p.Counted[rule] = metric.Mark{Seq: r.Uvarint(), Tables: r.Count("a count of tables", math.MaxInt32)}
	}
	return p
}

func (s *Segment) addPosition(p Position) {
	if at, ok := s.latest[p.Node]; ok && s.Positions[at].Epoch == p.Epoch {
		s.Positions[at] = p
		return
	}
	if s.latest == nil {
		s.latest = map[string]int{}
	}
	s.latest[p.Node] = len(s.Positions)
	s.Positions = append(s.Positions, p)
}

// pick reads an index into what has been declared so far.
func pick[T any](r *rowcodec.Reader, what string, declared []T) (chosen T) {
	if i := r.Count(what, len(declared)-1); r.Err() == nil {
		chosen = declared[i]
	}
	return chosen
}
