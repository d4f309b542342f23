package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"strobe/internal/disk"
	"strobe/internal/rowcodec"
	"strobe/store/internal/damage"
	"strobe/store/internal/journal"
)

type feedCheckpoint struct {
	// Through is the last segment that is finished, and Place the last table that was sent.
	Through uint64 `json:"through"`
	Place   uint64 `json:"place"`
}

// placeBits leaves room for more tables than a segment has bytes.
const placeBits = 32

// feed gives the journal to an Output's Sink, and remembers how far it has got. It may be used again after an error.
type feed struct {
	writer *Writer
	// file holds the checkpoint.
	file string
	sink Sink

	// given counts what the sink holds as if it had been sent.
	given, saved feedCheckpoint
	failed       bool
	reading      *feedSegment
}

// feedSegment is a segment, as far as it has been given to the sink.
type feedSegment struct {
	journal.Segment
	number, place uint64
	decoders      map[*journal.Stream]*rowcodec.Decoder
}

// openFeed resumes from the output's checkpoint.
func (w *Writer) openFeed(o Output) (*feed, error) {
	sink, err := o.Open(Origin{ID: w.id, Log: w.log.With("output", o.Name), Now: w.running, NodeNames: w.NodeNames})
	if err != nil {
		return nil, err
	}
	f := &feed{writer: w, file: "state/outputs/" + o.Name + ".json", sink: sink}
	if err := disk.ReadState(w.dir, f.file, &f.saved); err != nil {
		return nil, damage.Errorf(w.dir, "%w", err)
	}
	f.given = f.saved
	return f, nil
}

// Through returns the last segment that has been sent whole.
func (f *feed) Through() uint64 { return f.saved.Through }

// Follow sends the start of the segment that is growing.
func (f *feed) Follow(ctx context.Context, segment uint64, size int64) error {
	if f.given.Through >= segment || f.given.Place>>placeBits > segment { // an older journal has been restored
		f.given = feedCheckpoint{Through: segment - 1}
	}
	if err := f.read(ctx, segment, size); err != nil {
		return err
	}
	if err := f.flush(ctx, true); err != nil {
		return err
	}
	f.writer.sleep(800 * time.Millisecond) // databases want few and large writes
	return nil
}

// Complete sends the rest of a segment that has ended.
func (f *feed) Complete(ctx context.Context, segment uint64) error {
	size, err := disk.Size(f.writer.dir, journal.Name(segment))
	if err == nil {
		err = f.read(ctx, segment, size)
	}
	if err != nil {
		if exists, statErr := disk.Exists(f.writer.dir, journal.Name(segment)); statErr == nil && !exists && errors.Is(err, fs.ErrNotExist) {
			return nil // it was too far behind, and the store has said so
		}
		return err
	}
	f.given.Through, f.reading = segment, nil
	return f.flush(ctx, false)
}

func (f *feed) flush(ctx context.Context, live bool) error {
	err := f.sink.Flush(ctx, live)
	f.failed = err != nil
	if f.failed || f.given == f.saved {
		return err
	}
	err = disk.ReplaceJSON(f.writer.dir, f.file, f.given)
	if err == nil {
		f.saved = f.given
	}
	return err
}

func (f *feed) read(ctx context.Context, segment uint64, size int64) error {
	if f.failed { // nothing more gathers while the other system is down
		if err := f.flush(ctx, false); err != nil {
			return err
		}
	}
	if f.reading == nil || f.reading.number != segment {
		f.reading = &feedSegment{number: segment, place: segment << placeBits, decoders: map[*journal.Stream]*rowcodec.Decoder{}}
	}
	r := f.reading
	var sendErr error
	err := r.Feed(f.writer.dir, segment, size, func(stream *journal.Stream, encoded []byte) error {
		full, err := f.give(stream, encoded)
		if full {
			sendErr = f.flush(ctx, false)
			return sendErr
		}
		return err
	})
	if err == nil && r.Size < size {
		err = fmt.Errorf("%s: the record at byte %d is damaged", f.writer.dir.Path(journal.Name(segment)), r.Size)
	}
	if err != nil {
		f.reading = nil
		return cmp.Or(sendErr, err)
	}
	f.sink.AddJobs(JobRecords{Spans: journal.UnpackSpans(r.Spans), Accounting: r.Accounting, Scored: r.Scored})
	r.Spans, r.Accounting, r.Scored, r.MergeStates = nil, nil, nil, nil
	return nil
}

// give decodes even a table that the sink has had, since the next builds on it.
func (f *feed) give(stream *journal.Stream, encoded []byte) (full bool, err error) {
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
	table := *t
	table.Summaries = r.Summaries
	return f.sink.AddTable(stream.Node, &table, r.place), nil
}
