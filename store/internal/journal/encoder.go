package journal

import (
	"encoding/binary"
	"encoding/json"

	"strobe/internal/rowcodec"
	"strobe/metric"
)

// A repair reads a segment into memory whole, and a stream is decoded whole, so both
// are bounded.
const (
	usualSegmentBytes, maxSegmentBytes = 64 << 20, 256 << 20
	// A segment grows beyond the usual size until it has so many ticks. With
	// fewer, each series would cost more to begin than its values do.
	fewestTicks     = 12
	maxStreamValues = 16 << 20
	// Scores are held in memory until their segment is archived, and each reader of jobs indexes them anew.
	maxScoreBytes = 32 << 20
	// rowOverhead is what a decoded row costs beyond its values, in values.
	rowOverhead = 4
	// streamOverhead is what a stream costs the Encoder beyond its last table, in values.
	streamOverhead = 48
)

// Encoder builds the records of one segment. The zero value is an empty segment.
type Encoder struct {
	schemas   map[*metric.Schema]int
	producers map[metric.Producer]int
	kindIDs   map[kind]int32
	// streams are by ID. A node goes by the ID of its first.
	streams   []encodedStream
	nodeIDs   map[string]int32
	streamIDs map[streamKey]int32
	// latest is the stream that was last added to, and latestNode its node's ID.
	latest, latestNode int32

	record []byte
	offset int64
	full   bool
	// values counts those of all tables, and held those of each stream's last.
	values, held int
	scoreBytes   int
	scratch      []byte
}

// streamKey holds all that decides which Parquet file a table goes to, so that
// files can be built one at a time, and queries can skip what they do not need.
type streamKey struct{ node, kind int32 }

type encodedStream struct {
	node string
	kind kind
	// next is the node's stream that followed this one the last time. It usually does again, which saves
	// looking it up in a map that is too large for the cache.
	next int32
	// values counts those of all tables, and held those of the last.
	values, held int
	encoder      rowcodec.SlimEncoder
}

// Reset begins another segment, in the same memory. No record may be pending.
func (e *Encoder) Reset() {
	clear(e.schemas)
	clear(e.producers)
	clear(e.kindIDs)
	clear(e.streams)
	clear(e.nodeIDs)
	clear(e.streamIDs)
	e.streams, e.latest, e.latestNode = e.streams[:0], 0, 0
	e.offset, e.full, e.values, e.held, e.scoreBytes = 0, false, 0, 0, 0
}

func (e *Encoder) begin(item byte) {
	if e.schemas == nil {
		e.schemas, e.producers = map[*metric.Schema]int{}, map[metric.Producer]int{}
		e.kindIDs, e.nodeIDs, e.streamIDs = map[kind]int32{}, map[string]int32{}, map[streamKey]int32{}
	}
	if len(e.record) == 0 {
		e.record = append(e.record, make([]byte, headerBytes)...)
	}
	e.record = append(e.record, item)
}

func appendNumbers(out []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		out = binary.AppendUvarint(out, n)
	}
	return out
}

func (e *Encoder) appendNumbers(numbers ...uint64) { e.record = appendNumbers(e.record, numbers...) }

func (e *Encoder) addJSON(item byte, value any) {
	data, _ := json.Marshal(value) // structs of strings and integers always marshal
	e.begin(item)
	e.record = rowcodec.AppendBytes(e.record, data)
}

// AddTable adds a node's table, whose schema must be valid.
func (e *Encoder) AddTable(node string, t *metric.Table) error {
	if len(t.Rows) == 0 {
		return nil
	}
	k := kind{t.Schema, t.Interval, DayOf(t.Time)}
	nodeID, id := e.find(node, k)
	var encoder rowcodec.SlimEncoder
	if int(id) < len(e.streams) {
		encoder = e.streams[id].encoder
	}
	var err error
	e.scratch, err = encoder.Append(e.scratch[:0], t)
	if err != nil {
		return err
	}
	if int(id) == len(e.streams) {
		e.declare(node, nodeID, k)
	}
	if e.latestNode == nodeID {
		e.streams[e.latest].next = id
	}
	e.latest, e.latestNode = id, nodeID
	stream := &e.streams[id]
	stream.encoder = encoder
	if len(t.Summaries) > 0 {
		e.begin(itemSummaries)
		e.record = rowcodec.AppendBytes(e.record, t.Summaries)
	}
	e.begin(itemTable)
	e.appendNumbers(uint64(id))
	e.record = rowcodec.AppendBytes(e.record, e.scratch)
	values := len(t.Rows) * (len(t.Schema.Metrics) + rowOverhead)
	e.values, e.held = e.values+values, e.held+values-stream.held
	stream.values, stream.held = stream.values+values, values
	e.full = e.full || stream.values >= maxStreamValues
	return nil
}

// find returns the IDs of a node and of its stream. What is new gets the next stream's.
func (e *Encoder) find(node string, k kind) (nodeID, id int32) {
	unused := int32(len(e.streams))
	if e.latest < unused && e.streams[e.latest].node == node {
		nodeID, id = e.latestNode, e.streams[e.latest].next
	} else if first, known := e.nodeIDs[node]; known {
		nodeID, id = first, first
	} else {
		return unused, unused
	}
	if e.streams[id].kind == k {
		return nodeID, id
	}
	kindID, isKind := e.kindIDs[k]
	id, isStream := e.streamIDs[streamKey{nodeID, kindID}]
	if !isKind || !isStream {
		return nodeID, unused
	}
	return nodeID, id
}

