package journal

import (
	"fmt"
	"io"
	"math"
	"slices"

	"strobe/internal/disk"
	"strobe/internal/rowcodec"
	"strobe/metric"
)

// Segment is the content of a segment, as far as it has been parsed. Its tables stay in its file, from which
// Sources fetches those that are asked for.
type Segment struct {
	// Schemas are those of its streams.
	Schemas []*metric.Schema
	// Spans, Accounting and Scored are in the order of arrival.
	Spans      []Span
	Accounting []metric.Accounting
	Scored     []metric.Scored
	// Cluster is the first that a producer names.
	Cluster string
	// Positions holds the last of each epoch, in the order of their arrival. A segment that is only for queries has none: see Progress.
	Positions   []Position
	MergeStates []MergeState
	// Summaries are those of the table that Feed is visiting.
	Summaries []byte
	// Size is the length of the records that were parsed.
	Size int64

	file  *File
	index *index
	// streamCount is how many of the index's streams lie within Size.
	streamCount int32
	// progress is by the node's ID.
	progress []Progress
	// skippedJobs is set if the segment was resumed.
	skippedJobs func() (*Segment, error)

	// A snapshot lacks the rest, which is for parsing on and for the directory.
	schemaCache rowcodec.SchemaCache
	spanCache   spanCache
	producers   []producer
	// accounting are the items of Accounting, and jobs those of Spans and Scored.
	accounting, jobs extents
	// skippedSpans is how many Resume has passed over.
	skippedSpans int
	// fed are the streams that Feed gives out.
	fed []*Stream
	// lastRecord is the offset of the last that was parsed, and lastSum its checksum.
	lastRecord int64
	lastSum    uint32
}

type producer struct {
	node *node
	// Position has what is declared apart for the producer's positions: itself, its ticks and its buffer.
	*Position
}

// NewSegment returns a Segment of which nothing has been parsed.
func NewSegment(file *File) *Segment { return &Segment{file: file, index: newIndex(0)} }

// File returns where the segment's tables are.
func (s *Segment) File() *File { return s.file }

// Extend parses on, up to size bytes of the file. Only the last record can be unfinished, since each is synced
// before the next is written, so bad bytes at the end are no error: Size tells where they start.
func (s *Segment) Extend(size int64) error {
	if size > math.MaxInt32 {
		return s.file.Damaged("%d bytes are more than a segment can have", size)
	}
	return s.readRecords(size, s.indexRecord)
}

// HasLastRecordIn reports whether a file has the last record that was parsed, in the same place, going by its header.
func (s *Segment) HasLastRecordIn(file io.ReaderAt) bool {
	if s.Size == 0 {
		return true
	}
	header := make([]byte, headerBytes)
	n, _ := file.ReadAt(header, s.lastRecord) // parsing anew meets the error again
	return n == headerBytes && sumOf(header) == s.lastSum
}

// Snapshot returns the segment as it is, for queries that must not see it grow.
func (s *Segment) Snapshot() *Segment {
	return &Segment{
		Schemas: slices.Clip(s.Schemas), Spans: slices.Clip(s.Spans), Accounting: slices.Clip(s.Accounting), Scored: slices.Clip(s.Scored),
		Cluster: s.Cluster, Size: s.Size,
		file: s.file, index: s.index, streamCount: s.streamCount, progress: slices.Clone(s.progress), skippedJobs: s.skippedJobs,
	}
}

// Feed reads on in the segment's file, up to size bytes. It keeps no table, but gives each to visit, as
// its stream's rowcodec wrote it. The bytes are good during that call.
func (s *Segment) Feed(dir disk.Dir, number uint64, size int64, visit func(stream *Stream, table []byte) error) error {
	if size <= s.Size {
		return nil
	}
	s.file = NewFile(dir, number)
	if err := s.file.Hold(); err != nil {
		return err
	}
	defer s.file.Release()
	length, err := s.file.Size()
	if err != nil {
		return err
	} else if length < size {
		return s.file.Damaged("the file is cut short")
	}
	var visitErr error
	err = s.readRecords(size, func(payload []byte) error {
		r := rowcodec.NewReader(payload)
		for r.Len() > 0 {
			item := r.Byte()
			if item != itemTable {
				s.parseItem(item, &r)
				continue
			}
			id, table := s.parseTable(&r)
			for next := int32(len(s.fed)); next < s.streamCount; next++ {
				s.fed = append(s.fed, new(s.stream(next)))
			}
			if r.Err() == nil {
				visitErr = visit(s.fed[id], table)
				r.Fail(visitErr)
				s.Summaries = nil
			}
		}
		return r.Err()
	})
	if visitErr != nil {
		return fmt.Errorf("%s: the record at byte %d: %w", dir.Path(Name(number)), s.Size, visitErr)
	}
	return err
}

// readRecords gives parse the payload of each sound record from Size on, and advances Size past it.
func (s *Segment) readRecords(size int64, parse func(payload []byte) error) error {
	records := newRecordReader(s.file, s.Size, size)
	defer records.close()
	for s.Size < size {
		record, err := records.next()
		if err != nil {
			return err
		}
		payload, sound := nextRecord(record, s.Size)
		if !sound {
			return s.checkEnd(size)
		}
		if err := parse(payload); err != nil {
			return s.file.Damaged("the record at byte %d: %w", s.Size, err)
		}
		s.lastRecord, s.lastSum = s.Size, sumOf(record)
		s.Size += int64(len(record))
	}
	return nil
}

// checkEnd returns an error unless the bad bytes at Size may be an unfinished record.
func (s *Segment) checkEnd(size int64) error {
	rest := make([]byte, size-s.Size-1)
	n, err := s.file.ReadAt(rest, s.Size+1)
	if ignoreEOF(err) != nil {
		return err
	}
	if holdsRecord(rest[:n], s.Size+1) {
		return s.file.Damaged("the record at byte %d is damaged, and sound ones follow it", s.Size)
	}
	return nil
}

// indexRecord parses the record at Size, and notes where its tables and its records of jobs lie.
func (s *Segment) indexRecord(payload []byte) error {
	s.index.mu.Lock()
	defer s.index.mu.Unlock()
	// The items from start on all belong to one list.
	var list *extents
	var start int
	endExtent := func(end int) {
		if list != nil {
			list.add(s.Size+headerBytes+int64(start), payload[start:end])
		}
	}
	r := rowcodec.NewReader(payload)
	for r.Len() > 0 {
		at := len(payload) - r.Len()
		if owner := s.indexItem(&r); owner != list || at-start >= windowBytes {
			endExtent(at)
			list, start = owner, at
		}
	}
	endExtent(len(payload))
	s.Summaries = nil
	return r.Err()
}

// indexItem parses an item, and returns the list that it belongs to, if any.
func (s *Segment) indexItem(r *rowcodec.Reader) *extents {
	item := r.Byte()
	if item != itemTable {
		s.parseItem(item, r)
		switch item {
		case itemAccounting:
			return &s.accounting
		case itemSpan, itemSpanInParts, itemScored, itemScoredInParts:
			return &s.jobs
		}
		return nil
	}
	id, table := s.parseTable(r)
	if r.Err() != nil {
		return nil
	}
	entry := &s.index.streams[id]
	entry.addTable(table, s.index.kinds[entry.kind].interval)
	return &s.index.nodes[entry.node].tables
}
