package store

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
)

// tail is a live segment, as far as it has been read.
type tail struct {
	growing journal.Segment
	shown   liveSegment
	// damage is why no more of it can be read.
	damage error
}

// liveSegment is a segment that is not archived yet, as a Reader sees it.
type liveSegment struct {
	*journal.Segment
	// evicted is set if its tables are not in memory.
	evicted *evictedFile
}

// evictedFile is a segment that a scan reads again.
type evictedFile struct {
	dir    disk.Dir
	number uint64
	// from and to are its first and last tick.
	from, to metric.Time
	// file, if it is set, stays open while a Reader has it, as the archive may remove the segment before a scan comes.
	file disk.File
}

func (t *tail) read(dir disk.Dir, number uint64, isLast bool) error {
	if t.shown.evicted != nil {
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
	data, err := disk.ReadFrom(file, t.growing.Size)
	if err != nil {
		return err
	}
	_, t.damage = extendSegment(dir, number, &t.growing, data, isLast)
	if t.shown.Segment == nil || t.shown.Size != t.growing.Size {
		t.shown.Segment = t.growing.Snapshot()
	}
	return nil
}

// evict lets go of the tables of a segment that has ended.
func (t *tail) evict(dir disk.Dir, number uint64) {
	if t.shown.evicted != nil || t.damage != nil {
		return
	}
	evicted := &evictedFile{dir: dir, number: number, from: metric.MaxTime}
	for stream := range t.shown.Streams {
		from, to := stream.Bounds()
		evicted.from, evicted.to = min(evicted.from, from), max(evicted.to, to)
	}
	*t = tail{shown: liveSegment{t.shown.WithoutTables(), evicted}}
}

// holdOpen keeps an evicted segment's file for the Readers that are made from now on.
func (t *tail) holdOpen() (err error) {
	if t.shown.evicted == nil || t.shown.evicted.file != nil {
		return nil
	}
	held := new(*t.shown.evicted)
	if held.file, err = held.dir.Open(journal.Name(held.number)); err != nil {
		return err
	}
	runtime.AddCleanup(held, func(file disk.File) { file.Close() }, held.file)
	t.shown.evicted = held
	return nil
}

func (p *evictedFile) read() (segment *journal.Segment, err error) {
	defer runtime.KeepAlive(p)
	if p.file != nil {
		segment, _, err = parseSegment(p.dir, p.number, p.file, false)
		return segment, err
	}
	segment, _, err = readSegment(p.dir, p.number, false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errStale
	}
	return segment, err
}

// readSegment returns a segment, and the length of an unfinished record at its
// end. Only the last segment may have one.
func readSegment(dir disk.Dir, number uint64, isLast bool) (segment *journal.Segment, unfinished int64, err error) {
	file, err := dir.Open(journal.Name(number))
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	return parseSegment(dir, number, file, isLast)
}

func parseSegment(dir disk.Dir, number uint64, file disk.File, isLast bool) (segment *journal.Segment, unfinished int64, err error) {
	data, err := disk.ReadFrom(file, 0)
	if err != nil {
		return nil, 0, err
	}
	segment = &journal.Segment{}
	if unfinished, err = extendSegment(dir, number, segment, data, isLast); err != nil {
		return nil, 0, err
	}
	return segment, unfinished, nil
}

// extendSegment parses the rest of a segment's file. Its errors are damage.
func extendSegment(dir disk.Dir, number uint64, segment *journal.Segment, data []byte, isLast bool) (unfinished int64, err error) {
	size := segment.Size + int64(len(data))
	if err := segment.Extend(data); err != nil {
		return 0, damaged(dir, number, err)
	}
	unfinished = size - segment.Size
	if unfinished > 0 && !isLast {
		return 0, damaged(dir, number, fmt.Errorf("the record at byte %d is damaged", segment.Size))
	}
	return unfinished, nil
}

func damaged(dir disk.Dir, number uint64, cause error) error {
	return fmt.Errorf("%s: %w; restore the file from a backup, or move it away to go on without its rows",
		dir.Path(journal.Name(number)), cause)
}
