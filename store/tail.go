package store

import (
	"errors"
	"fmt"
	"io"
	"runtime"

	"strobe/internal/disk"
	"strobe/store/internal/journal"
)

// tail is a live segment, as far as it has been read.
type tail struct {
	growing journal.Segment
	shown   liveSegment
	// damage is why no more of it can be read.
	damage error
}

// liveSegment is one that the archive has yet to take, as a Reader sees it.
type liveSegment struct {
	*journal.Segment
	// parked is set if its tables are not in memory.
	parked *parkedFile
}

// parkedFile stays open while a Reader has it, as the archive may remove the segment before a scan comes.
type parkedFile struct {
	file   disk.File
	dir    disk.Dir
	number uint64
}

func (t *tail) read(dir disk.Dir, number uint64, isLast bool) error {
	if t.shown.parked != nil {
		return nil
	}
	file, err := dir.Open(journal.Name(number))
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return err
	}
	if size < t.growing.Size || t.damage != nil {
		*t = tail{} // a record that was never synced has been lost, or the file may have been restored
	}
	data := make([]byte, size-t.growing.Size)
	n, err := file.ReadAt(data, t.growing.Size)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err := t.growing.Extend(data[:n]); err != nil {
		t.damage = damaged(dir, number, err)
	} else if t.growing.Size < size && !isLast {
		t.damage = damaged(dir, number, fmt.Errorf("the record at byte %d is damaged", t.growing.Size))
	}
	if t.shown.Segment == nil || t.shown.Size != t.growing.Size {
		t.shown.Segment = t.growing.Snapshot()
	}
	return nil
}

// park lets go of the tables of a segment that has ended.
func (t *tail) park(dir disk.Dir, number uint64) error {
	if sound := t.damage == nil; t.shown.parked != nil || !sound {
		return nil
	}
	file, err := dir.Open(journal.Name(number))
	if err != nil {
		return err
	}
	parked := &parkedFile{file, dir, number}
	runtime.AddCleanup(parked, func(file disk.File) { file.Close() }, file)
	*t = tail{shown: liveSegment{t.shown.WithoutTables(), parked}}
	return nil
}

func (p *parkedFile) read() (*journal.Segment, error) {
	defer runtime.KeepAlive(p)
	segment, _, err := parseSegment(p.dir, p.number, p.file, false)
	return segment, err
}
