package journal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"strobe/internal/rowcodec"
	"strobe/metric"
)

func (s *Segment) parseItem(item byte, r *rowcodec.Reader) {
	switch item {
	case itemSchema:
		schema, err := s.schemaCache.Parse(r.Bytes())
		r.Fail(err)
		if r.Err() == nil {
			s.Schemas = append(s.Schemas, schema)
		}
	case itemStream:
		owner := s.nodeNamed(r.Bytes())
		if owner.lastStream < 0 {
			r.Fail(metric.CheckNodeName(owner.name))
		}
		k := s.parseKind(r)
		if r.Err() == nil {
			s.addStream(owner, streamEntry{kind: s.index.kindID(k)})
		}
	case itemSpan:
		s.Spans = append(s.Spans, parseValid[metric.Span](r))
	case itemSpanInParts:
		s.Spans = append(s.Spans, s.spanCache.parse(r))
	case itemAccounting:
		s.Accounting = append(s.Accounting, parseValid[metric.Accounting](r))
	case itemScored:
		s.Scored = append(s.Scored, parseValid[metric.Scored](r))
	case itemScoredInParts:
		var scored metric.Scored
		r.Fail(json.Unmarshal(r.Bytes(), &scored))
		scored.Digest, scored.Report = bytes.Clone(r.Bytes()), bytes.Clone(r.Bytes())
		r.Fail(scored.Validate())
		s.Scored = append(s.Scored, scored)
	case itemProducer:
		s.parseProducer(new(producer), s.nodeNamed(r.Bytes()), r)
	case itemPosition:
		from := pick(r, "a producer ID", s.producers)
		if r.Err() == nil {
			s.addPosition(from, parsePosition(from, r))
		}
	case itemTicks, itemEarlierTicks:
		from := pick(r, "a producer ID", s.producers)
		ranges := parseTicks(r)
		if r.Err() == nil && item == itemTicks {
			from.ticks = ranges
		} else if r.Err() == nil {
			from.earlierTicks = ranges
		}
	case itemBuffer:
		from := pick(r, "a producer ID", s.producers)
		buffer := parseBuffer(r)
		if r.Err() == nil {
			from.buffer = buffer
		}
	case itemSummaries:
		s.Summaries = r.Bytes()
	case itemMergeState:
		state := MergeState{Rule: string(r.Bytes()), Period: parseTime(r), Data: bytes.Clone(r.Bytes())}
		r.Fail(metric.CheckSetName(state.Rule))
		s.MergeStates = append(s.MergeStates, state)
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

func parseTicks(r *rowcodec.Reader) metric.TickRanges {
	ranges := make(metric.TickRanges, r.Count("the number of ranges", r.Len()))
	var last metric.Time
	for i := range ranges {
		from := min(last+parseTime(r), metric.MaxTime)
		last = min(from+parseTime(r), metric.MaxTime)
		ranges[i] = metric.Period{From: from, To: last}
	}
	return ranges
}

func parsePosition(from *producer, r *rowcodec.Reader) Position {
	p := Position{Producer: from.Producer, Seq: r.Uvarint(), LastTime: parseTime(r), Final: r.Uvarint() != 0}
	p.Ticks, p.EarlierTicks, p.Buffer = from.ticks, from.earlierTicks, from.buffer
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

func parseBuffer(r *rowcodec.Reader) Buffer {
	return Buffer{FirstInGap: r.Uvarint(), LastInGap: r.Uvarint(), HasSpool: r.Uvarint() != 0, LateUntil: parseTime(r)}
}

// nodeNamed adds the node if it is new.
func (s *Segment) nodeNamed(name []byte) *node {
	if s.index == nil {
		s.index = newIndex(0)
	}
	n := s.index.byName[string(name)]
	if n == nil {
		n = new(node)
		s.index.addNode(n, string(name))
	}
	return n
}

func (s *Segment) parseKind(r *rowcodec.Reader) kind {
	return kind{
		schema:   pick(r, "a schema ID", s.Schemas),
		interval: time.Duration(min(r.Uvarint(), uint64(MaxInterval.Microseconds()))) * time.Microsecond,
		day:      Day(r.Count("a day", int(DayOf(metric.MaxTime)))),
	}
}

func (s *Segment) addStream(owner *node, entry streamEntry) {
	entry.node, entry.previous = owner.id, owner.lastStream
	s.index.streams, owner.lastStream = append(s.index.streams, entry), s.streamCount
	s.streamCount++
}

// parseTable reads what follows the item's first byte.
func (s *Segment) parseTable(r *rowcodec.Reader) (stream int32, table []byte) {
	return int32(r.Count("a stream ID", int(s.streamCount)-1)), r.Bytes()
}

// parseProducer reads what follows the node in a declaration, and adds the producer.
func (s *Segment) parseProducer(p *producer, owner *node, r *rowcodec.Reader) {
	p.Producer = metric.Producer{Node: owner.name, Cluster: string(r.Bytes()), Epoch: string(r.Bytes()), Started: parseTime(r)}
	p.id, p.node = len(s.producers), owner
	s.producers = append(s.producers, p)
}

func (s *Segment) addPosition(from *producer, p Position) {
	if at := from.node.position; at >= 0 && s.Positions[at].Epoch == p.Epoch {
		if s.positionsShared {
			s.Positions, s.positionsShared = slices.Clone(s.Positions), false
		}
		s.Positions[at], s.positionOwners[at] = p, from
		return
	}
	from.node.position = int32(len(s.Positions))
	s.Positions, s.positionOwners = append(s.Positions, p), append(s.positionOwners, from)
}

// pick reads an index into what has been declared so far.
func pick[T any](r *rowcodec.Reader, what string, declared []T) (chosen T) {
	i := r.Count(what, len(declared)-1)
	if r.Err() == nil {
		chosen = declared[i]
	}
	return chosen
}