func (e *Encoder) declare(node string, nodeID int32, k kind) {
	schema, known := e.schemas[k.schema]
	if !known {
		e.begin(itemSchema)
		e.record = rowcodec.AppendBytes(e.record, rowcodec.AppendSchema(nil, k.schema))
		schema = len(e.schemas)
		e.schemas[k.schema] = schema
	}
	e.begin(itemStream)
	e.record = rowcodec.AppendBytes(e.record, node)
	e.appendNumbers(uint64(schema), uint64(k.interval.Microseconds()), uint64(k.day))
	if _, known := e.kindIDs[k]; !known {
		e.kindIDs[k] = int32(len(e.kindIDs))
	}
	e.nodeIDs[node], e.streamIDs[streamKey{nodeID, e.kindIDs[k]}] = nodeID, int32(len(e.streams))
	e.streams = append(e.streams, encodedStream{node: node, kind: k, next: nodeID})
}

// AddAccounting adds a valid record of the scheduler's.
func (e *Encoder) AddAccounting(a metric.Accounting) { e.addJSON(itemAccounting, a) }

// AddScored adds a valid result.
func (e *Encoder) AddScored(s metric.Scored) {
	// The two texts are long, and are JSON already.
	digest, report := s.Digest, s.Report
	s.Digest, s.Report = nil, nil
	e.addJSON(itemScoredInParts, s)
	e.record = rowcodec.AppendBytes(rowcodec.AppendBytes(e.record, []byte(digest)), []byte(report))
	e.scoreBytes += len(digest) + len(report)
	e.full = e.full || e.scoreBytes >= maxScoreBytes
}

// AddPosition adds a position. It becomes durable together with the rest of its record.
func (e *Encoder) AddPosition(p Position) {
	id, known := e.producers[p.Producer]
	if !known {
		e.begin(itemProducer)
		for _, text := range []string{p.Node, p.Cluster, p.Epoch} {
			e.record = rowcodec.AppendBytes(e.record, text)
		}
		e.appendNumbers(uint64(p.Started))
		id = len(e.producers)
		e.producers[p.Producer] = id
		e.addTicks(itemEarlierTicks, id, p.EarlierTicks)
	}
	e.addTicks(itemTicks, id, p.Ticks)
	if p.Buffer != (Buffer{}) {
		e.begin(itemBuffer)
		e.appendNumbers(uint64(id), p.FirstInGap, p.LastInGap, bit(p.HasSpool), uint64(p.LateUntil))
	}
	e.begin(itemPosition)
	e.record = appendPosition(appendNumbers(e.record, uint64(id)), &p)
}

func appendPosition(out []byte, p *Position) []byte {
	out = appendNumbers(out, p.Seq, uint64(p.LastTime), bit(p.Final))
	out = binary.AppendVarint(out, int64(p.Settled-p.LastTime))
	out = appendNumbers(out, p.LastLoss, uint64(len(p.Counted)))
	for rule, mark := range p.Counted {
		out = appendNumbers(rowcodec.AppendBytes(out, rule), mark.Seq, uint64(mark.Tables))
	}
	return out
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// addTicks adds ranges for the positions of a producer that follow.
func (e *Encoder) addTicks(item byte, producer int, ranges metric.TickRanges) {
	if len(ranges) == 0 {
		return
	}
	e.begin(item)
	e.appendNumbers(uint64(producer), uint64(len(ranges)))
	var last metric.Time
	for _, r := range ranges {
		e.appendNumbers(uint64(r.From-last), uint64(r.To-r.From))
		last = r.To
	}
}

// AddMergeState adds a merge state, whose rule must be a valid name for a set.
func (e *Encoder) AddMergeState(state MergeState) {
	e.begin(itemMergeState)
	e.record = rowcodec.AppendBytes(e.record, state.Rule)
	e.appendNumbers(uint64(state.Period))
	e.record = rowcodec.AppendBytes(e.record, state.Data)
}

// Pending returns the size of the record being built.
func (e *Encoder) Pending() int { return len(e.record) }

// Held returns the Encoder's memory, in values: it keeps the last table of each stream.
func (e *Encoder) Held() int { return e.held + streamOverhead*len(e.streams) }

// Streams returns how many streams the segment has.
func (e *Encoder) Streams() int { return len(e.streams) }

// Empty reports whether nothing has been added to the segment.
func (e *Encoder) Empty() bool { return e.offset == 0 && len(e.record) == 0 }

// Full reports whether the segment should take no more.
func (e *Encoder) Full() bool {
	size := e.offset + int64(len(e.record))
	return e.full || size >= usualSegmentBytes && e.values >= fewestTicks*e.held || size >= maxSegmentBytes
}

// TakeRecord returns the record that was being built, if any, and where in the
// segment it belongs. The next is built in spare.
func (e *Encoder) TakeRecord(spare []byte) (record []byte, offset int64) {
	record, offset = e.record, e.offset
	if len(record) > 0 {
		putHeader(record, offset)
	}
	e.record, e.offset = spare[:0], offset+int64(len(record))
	return record, offset
}
