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
		schema, err := s.cache.Parse(r.Bytes())
		r.Fail(err)
		if r.Err() == nil {
			s.Schemas = append(s.Schemas, schema)
		}
	case itemStream:
		owner := s.nodeNamed(r.Bytes())
		if owner.lastStream == nil {
			r.Fail(metric.CheckNodeName(owner.name))
		}
		s.parseStream(new(Stream), owner, r)
	case itemSpan:
		s.Spans = append(s.Spans, parseValid[metric.Span](r))
	case itemAccounting:
		s.Accounting = append(s.Accounting, parseValid[metric.Accounting](r))
	case itemScored:
		s.Scored = append(s.Scored, parseValid[metric.Scored](r))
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
	n := s.index.nodes[string(name)]
	if n == nil {
		n = new(node)
		s.addNode(n, string(name))
	}
	return n
}

func (s *Segment) addNode(n *node, name string) {
	n.name, n.id, n.position = name, int32(len(s.nodes)), -1
	s.nodes, s.index.nodes[name] = append(s.nodes, n), n
}

// parseStream reads what follows the node in a declaration, and adds the stream.
func (s *Segment) parseStream(stream *Stream, owner *node, r *rowcodec.Reader) {
	stream.Schema = pick(r, "a schema ID", s.Schemas)
	stream.Interval = time.Duration(min(r.Uvarint(), uint64(MaxInterval.Microseconds()))) * time.Microsecond
	stream.Day = Day(r.Count("a day", int(DayOf(metric.MaxTime))))
	if r.Err() != nil {
		return
	}
	stream.Node, stream.id, stream.node, stream.previous = owner.name, int32(len(s.streams)), owner, owner.lastStream
	s.streams, owner.lastStream = append(s.streams, stream), stream
	if days := s.index.days[stream.Schema]; !slices.Contains(days, stream.Day) {
		s.index.days[stream.Schema] = append(days, stream.Day)
	}
}

// parseProducer reads what follows the node in a declaration, and adds the producer.
func (s *Segment) parseProducer(p *producer, owner *node, r *rowcodec.Reader) {
	p.Producer = metric.Producer{Node: owner.name, Cluster: string(r.Bytes()), Epoch: string(r.Bytes()), Started: parseTime(r)}
	p.id, p.node = len(s.producers), owner
	s.producers = append(s.producers, p)
}

func (s *Segment) addPosition(from *producer, p Position) {
	if at := from.node.position; at >= 0 && s.Positions[at].Epoch == p.Epoch {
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
