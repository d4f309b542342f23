package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"

	"strobe/internal/disk"
	"strobe/store/internal/csvlog"
	"strobe/store/internal/journal"
	"strobe/store/internal/ledger"
	"strobe/store/internal/statefile"
)

// recover rebuilds the ledger from the last checkpoint and the journal, and
// returns the number of the next segment. Earlier ones are never appended to.
// It writes nothing until all has been read.
func (w *Writer) recover() (m *manifest, next uint64, err error) {
	m, isNew, err := manifestOrNew(w.dir)
	if err != nil {
		return nil, 0, err
	}
	if err := cmp.Or(misplacedFaults(w.dir, false)...); err != nil {
		return nil, 0, err
	}
	positions, err := readPositions(w.dir)
	if err != nil {
		return nil, 0, err
	}
	if !isNew {
		if err := cmp.Or(append(checkAges(w.dir), verifyState(w.dir)...)...); err != nil {
			return nil, 0, err
		}
	}
	open, err := m.openSpans(w.dir)
	if err != nil {
		return nil, 0, err
	}
	w.ledger = ledger.New(positions, open)
	w.mergeStates.archived = m.Archived
	ahead := &manifest{Archived: m.Archived, Sets: maps.Clone(m.Sets), Added: m.Added.clone()}
	last, err := w.replay(ahead)
	if err != nil {
		return nil, 0, err
	}
	if err := upgradeFormat(w.dir, m); err != nil {
		return nil, 0, fmt.Errorf("upgrading the store to format %d: %w", formatVersion, err)
	}
	w.columns = newColumnGate(ahead, w.log)
	next = last + 1
	if err := cmp.Or(renewSpares(w.dir), completeCatalog(w.dir, &w.files, m)); err != nil {
		// A full disk must not keep the root from starting, since it is the root that makes room.
		w.log.Warn("cannot bring the list of the store's files, or the spares of its state, up to date", "error", err)
	}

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
		err = m.save(w.dir)
	}
	if err == nil && m.writes(CSV) {
		// A new period can be taken up at once only before rows arrive.
		_, err = csvlog.Open(w.dir, &w.files, w.config.CSVRoll, nil)
	}
	return m, next, err
}

// renewSpares catches up with a crash between a file and its spare, and with a backup, which has no spares.
func renewSpares(dir disk.Dir) (err error) {
	for name := range pairedFiles() {
		// `strobe node` may be saving its file.
		if name != decisionsName {
			err = errors.Join(err, statefile.RenewSpare(dir, name))
		}
	}
	if exists, _ := disk.Exists(dir, decisionsName); !exists {
		return err
	}
	if unlock, lockErr := dir.Lock(decisionsLock); lockErr == nil {
		err = errors.Join(err, statefile.RenewSpare(dir, decisionsName), unlock())
	}
	return err
}

// replay adds the segments that m has not archived to the ledger, and their columns to m. It returns the last one's number.
func (w *Writer) replay(m *manifest) (last uint64, err error) {
	archived := m.Archived
	numbers, err := journal.List(w.dir)
	if err != nil {
		return 0, err
	}
	last = archived
	var size int64
	mark := readMark(w.dir)
	numbers = slices.DeleteFunc(numbers, func(number uint64) bool { return number <= archived })
	for number, read := range readSegments(w.dir, numbers) {
		segment, err := read.segment, read.err
		if err != nil {
			return 0, err
		}
		if err := mark.check(w.dir, number, segment.Size); err != nil {
			return 0, err
		}
		w.ledger.Apply(segment)
		m.countColumns(segment)
		m.learn(segment)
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

type segmentOrError struct {
	segment *journal.Segment
	err     error
}

// readSegments gives the journal's last segments in order, by number. A backlog is parsed on several cores.
func readSegments(dir disk.Dir, numbers []uint64) iter.Seq2[uint64, segmentOrError] {
	return func(yield func(uint64, segmentOrError) bool) {
		for batch := range slices.Chunk(numbers, newWorkers(true).count) {
			read := make([]segmentOrError, len(batch))
			var parsing sync.WaitGroup
			for i, number := range batch {
				parsing.Go(func() { read[i].segment, read[i].err = readSegment(dir, number, number == numbers[len(numbers)-1]) })
			}
			parsing.Wait()
			for i, number := range batch {
				if !yield(number, read[i]) {
					return
				}
			}
		}
	}
}

// finishOutputs writes the journal out in the formats that it was received
// under, so that one which is being turned off is not left half written. It
// returns the new manifest.
func (w *Writer) finishOutputs(m *manifest, next uint64) (*manifest, error) {
	w.progress = newProgress(next, nil) // the archive asks where the journal ends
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
