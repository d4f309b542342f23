// Package journal is the format of the store's write-ahead log, as
// docs/contributing/formats.md specifies it. The log is a run of numbered segments, each of
// which can be read alone.
package journal

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
)

const (
	// magic begins each record, and ends in the format's version.
	magic       = "\xf5SJ\x01"
	headerBytes = 12
)

// The items that a record is made of.
const (
	itemSchema = iota + 1
	itemStream
	itemTable
	itemSpan
	itemProducer
	itemPosition
	itemMergeState
	itemAccounting
	itemScored
	itemSummaries
	itemEarlierTicks
	itemTicks
	itemBuffer
	itemScoredInParts
	itemSpanInParts
)

// Position is how much of an epoch the store has.
type Position struct {
	metric.Producer
	// Seq is the last batch, and LastTime the latest tick in the last that had any.
	Seq      uint64      `json:"seq"`
	LastTime metric.Time `json:"last_time"`
	Final    bool        `json:"final,omitempty"`
	// Settled is the tick before which all rows are stored, and counted by every
	// rule on their way. LastLoss is the last batch whose gaps are stored.
	Settled  metric.Time `json:"settled"`
	LastLoss uint64      `json:"last_loss,omitempty"`
	// Counted says how far each rule has counted. It is replaced, never changed.
	Counted map[string]metric.Mark `json:"counted,omitempty"`
	// Ticks are those that the epoch has taken, and EarlierTicks those that the node had
	// taken before it. The latter never change.
	Ticks        metric.TickRanges `json:"ticks,omitempty"`
	EarlierTicks metric.TickRanges `json:"earlier_ticks,omitempty"`
	Buffer
}

// Buffer is what the store knows of a node's buffer and spool, where delivery has not been smooth.
type Buffer struct {
	// The published rows that were dropped from these batches are in the latest such gap record.
	FirstInGap uint64 `json:"first_in_gap,omitempty"`
	LastInGap  uint64 `json:"last_in_gap,omitempty"`
	// HasSpool is set if the node had spool files of past epochs, and so may send those again.
	HasSpool bool `json:"has_spool,omitempty"`
	// LateUntil is the latest tick that was delivered so late that its rows age from their arrival.
	LateUntil metric.Time `json:"late_until,omitempty"`
}

// MergeState is what the root keeps of a reduction's windows, so that late data can be merged into them.
type MergeState struct {
	Rule string
	// Period is the start of the stretch of windows that Data is about.
	Period metric.Time
	Data   []byte
}

// Day counts days since the Unix epoch, in UTC.
type Day int

const microsPerDay = 24 * 60 * 60 * 1e6

// MaxInterval is the longest sampling interval that a stream may have.
const MaxInterval = 24 * time.Hour

// DayOf returns the day in which t lies.
func DayOf(t metric.Time) Day { return Day(t / microsPerDay) }

// Start returns the day's first instant.
func (d Day) Start() metric.Time { return metric.Time(d) * microsPerDay }

// Directory returns the name of the day's partition: "date=2026-01-31".
func (d Day) Directory() string { return "date=" + d.Start().UTC().Format(time.DateOnly) }

// ParseDirectory is the inverse of Day.Directory.
func ParseDirectory(name string) (Day, bool) {
	start, err := time.Parse("date="+time.DateOnly, name)
	return DayOf(metric.TimeOf(start)), err == nil
}

// Name returns the path of a segment within the store.
func Name(segment uint64) string { return fmt.Sprintf("journal/%010d.log", segment) }

// List returns the numbers of the segments that exist, in order.
func List(dir disk.Dir) ([]uint64, error) {
	names, err := dir.List("journal")
	var segments []uint64
	for _, name := range names {
		if n, err := strconv.ParseUint(strings.TrimSuffix(name, ".log"), 10, 64); err == nil && Name(n) == "journal/"+name {
			segments = append(segments, n)
		}
	}
	slices.Sort(segments)
	return segments, err
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum covers the record's offset too, so that bytes inside a record
// cannot pass for one.
func checksum(offset int64, payload []byte) uint32 {
	sum := crc32.Checksum(binary.LittleEndian.AppendUint64(nil, uint64(offset)), castagnoli)
	return crc32.Update(sum, castagnoli, payload)
}

// putHeader fills in the start of a record.
func putHeader(record []byte, offset int64) {
	copy(record, magic)
	binary.LittleEndian.PutUint32(record[4:], uint32(len(record)-headerBytes))
	binary.LittleEndian.PutUint32(record[8:], checksum(offset, record[headerBytes:]))
}

func sumOf(record []byte) uint32 { return binary.LittleEndian.Uint32(record[8:]) }

// recordReader reads a part of a file, and holds one record at a time.
type recordReader struct {
	from   *bufio.Reader
	left   int64
	record []byte
}

// spareRecordReaders saves a large root, which reads on several times a second, a megabyte of garbage each time.
var spareRecordReaders = sync.Pool{New: func() any { return &recordReader{from: bufio.NewReaderSize(nil, 16<<10)} }}

func newRecordReader(file *File, from, to int64) *recordReader {
	r := spareRecordReaders.Get().(*recordReader)
	r.left = max(0, to-from)
	r.from.Reset(io.NewSectionReader(file, from, r.left))
	return r
}

// close ends the use of the reader and of its last record.
func (r *recordReader) close() {
	r.from.Reset(nil)
	spareRecordReaders.Put(r)
}

// next returns the bytes that the next header claims, unchecked, or nil if there are not so many.
func (r *recordReader) next() ([]byte, error) {
	header, err := r.from.Peek(headerBytes)
	if err != nil {
		return nil, ignoreEOF(err)
	}
	size := headerBytes + int64(binary.LittleEndian.Uint32(header[4:]))
	if size > r.left {
		return nil, nil
	}
	r.record, r.left = slices.Grow(r.record[:0], int(size))[:size], r.left-size
	if _, err := io.ReadFull(r.from, r.record); err != nil {
		return nil, ignoreEOF(err)
	}
	return r.record, nil
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}

// nextRecord returns the payload of the record at the start of data, if that
// is whole and sound.
func nextRecord(data []byte, offset int64) (payload []byte, ok bool) {
	if len(data) < headerBytes || string(data[:len(magic)]) != magic {
		return nil, false
	}
	size := uint64(binary.LittleEndian.Uint32(data[4:]))
	if size > uint64(len(data)-headerBytes) {
		return nil, false
	}
	payload = data[headerBytes : headerBytes+size]
	return payload, checksum(offset, payload) == sumOf(data)
}

// holdsRecord reports whether a sound record starts anywhere in data.
func holdsRecord(data []byte, offset int64) bool {
	for {
		at := bytes.Index(data, []byte(magic))
		if at < 0 {
			return false
		}
		if _, ok := nextRecord(data[at:], offset+int64(at)); ok {
			return true
		}
		data, offset = data[at+1:], offset+int64(at)+1
	}
}
