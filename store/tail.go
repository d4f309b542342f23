package store

import (
	"errors"

	"strobe/internal/disk"
	"strobe/store/internal/journal"
)

// tail is a live segment, as far as it has been read.
type tail struct {
	dir    disk.Dir
	number uint64
	// fromStart has the segment parsed from its first byte, whatever its directory says.
	fromStart bool

	growing *journal.Segment
	// shown is its latest snapshot, if any.
	shown *journal.Segment
	// damage is why no more of it can be read.
	damage error
}

// read parses what has been added. With hold, the file stays open, as the archive may remove it before a scan comes.
func (t *tail) read(isLast, hold bool) error {
	present, err := t.dir.Open(journal.Name(t.number))
	if err != nil {
		return err
	}
	defer present.Close()
	size, err := present.Size()
	if err != nil {
		return err
	}
	file, isNew := journal.NewFile(t.dir, t.number), !t.goesOn(present, size)
	if !isNew {
		file = t.growing.File()
	}
	if hold {
		if err := file.Hold(); err != nil {
			return err
		}
	}
	if isNew {
		t.begin(file)
	}
	err = extendSegment(t.growing, size, isLast)
	if _, isDamage := errors.AsType[journal.Damage](err); isDamage {
		t.damage, err = err, nil
	}
	return err
}

// goesOn reports whether what has been parsed is still the start of the file that has the segment's name at present.
// A record that was never synced may have been lost, or a repair or a restore may have put another file there.
func (t *tail) goesOn(present disk.File, size int64) bool {
	if t.growing == nil || t.damage != nil || size < t.growing.Size {
		return false
	}
	file := t.growing.File()
	if file.IsSuspect() || !t.growing.HasLastRecordIn(present) {
		return false
	}
	if !file.IsHeld() {
		return true
	}
	held, err := file.Size()
	return err == nil && held >= size
}

func (t *tail) begin(file *journal.File) {
	// Only parsing finds the record that is damaged.
	t.fromStart = t.fromStart || t.growing != nil && t.growing.File().IsSuspect()
	t.shown, t.damage = nil, nil
	if t.fromStart {
		t.growing = journal.NewSegment(file)
	} else {
		t.growing = journal.Resume(file)
	}
}

// snapshot returns the same one until more has been read.
func (t *tail) snapshot() *journal.Segment {
	if t.shown == nil || t.shown.Size != t.growing.Size {
		t.shown = t.growing.Snapshot()
	}
	return t.shown
}

// readSegment parses a whole segment, and leaves its file closed. Only the last one may end in an unfinished record.
func readSegment(dir disk.Dir, number uint64, isLast bool) (*journal.Segment, error) {
	file := journal.NewFile(dir, number)
	defer file.Release()
	return holdSegment(file, isLast)
}

// holdSegment is readSegment for a caller that goes on to the rows of a file that may be removed or replaced, and then releases it.
func holdSegment(file *journal.File, isLast bool) (*journal.Segment, error) {
	if err := file.Hold(); err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	segment := journal.NewSegment(file)
	return segment, extendSegment(segment, size, isLast)
}

// extendSegment parses the rest of a segment's file, which has size bytes.
func extendSegment(segment *journal.Segment, size int64, isLast bool) error {
	if err := segment.Extend(size); err != nil {
		return err
	}
	if segment.Size < size && !isLast {
		return segment.File().Damaged("the record at byte %d is damaged", segment.Size)
	}
	return nil
}

func damaged(dir disk.Dir, number uint64, cause error) error {
	return journal.NewFile(dir, number).Damaged("%w", cause)
}
