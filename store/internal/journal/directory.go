package journal

// A segment's directory is what parsing it has yielded up to some byte. The root saves it now and then beside the
// segment that it writes, so that another process need parse only the records after that. It is never synced, and is
// overwritten in place: a reader that finds it torn, stale or missing parses the segment from its start.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"strobe/internal/disk"
	"strobe/internal/rowcodec"
	"strobe/metric"
)

const directoryVersion = 1

// DirectoryName returns the path of a segment's directory within the store.
func DirectoryName(segment uint64) string { return fmt.Sprintf("journal/%010d.dir", segment) }

// RemoveDirectories removes those of the segments up to one.
func RemoveDirectories(dir disk.Dir, through uint64) error {
	names, err := dir.List("journal")
	for _, name := range names {
		number, parseErr := strconv.ParseUint(strings.TrimSuffix(name, ".dir"), 10, 64)
		if parseErr == nil && number <= through && DirectoryName(number) == "journal/"+name {
			err = errors.Join(err, dir.Remove(DirectoryName(number)))
		}
	}
	return err
}

// Directory returns the content of the segment's directory, in the memory of spare. It has no user's name, only
// where the records of jobs lie. It is not for a snapshot, and the segment must not be extended meanwhile.
func (s *Segment) Directory(spare []byte) []byte {
	out := append(spare[:0], make([]byte, headerBytes)...)
	out = appendNumbers(out, directoryVersion, uint64(s.Size), uint64(s.lastRecord), uint64(s.lastSum), uint64(len(s.Schemas)))
	schemaIDs := map[*metric.Schema]uint64{}
	for id, schema := range s.Schemas {
		out, schemaIDs[schema] = rowcodec.AppendBytes(out, rowcodec.AppendSchema(nil, schema)), uint64(id)
	}
	out = appendNumbers(appendExtents(out, s.jobs), uint64(len(s.nodes)))
	for _, n := range s.nodes {
		out = appendExtents(rowcodec.AppendBytes(out, n.name), n.tables)
	}
	out = appendNumbers(out, uint64(len(s.streams)))
	var from metric.Time
	for _, stream := range s.streams {
		out = appendNumbers(out, uint64(stream.node.id), schemaIDs[stream.Schema], uint64(stream.Interval.Microseconds()), uint64(stream.Day))
		out = binary.AppendVarint(out, int64(stream.from-from))
		out = appendNumbers(out, uint64(stream.to-stream.from), uint64(stream.to-stream.tick), uint64(stream.size), bit(stream.unordered))
		from = stream.from
	}
	out = appendNumbers(out, uint64(len(s.producers)))
	for _, p := range s.producers {
		out = appendProducer(appendNumbers(out, uint64(p.node.id)), &p.Producer)
	}
	out = appendNumbers(out, uint64(len(s.Positions)))
	for i := range s.Positions {
		p := &s.Positions[i]
		out = appendPosition(appendBuffer(appendNumbers(out, uint64(s.positionOwners[i].id)), p.Buffer), p)
	}
	// With the segment's number for an offset, the checksum does not hold under another name.
	putHeader(out, int64(s.file.number))
	return out
}

func appendExtents(out []byte, e extents) []byte {
	return appendNumbers(rowcodec.AppendBytes(out, e.encoded), uint64(e.end), uint64(e.sum))
}

// Resume returns the Segment that the file's directory describes, or else one of which nothing has been parsed.
// It is for queries alone: it may lack merge states, and its positions their ranges of ticks.
func Resume(file *File) *Segment {
	// The root may be overwriting the directory, which takes about as long as reading it.
	const attempts = 3
	for range attempts {
		data, err := disk.ReadFile(file.dir, DirectoryName(file.number))
		if err != nil {
			break
		}
		payload, sound := nextRecord(data, int64(file.number))
		if !sound {
			continue
		}
		if s := NewSegment(file); s.restore(payload) == nil {
			return s
		}
		break
	}
	return NewSegment(file)
}

func (s *Segment) restore(directory []byte) error {
	r := rowcodec.NewReader(directory)
	if r.Uvarint() != directoryVersion {
		return errors.New("the directory is of another version")
	}
	s.Size = int64(r.Count("a size", math.MaxInt32))
	s.lastRecord, s.lastSum = int64(r.Count("an offset", int(s.Size))), uint32(r.Uvarint())
	if err := s.checkLastRecord(); err != nil {
		return err
	}
	for range r.Count("the number of schemas", r.Len()) {
		s.parseItem(itemSchema, &r)
	}
	s.jobs = parseExtents(&r)
	s.restoreNodes(&r)
	s.restoreStreams(&r)
	s.restorePositions(&r)
	if r.Err() != nil {
		return r.Err()
	}
	return s.restoreJobs()
}

// checkLastRecord returns an error if the file has been cut short, torn by a power cut, or replaced by a repair or another store's.
func (s *Segment) checkLastRecord() error {
	record, err := newRecordReader(s.file, s.lastRecord, s.Size).next()
	if err != nil {
		return err
	}
	if _, sound := nextRecord(record, s.lastRecord); !sound || sumOf(record) != s.lastSum || s.lastRecord+int64(len(record)) != s.Size {
		return errors.New("the directory is of another file")
	}
	return nil
}

func parseExtents(r *rowcodec.Reader) extents {
	return extents{encoded: r.Bytes(), end: uint32(r.Uvarint()), sum: uint32(r.Uvarint())}
}

func (s *Segment) restoreNodes(r *rowcodec.Reader) {
	nodes := make([]node, r.Count("the number of nodes", r.Len()))
	s.index, s.nodes = newIndex(len(nodes)), slices.Grow(s.nodes, len(nodes))
	for i := range nodes {
		s.addNode(&nodes[i], string(r.Bytes()))
		nodes[i].tables = parseExtents(r)
	}
}

func (s *Segment) restoreStreams(r *rowcodec.Reader) {
	streams := make([]Stream, r.Count("the number of streams", r.Len()))
	s.streams = slices.Grow(s.streams, len(streams))
	var from metric.Time
	for i := range streams {
		stream := &streams[i]
		s.parseStream(stream, pick(r, "a node ID", s.nodes), r)
		from += metric.Time(r.Varint())
		stream.from, stream.to = from, from+metric.Time(r.Uvarint())
		stream.tick = stream.to - metric.Time(r.Uvarint())
		stream.size, stream.unordered = int32(r.Count("a size", int(s.Size))), r.Uvarint() != 0
	}
}

func (s *Segment) restorePositions(r *rowcodec.Reader) {
	producers := make([]producer, r.Count("the number of producers", r.Len()))
	s.producers = slices.Grow(s.producers, len(producers))
	for i := range producers {
		owner := pick(r, "a node ID", s.nodes)
		if r.Err() != nil {
			return
		}
		s.parseProducer(&producers[i], owner, r)
	}
	count := r.Count("the number of positions", r.Len())
	s.Positions, s.positionOwners = slices.Grow(s.Positions, count), slices.Grow(s.positionOwners, count)
	for range count {
		from := pick(r, "a producer ID", s.producers)
		if r.Err() != nil {
			return
		}
		from.buffer = parseBuffer(r)
		s.addPosition(from, parsePosition(from, r))
	}
}

func (s *Segment) restoreJobs() error {
	var items []byte
	err := new(extentReader).read(s.file, []extents{s.jobs}, func(_ placed, more []byte) { items = append(items, more...) })
	if err != nil {
		return err
	}
	r := rowcodec.NewReader(items)
	for r.Len() > 0 {
		s.parseItem(r.Byte(), &r)
	}
	return r.Err()
}
