// Package feed gives the journal to another system, and remembers how far it has got.
package feed

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"strobe/internal/disk"
	"strobe/internal/rowcodec"
	"strobe/metric"
	"strobe/store/internal/journal"
)

// Sink gathers what the journal holds, and sends it in batches. After a crash,
// it is given again the tables since its last Flush, and any segment's jobs.
type Sink interface {
	Wants(set string) bool
	// AddTable copies a table, and reports whether enough has gathered to be sent.
	// The place is unique within the store, and grows along the journal.
	AddTable(node string, t *metric.Table, place uint64) (full bool)
	AddJobs(news Jobs)
	// Flush sends what has gathered, and keeps what it could not for the next call.
	// Live means that the sink has had all of the journal.
	Flush(ctx context.Context, live bool) error
}

// Jobs is what a stretch of the journal says of them.
type Jobs struct {
	Spans      []metric.Span
	Accounting []metric.Accounting
	Scored     []metric.Scored
}

type checkpoint struct {
	// Through is the last segment that is finished, and Place the last table that was sent.
	Through uint64 `json:"through"`
	Place   uint64 `json:"place"`
}

// placeBits leaves room for more tables than a segment has bytes.
const placeBits = 32

// Follower is an output of the store. It may be used again after an error.
type Follower struct {
	dir  disk.Dir
	name string
	sink Sink

	// given counts what the sink holds as if it had been sent.
	given, saved checkpoint
	failed       bool
	reading      *reading
}

// reading is a segment, as far as it has been given to the sink.
type reading struct {
	journal.Segment
	number, place uint64
	decoders      map[*journal.Stream]*rowcodec.Decoder
}

// Open resumes from the checkpoint of the named output.
func Open(dir disk.Dir, output string, sink Sink) (*Follower, error) {
	f := &Follower{dir: dir, name: "state/outputs/" + output + ".json", sink: sink}
	if err := disk.ReadJSON(dir, f.name, &f.saved); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; remove the file to send again what the journal still has", err)
	}
	f.given = f.saved
	return f, nil
}

// Through returns the last segment that has been sent whole.
func (f *Follower) Through() uint64 { return f.saved.Through }

// Follow sends the start of the segment that is growing.
func (f *Follower) Follow(ctx context.Context, segment uint64, size int64) error {
	if f.given.Through >= segment || f.given.Place>>placeBits > segment { // an older journal has been restored
		f.given = checkpoint{Through: segment - 1}
	}
	if err := f.read(ctx, segment, size); err != nil {
		return err
	}
	return f.flush(ctx, true)
}

// Complete sends the rest of a segment that has ended.
func (f *Follower) Complete(ctx context.Context, segment uint64) error {
	size, err := disk.Size(f.dir, journal.Name(segment))
	if err == nil {
		err = f.read(ctx, segment, size)
	}
	if errors.Is(err, fs.ErrNotExist) && f.isGone(segment) {
		return nil // it was too far behind, and the store has said so
	} else if err != nil {
		return err
	}
	f.given.Through, f.reading = segment, nil
	return f.flush(ctx, false)
}

func (f *Follower) isGone(segment uint64) bool {
	exists, err := disk.Exists(f.dir, journal.Name(segment))
	return err == nil && !exists
}

func (f *Follower) flush(ctx context.Context, live bool) error {
	err := f.sink.Flush(ctx, live)
	f.failed = err != nil
	if f.failed || f.given == f.saved {
		return err
	}
	if err = disk.ReplaceJSON(f.dir, f.name, f.given); err == nil {
		f.saved = f.given
	}
	return err
}

func (f *Follower) read(ctx context.Context, segment uint64, size int64) error {
	if f.failed { // nothing more gathers while the other system is down
		if err := f.flush(ctx, false); err != nil {
			return err
		}
	}
	if f.reading == nil || f.reading.number != segment {
		f.reading = &reading{number: segment, place: segment << placeBits, decoders: map[*journal.Stream]*rowcodec.Decoder{}}
	}
	r := f.reading
	if size <= r.Size {
		return nil
	}
	data, err := readPart(f.dir, journal.Name(segment), r.Size, size)
	if err != nil {
		return err
	}
	var sendErr error
	err = r.Feed(data, func(stream *journal.Stream, encoded []byte) error {
		full, err := f.give(stream, encoded)
		if full {
			sendErr = f.flush(ctx, false)
			return sendErr
		}
		return err
	})
	if err == nil && r.Size < size {
		err = fmt.Errorf("the record at byte %d is damaged", r.Size)
	}
	if err != nil {
		f.reading = nil
		if sendErr != nil {
			return sendErr
		}
		return fmt.Errorf("%s: %w", f.dir.Path(journal.Name(segment)), err)
	}
	f.sink.AddJobs(Jobs{r.Spans, r.Accounting, r.Scored})
	r.Spans, r.Accounting, r.Scored, r.MergeStates = nil, nil, nil, nil
	return nil
}

// give decodes even a table that the sink has had, since the next builds on it.
func (f *Follower) give(stream *journal.Stream, encoded []byte) (full bool, err error) {
	r := f.reading
	r.place++
	if !f.sink.Wants(stream.Schema.Set) {
		return false, nil
	}
	if r.decoders[stream] == nil {
		r.decoders[stream] = rowcodec.NewDecoder(stream.Schema, stream.Interval)
	}
	t, err := r.decoders[stream].Decode(new(rowcodec.NewReader(encoded)))
	if err != nil || r.place <= f.given.Place {
		return false, err
	}
	f.given.Place = r.place
	return f.sink.AddTable(stream.Node, t, r.place), nil
}

func readPart(dir disk.Dir, name string, from, to int64) ([]byte, error) {
	file, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, to-from)
	if n, err := file.ReadAt(data, from); n < len(data) {
		return nil, fmt.Errorf("%s: %w", dir.Path(name), err)
	}
	return data, nil
}
