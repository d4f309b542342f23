package store

import (
	"cmp"
	"context"
	"errors"
	"path"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/damage"
	"strobe/store/internal/journal"
)

const (
	// maxStreams is ten thousand nodes with two dozen sets each.
	maxStreams = 1 << 18
	// A sync costs as much as writing some 20,000 values, so batches gather between syncs (group commit).
	// The wait is cut to the shortest once a producer is held up by it.
	shortestGather, longestGather = 50 * time.Millisecond, 250 * time.Millisecond
)

// committer writes the journal. It is the only user of its fields.
type committer struct {
	*Writer
	number uint64
	file   disk.File
	begun  time.Time

	mark     journalMark
	markFile disk.File

	// These swap with the Writer's buffers at each commit, so that their memory is reused.
	spare   []byte
	told    []freshRows
	settled []pendingAck
}

func (w *Writer) commitAll(ctx context.Context, first uint64) error {
	c := committer{Writer: w, number: first, mark: readMark(w.dir)}
	defer func() {
		if c.file != nil {
			c.file.Close()
		}
		c.closeMark()
		w.progress.end()
	}()
	housekeeping := time.NewTicker(w.scaled(500 * time.Millisecond))
	defer housekeeping.Stop()
	for closing := false; !closing && ctx.Err() == nil; {
		var imports []string
		var sealed chan<- uint64
		select {
		case <-w.appended:
		case <-housekeeping.C:
			w.health.report(presenceTask, w.checkPresence())
			imports = c.waitingImports()
		case sealed = <-w.seals:
			imports = c.waitingImports()
		case <-w.closing:
			closing, imports = true, c.waitingImports()
		}
		due := c.file != nil && time.Since(c.begun) >= w.config.FlushInterval
		if err := c.commit(closing || due || sealed != nil || len(imports) > 0); err != nil {
			return err
		}
		for _, name := range imports {
			if err := w.retry(importTask, func() error { return c.adopt(name) }); err != nil {
				return err
			}
		}
		if sealed != nil {
			sealed <- c.number - 1
		}
		w.saveClaims()
		w.health.beat()
		c.gather()
	}
	return nil
}

func (c *committer) gather() {
	began := time.Now()
	select {
	case <-time.After(c.scaled(longestGather)):
	case <-c.closing:
	case <-c.urgent:
		c.sleep(shortestGather - time.Since(began))
	}
}

// commit syncs what has been appended as one record, acknowledges it, and ends
// the segment if it is full or seal is set.
func (c *committer) commit(seal bool) error {
	c.mu.Lock()
	record, offset := c.segment.TakeRecord(c.spare)
	seal = !c.segment.Empty() && (seal || c.segment.Full() || c.segment.Streams() >= maxStreams)
	if seal {
		c.segment.Reset()
	}
	c.mergeStates.place(c.number)
	acks := c.waiting
	c.waiting, c.writing, c.settled = c.settled[:0], acks, acks
	c.unsynced.waiting, c.unsynced.writing = c.unsynced.writing, c.unsynced.waiting
	select {
	case <-c.urgent: // this commit serves it
	default:
	}
	listener := c.listener
	c.fresh, c.told = c.told[:0], c.fresh
	close(c.committed)
	c.committed = make(chan struct{})
	c.mu.Unlock()

	c.spare = record
	if len(record) > 0 {
		if err := c.retry(journalTask, func() error { return c.write(record, offset) }); err != nil {
			return err
		}
		c.saveMark(offset + int64(len(record)))
		c.progress.publish(journalEnd{segment: c.number, size: offset + int64(len(record))})
	}
	c.mu.Lock()
	c.writing = nil
	clear(c.unsynced.writing)
	c.mu.Unlock()
	for _, r := range acks {
		r.acknowledge(r.last)
	}
	clear(acks) // they would keep the sessions of nodes that have left
	for _, rows := range c.told {
		listener(rows.node, rows.from, rows.to)
	}
	if !seal {
		return nil
	}
	c.file.Close() // it has been synced
	c.file = nil
	c.nextSegment()
	return nil
}

// write may be repeated. A failed sync can leave pages marked clean, so each
// attempt writes them again.
func (c *committer) write(record []byte, offset int64) (err error) {
	if c.file == nil {
		c.file, err = c.dir.Create(journal.Name(c.number))
		if err != nil {
			return err
		}
		c.begun = time.Now()
	}
	if _, err := c.file.WriteAt(record, offset); err != nil {
		return err
	}
	if err := cmp.Or(c.file.Sync(), c.checkPresence()); err != nil {
		return err
	}
	// A file that has been removed or replaced can still be written and synced.
	size, err := disk.Size(c.dir, journal.Name(c.number))
	if disk.IgnoreNotExist(err) == nil && size < offset+int64(len(record)) {
		return damage.Errorf(c.dir, "%s was removed or replaced while it was written", c.dir.Path(journal.Name(c.number)))
	}
	return nil
}

func (c *committer) nextSegment() {
	c.closeMark()
	c.number++
	c.progress.publish(journalEnd{segment: c.number})
}

func (c *committer) waitingImports() []string {
	names, err := readyImports(c.dir)
	if err != nil {
		c.log.Error("cannot look for imports", "error", err)
	}
	return names
}

// adopt moves an import's segments into the journal. After a crash, the rest follow.
func (c *committer) adopt(name string) error {
	from := path.Join(readyDir, name)
	segments, err := c.dir.List(from)
	if err != nil {
		return err
	}
	first := c.number
	for _, segment := range segments {
		err := c.dir.Rename(path.Join(from, segment), journal.Name(c.number))
		// A rename that fails to sync has still taken the number.
		if moved, statErr := disk.Exists(c.dir, journal.Name(c.number)); err != nil && !moved {
			return errors.Join(err, statErr)
		}
		size, _ := disk.Size(c.dir, journal.Name(c.number)) // without it, the mark still says that the segment exists
		adopted, err := readSegment(c.dir, c.number, false)
		if err != nil {
			adopted = &journal.Segment{} // the archive reports it
		}
		c.mark.addImported(first, c.number, periodOfRows(adopted))
		c.saveMark(size)
		c.announce(adopted)
		c.nextSegment()
	}
	return c.dir.Remove(from)
}

func periodOfRows(segment *journal.Segment) (all metric.Period) {
	for stream := range segment.Streams {
		from, to := stream.Bounds()
		all = all.Widen(metric.Period{From: from, To: to})
	}
	return all
}

// freshRows are some of a node's, from one tick to another.
type freshRows struct {
	node     string
	from, to metric.Time
}

// OnRows has f told of a node's rows as soon as Readers see them: once for each
// batch, and for each stream of an import. It is called by the goroutine that
// writes the journal, so it must be quick, and must not wait for the Writer.
// There is one listener, which is not nil and is not told of earlier rows.
func (w *Writer) OnRows(f func(node string, from, to metric.Time)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listener = f
}

// announce tells the listener of an adopted segment.
func (w *Writer) announce(segment *journal.Segment) {
	w.mu.Lock()
	listener := w.listener
	w.mu.Unlock()
	if listener == nil {
		return
	}
	for stream := range segment.Streams {
		from, to := stream.Bounds()
		listener(stream.Node, from, to)
	}
}
