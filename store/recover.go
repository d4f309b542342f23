package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"strobe/internal/disk"
	"strobe/store/internal/csvlog"
	"strobe/store/internal/journal"
	"strobe/store/internal/ledger"
)

// recover rebuilds the ledger from the last checkpoint and the journal, and
// returns the number of the next segment. Earlier ones are never appended to.
// It writes nothing until all has been read.
func (w *Writer) recover() (m *manifest, next uint64, err error) {
	m, isNew, err := manifestOrNew(w.dir)
	if err != nil {
		return nil, 0, err
	}
	positions, err := readPositions(w.dir)
	if err != nil {
		return nil, 0, err
	}
	csv, err := csvlog.ReadCheckpoint(w.dir)
	if err != nil {
		return nil, 0, err
	}
	w.ledger = ledger.New(positions, m.Running)
	w.mergeStates.archived = m.Archived
	last, err := w.replay(m.Archived)
	if err != nil {
		return nil, 0, err
	}
	// CSV is ahead of the journal if a damaged segment was moved away.
	next = max(last, csv.Through) + 1

	formats, setFormats := w.config.formats(m)
	changed := !slices.Equal(formats, m.Formats) || !maps.EqualFunc(setFormats, m.SetFormats, slices.Equal)
	if changed && !isNew {
		m, err = w.finishOutputs(m, next)
		if err != nil {
			return nil, 0, fmt.Errorf("finishing the store's files before its formats change: %w", err)
		}
	}
	if changed {
		m.Formats, m.SetFormats = formats, setFormats
	}
	if changed && !isNew && m.writes(CSV) {
		err = csvlog.Skip(w.dir, next-1)
	}
	if err == nil && (isNew || changed) {
		err = disk.ReplaceJSON(w.dir, manifestName, m)
	}
	if err == nil && m.writes(CSV) {
		// A new period can be taken up at once only before rows arrive.
		_, err = csvlog.Open(w.dir, w.config.CSVRoll, nil)
	}
	return m, next, err
}

// replay adds the segments after archived to the ledger, and returns the last one's number.
func (w *Writer) replay(archived uint64) (last uint64, err error) {
	numbers, err := journal.List(w.dir)
	if err != nil {
		return 0, err
	}
	last = archived
	var size int64
	for i, number := range numbers {
		if number <= archived {
			continue
		}
		segment, err := readSegment(w.dir, number, i == len(numbers)-1)
		if err != nil {
			return 0, err
		}
		w.ledger.Apply(segment)
		w.mergeStates.add(segment.MergeStates...)
		w.mergeStates.place(number)
		last, size = number, segment.Size
	}
	if last == archived {
		return last, nil
	}
	if length, err := disk.Size(w.dir, journal.Name(last)); err == nil && length > size {
		w.log.Warn("dropped an unfinished record at the end of the journal", "file", w.dir.Path(journal.Name(last)), "bytes", length-size)
	}
	// After a kill, the last record may be whole and yet only in the page cache.
	file, err := w.dir.Create(journal.Name(last))
	if err != nil {
		return 0, err
	}
	return last, errors.Join(file.Truncate(size), file.Sync(), file.Close())
}

// finishOutputs writes the journal out in the formats that it was received
// under, so that one which is being turned off is not left half written. It
// returns the new manifest.
func (w *Writer) finishOutputs(m *manifest, next uint64) (*manifest, error) {
	for _, open := range w.consumers(m) {
		out, err := open()
		if err == nil {
			err = w.completeSegments(context.Background(), out, next, func(uint64) error { return nil })
		}
		if err != nil {
			return nil, err
		}
	}
	return readManifest(w.dir)
}
