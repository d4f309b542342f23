package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"strobe/store/internal/csvlog"
	"strobe/store/internal/journal"
)

// output is something built from the journal, at its own pace. After an error
// it is dropped, and opened again from its checkpoint.
type output interface {
	// Through returns the last segment that the output has durably finished.
	Through() uint64
	// Follow offers the durable start of a segment that is still growing.
	Follow(segment uint64, size int64) error
	// Complete takes in all of a segment that has ended, and saves a checkpoint.
	Complete(ctx context.Context, segment uint64) error
}

type openOutput func() (output, error)

const archiveOutput = "archive"

// outputs returns those of a store with the given manifest, by name.
func (w *Writer) outputs(m *manifest) map[string]openOutput {
	outputs := map[string]openOutput{archiveOutput: func() (output, error) { return openArchive(w.dir) }}
	if m.writes(CSV) {
		outputs["csv"] = func() (output, error) { return csvlog.Open(w.dir, w.config.CSVRoll) }
	}
	return outputs
}

// follow keeps one output up with the journal until that ends.
func (w *Writer) follow(ctx context.Context, name string, open openOutput) error {
	var out output
	var completedBefore uint64
	catchUp := func(end journalEnd) (err error) {
		if out == nil {
			if out, err = open(); err != nil {
				return err
			}
			completedBefore = 0
		}
		if completedBefore < end.segment {
			if err := w.completeSegments(ctx, out, end.segment); err != nil {
				return err
			}
			if err := w.removeSegments(w.progress.advance(name, out.Through())); err != nil {
				return err
			}
			completedBefore = end.segment
		}
		return out.Follow(end.segment, end.size)
	}
	for {
		var end journalEnd
		err := w.retry(name, func() error {
			end = w.progress.current()
			err := catchUp(end)
			if err != nil {
				out = nil
			}
			return err
		})
		if err != nil || end.final {
			return err
		}
		w.rest(200 * time.Millisecond) // for fewer and larger writes
		<-end.moved
	}
}

func (w *Writer) completeSegments(ctx context.Context, out output, before uint64) error {
	segments, err := journal.List(w.dir)
	if err != nil {
		return err
	}
	for _, number := range segments {
		if number <= out.Through() || number >= before {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := out.Complete(ctx, number); err != nil {
			return err
		}
	}
	return nil
}

// removeSegments removes those that every output has finished with.
func (w *Writer) removeSegments(through uint64) error {
	segments, err := journal.List(w.dir)
	if err != nil || len(segments) == 0 || segments[0] > through {
		return err
	}
	m, err := readManifest(w.dir)
	if err != nil {
		return err
	}
	for _, number := range segments {
		_, kept := slices.BinarySearchFunc(m.Kept, number, func(k keptSegment, n uint64) int { return cmp.Compare(k.Number, n) })
		if number <= through && !kept {
			if err := w.dir.Remove(journal.Name(number)); err != nil {
				return err
			}
		}
	}
	return nil
}
