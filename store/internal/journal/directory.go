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
	"sync"

	"strobe/internal/disk"
	"strobe/internal/rowcodec"
	"strobe/metric"
)

const directoryVersion = 4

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
	out := spare[:0]
	out = append(out, make([]byte, headerBytes)...)
	out = appendNumbers(out, directoryVersion, uint64(s.Size), uint64(s.lastRecord), uint64(s.lastSum), uint64(len(s.Schemas)))
	schemaIDs := map[*metric.Schema]uint64{}
	for id, schema := range s.Schemas {
		out, schemaIDs[schema] = rowcodec.AppendBytes(out, rowcodec.AppendSchema(nil, schema)), uint64(id)
	}
	out = appendExtents(appendExtents(out, s.accounting), s.jobs)
	out = appendNumbers(out, uint64(s.skippedSpans+len(s.Spans)), uint64(len(s.index.nodes)))
	var before metric.Time
	for id, n := range s.index.nodes {
		p := &s.progress[id]
		out = appendExtents(rowcodec.AppendBytes(out, n.name), n.tables)
		out = appendNumbers(binary.AppendVarint(out, int64(p.LastTime-before)), uint64(p.LateUntil), bit(p.Final)<<1|bit(p.known))
		before = p.LastTime
	}
	out = appendNumbers(out, uint64(len(s.index.kinds)))
	for _, k := range s.index.kinds {
		out = appendNumbers(out, schemaIDs[k.schema], uint64(k.interval.Microseconds()), uint64(k.day))
	}
	out = appendStreams(out, s.index.streams)
	out = appendNumbers(rowcodec.AppendBytes(out, s.Cluster), uint64(len(s.producers)))
	for _, p := range s.producers {
		out = appendNumbers(out, uint64(p.node.id))
	}
	// With the segment's number for an offset, the checksum does not hold under another name.
	putHeader(out, int64(s.file.number))
	return out
}

// appendStreams gives the node and the ticks of each as differences from the one before, which is usually of the same batches.
func appendStreams(out []byte, streams []streamEntry) []byte {
	out = appendNumbers(out, uint64(len(streams)))
	var before streamEntry
	for _, e := range streams {
		hasTicks := e.from != before.from || e.to != before.to || e.tick != before.tick
		out = binary.AppendVarint(out, int64(e.node-before.node))
		out = appendNumbers(out, uint64(e.kind)<<2|bit(hasTicks)<<1|bit(e.unordered), uint64(e.size))
		if hasTicks {
			out = appendNumbers(binary.AppendVarint(out, int64(e.from-before.from)), uint64(e.to-e.from), uint64(e.to-e.tick))
		}
		before = e
	}
	return out
}

func appendExtents(out []byte, e extents) []byte {
	return appendNumbers(rowcodec.AppendBytes(out, e.encoded), uint64(e.end), uint64(e.sum))
}

// Resume returns the Segment that the file's directory describes, or else one of which nothing has been parsed.
// It is for queries alone: it has no Positions, and may lack merge states. Its Spans and
// Scored are only those that are parsed from then on; see WithSkippedJobs.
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
	s.accounting, s.jobs = parseExtents(&r), parseExtents(&r)
	s.skippedSpans = r.Count("the number of spans", int(s.Size))
	s.restoreNodes(&r)
	s.restoreStreams(&r)
	s.restoreProducers(&r)
	if r.Err() != nil {
		return r.Err()
	}
	skipped, jobs, spans := &Segment{file: s.file, Size: s.Size}, s.jobs, s.skippedSpans
	s.skippedJobs = sync.OnceValues(func() (*Segment, error) {
		skipped.Spans = make([]Span, 0, spans)
		err := skipped.readItems(jobs)
		if err != nil {
			skipped.file.suspect.Store(true)
		}
		return skipped, err
	})
	return s.readItems(s.accounting)
}

// checkLastRecord returns an error if the file has been cut short, torn by a power cut, or replaced by a repair or another store's.
func (s *Segment) checkLastRecord() error {
	records := newRecordReader(s.file, s.lastRecord, s.Size)
	defer records.close()
	record, err := records.next()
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
	s.index, s.progress = newIndex(len(nodes)), make([]Progress, len(nodes))
	var p Progress
	for i := range nodes {
		s.index.addNode(&nodes[i], string(r.Bytes()))
		nodes[i].tables = parseExtents(r)
		p.LastTime += metric.Time(r.Varint())
		p.LateUntil = parseTime(r)
		flags := r.Uvarint()
		p.Final, p.known = flags&2 != 0, flags&1 != 0
		s.progress[i] = p
	}
}

func (s *Segment) restoreStreams(r *rowcodec.Reader) {
	x := s.index
	for range r.Count("the number of kinds", r.Len()) {
		x.kindID(s.parseKind(r))
	}
	count := r.Count("the number of streams", r.Len())
	x.streams = slices.Grow(x.streams, count)
	var e streamEntry
	for range count {
		e.node += int32(r.Varint())
		code := r.Count("a kind", 4*len(x.kinds)-1)
		e.kind, e.unordered, e.size = int32(code>>2), code&1 != 0, int32(r.Count("a size", int(s.Size)))
		if code&2 != 0 {
			e.from += metric.Time(r.Varint())
			e.to = e.from + metric.Time(r.Uvarint())
			e.tick = e.to - metric.Time(r.Uvarint())
		}
		if e.node < 0 || int(e.node) >= len(x.nodes) {
			r.Fail(errors.New("a stream has no node"))
			return
		}
		s.addStream(x.nodes[e.node], e)
	}
}

func (s *Segment) restoreProducers(r *rowcodec.Reader) {
	s.Cluster = string(r.Bytes())
	s.producers = make([]producer, r.Count("the number of producers", r.Len()))
	unused := new(Position)
	for i := range s.producers {
		s.producers[i] = producer{pick(r, "a node ID", s.index.nodes), unused}
	}
}

// WithSkippedJobs returns segments that have all Spans and Scored between them, in order: s itself, and before it
// one that has only those which Resume has passed over. After an error, those are missing.
func (s *Segment) WithSkippedJobs() ([]*Segment, error) {
	if s.skippedJobs == nil {
		return []*Segment{s}, nil
	}
	skipped, err := s.skippedJobs()
	return []*Segment{skipped, s}, err
}

// readItems parses some that are not tables.
func (s *Segment) readItems(list extents) error {
	size := 0
	for _, more := range list.each {
		size += int(more)
	}
	items := make([]byte, 0, size)
	err := new(extentReader).read(s.file, []extents{list}, func(_ placed, more []byte) { items = append(items, more...) })
	if err != nil {
		return err
	}
	r := rowcodec.NewReader(items)
	for r.Len() > 0 {
		s.parseItem(r.Byte(), &r)
	}
	return r.Err()
}
