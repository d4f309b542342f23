// Package csvlog builds the store's CSV files from the journal.
//
// What it writes depends only on its last checkpoint and on the journal. After
// a crash it therefore writes the same bytes to the same places again, which
// completes any torn line, repeats no row, and is invisible to a reader who
// follows a file.
package csvlog

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"strobe/internal/disk"
	"strobe/internal/rowcodec"
	"strobe/metric"
	"strobe/store/internal/journal"
)

const (
	checkpointName = "state/csv.json"
	flushBytes     = 4 << 20
)

// checkpoint is the state between two segments.
type checkpoint struct {
	// Through is the last segment that is wholly in CSV.
	Through uint64 `json:"through"`
	// Roll is the period of a file. A new setting waits for the next
	// checkpoint, so that it cannot change what is being written again.
	Roll  time.Duration `json:"roll_ns"`
	Files []*file       `json:"files"`
}

// Log follows the journal into CSV files. After an error, open a new one.
type Log struct {
	dir   disk.Dir
	roll  time.Duration
	saved checkpoint

	number  uint64
	segment *journal.Segment
	streams map[*journal.Stream]*stream
	// current is the file that takes each period's rows, and touched all files
	// that the segment has written to.
	current map[period]*file
	touched []*file
	pending int
}

type period struct {
	set   string
	start metric.Time
}

type stream struct {
	decoder *rowcodec.Decoder
	file    *file
	// sources gives, for each column of file, its index in the stream's schema.
	sources []int
}

// Open resumes from the last checkpoint.
func Open(dir disk.Dir, roll time.Duration) (*Log, error) {
	l := &Log{dir: dir, roll: roll}
	if err := disk.ReadJSON(dir, checkpointName, &l.saved); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	segments, err := journal.List(dir)
	if err != nil {
		return nil, err
	}
	caughtUp := len(segments) == 0 || slices.Max(segments) <= l.saved.Through
	if l.saved.Roll <= 0 || l.saved.Roll != roll && caughtUp {
		l.saved.Roll = roll
		err = disk.ReplaceJSON(dir, checkpointName, l.saved)
	}
	return l, err
}

// Through returns the last segment that is wholly in CSV.
func (l *Log) Through() uint64 { return l.saved.Through }

// Follow writes the rows in the first size bytes of a segment, which must be durable.
func (l *Log) Follow(number uint64, size int64) error {
	if l.segment == nil || l.number != number {
		l.begin(number)
	}
	if size <= l.segment.Size {
		return nil
	}
	input, err := l.dir.Open(journal.Name(number))
	if err != nil {
		return err
	}
	defer input.Close()
	data := make([]byte, size-l.segment.Size)
	if _, err := input.ReadAt(data, l.segment.Size); err != nil {
		return fmt.Errorf("%s: %w", l.dir.Path(journal.Name(number)), err)
	}
	if err := l.segment.Feed(data, l.addTable); err != nil {
		return fmt.Errorf("%s: %w", l.dir.Path(journal.Name(number)), err)
	}
	return l.flush()
}

func (l *Log) begin(number uint64) {
	l.number, l.segment, l.touched = number, &journal.Segment{}, nil
	l.streams, l.current = map[*journal.Stream]*stream{}, map[period]*file{}
	// If segments went by while CSV was off, the files may have grown past the checkpoint.
	if number == l.saved.Through+1 {
		for _, f := range l.saved.Files {
			l.current[period{f.Set, f.Start}] = f
		}
	}
}

func (l *Log) addTable(source *journal.Stream, encoded []byte) error {
	s := l.streams[source]
	if s == nil {
		s = &stream{decoder: rowcodec.NewDecoder(source.Schema, source.Interval)}
		l.streams[source] = s
	}
	r := rowcodec.NewReader(encoded)
	t, err := s.decoder.Decode(&r)
	if err != nil {
		return err
	}
	key := period{t.Schema.Set, t.Time.Truncate(l.saved.Roll)}
	if s.file == nil || s.file != l.current[key] {
		s.file, s.sources = l.fileFor(key, t.Schema)
	}
	if !s.file.touched {
		s.file.touched, l.touched = true, append(l.touched, s.file)
	}
	if l.pending += s.file.addRows(source.Node, t, s.sources); l.pending >= flushBytes {
		return l.flush()
	}
	return nil
}

// fileFor returns the period's file, or a new and wider one if that lacks
// columns of the schema.
func (l *Log) fileFor(key period, schema *metric.Schema) (*file, []int) {
	f, columns := l.current[key], &metric.Schema{}
	if f != nil {
		for _, name := range f.Columns {
			columns.Metrics = append(columns.Metrics, metric.Metric{Name: name})
		}
	}
	if columns = columns.Union(schema); f == nil || len(columns.Metrics) > len(f.Columns) {
		f = newFile(key, columns, l.number, len(l.touched))
		l.current[key] = f
	}
	return f, columns.Positions(schema)
}

func (l *Log) flush() error {
	for _, f := range l.touched {
		if err := f.flush(l.dir); err != nil {
			return err
		}
	}
	l.pending = 0
	return nil
}

// Finish makes the files durable once Follow has been given all of a segment.
func (l *Log) Finish() error {
	for _, f := range l.touched {
		if err := f.sync(l.dir); err != nil {
			return err
		}
	}
	// Keep each set's latest file, and a few others if they are still in use.
	const mostKept = 8
	files := slices.SortedFunc(maps.Values(l.current), func(a, b *file) int { return b.Start.UTC().Compare(a.Start.UTC()) })
	kept := map[string]int{}
	files = slices.DeleteFunc(files, func(f *file) bool {
		kept[f.Set]++
		return kept[f.Set] > mostKept || kept[f.Set] > 1 && !f.touched
	})
	for _, f := range files {
		f.touched = false
	}
	next := checkpoint{Through: l.number, Roll: l.roll, Files: files}
	if err := disk.ReplaceJSON(l.dir, checkpointName, next); err != nil {
		return err
	}
	l.saved, l.segment, l.streams = next, nil, nil
	return nil
}
