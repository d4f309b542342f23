package journal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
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
		s.addSpan(PackSpan(parseValid[metric.Span](r)), r)
	case itemSpanInParts:
		s.addSpan(s.spanCache.parse(r), r)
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
		s.parseProducer(r)
	case itemPosition:
		from := pick(r, "a producer ID", s.producers)
		if r.Err() == nil {
			s.addPosition(from.node, parsePosition(from.Position, r))
		}
	case itemTicks, itemEarlierTicks:
		from := pick(r, "a producer ID", s.producers)
		ranges := parseTicks(r)
		if r.Err() == nil && item == itemTicks {
			from.Ticks = ranges
		} else if r.Err() == nil {
			from.EarlierTicks = ranges
		}
	case itemBuffer:
		from := pick(r, "a producer ID", s.producers)
		buffer := parseBuffer(r)
		if r.Err() == nil {
			from.Buffer = buffer
			progress := &s.progress[from.node.id]
			progress.LateUntil = max(progress.LateUntil, buffer.LateUntil)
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

// parsePosition takes what earlier items have said of it.
func parsePosition(declared *Position, r *rowcodec.Reader) Position {
	p := *declared
	p.Seq, p.LastTime, p.Final = r.Uvarint(), parseTime(r), r.Uvarint() != 0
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
		s.progress = append(s.progress, Progress{})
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

// parseProducer reads what follows the item's first byte.
func (s *Segment) parseProducer(r *rowcodec.Reader) {
	owner := s.nodeNamed(r.Bytes())
	declared := metric.Producer{Node: owner.name, Cluster: string(r.Bytes()), Epoch: string(r.Bytes()), Started: parseTime(r)}
	s.producers = append(s.producers, producer{owner, &Position{Producer: declared}})
	s.Cluster = cmp.Or(s.Cluster, declared.Cluster)
}

func (s *Segment) addPosition(of *node, p Position) {
	progress := &s.progress[of.id]
	progress.LastTime, progress.Final, progress.known = p.LastTime, p.Final, true
	switch at := of.position; {
	case s.skippedJobs != nil: // a resumed segment does not know its producers
	case at >= 0 && s.Positions[at].Epoch == p.Epoch:
		s.Positions[at] = p
	default:
		of.position = int32(len(s.Positions))
		s.Positions = append(s.Positions, p)
	}
}

// pick reads an index into what has been declared so far.
func pick[T any](r *rowcodec.Reader, what string, declared []T) (chosen T) {
	i := r.Count(what, len(declared)-1)
	if r.Err() == nil {
		chosen = declared[i]
	}
	return chosen
}
