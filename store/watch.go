package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
	"strobe/store/internal/ledger"
)

// Watcher gives up-to-date Readers of one store, for a program that keeps
// running. It parses each byte of the journal once, and is safe for concurrent use.
type Watcher struct {
	dir disk.Dir

	mu       sync.Mutex
	text     []byte
	manifest *manifest
	rolled   uint64
	tails    map[uint64]*tail
	// last is nil if something has changed since it was made.
	last *Reader
}

// tail is a live segment, as far as it has been read.
type tail struct {
	growing journal.Segment
	shown   *journal.Segment
	// damage is why no more of it can be read.
	damage error
}

// Watch returns a Watcher of the store in dir, which need not exist yet.
func Watch(dir string) *Watcher { return &Watcher{dir: disk.OS(dir)} }

// Reader returns the store as it is now.
func (w *Watcher) Reader() (*Reader, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, err := w.readManifest(); err != nil {
		return nil, err
	}
	for {
		live, journalErr := w.readJournal()
		// A segment goes only after the manifest has moved past it. So if that
		// has not moved, none was missed.
		if moved, err := w.readManifest(); err != nil {
			return nil, err
		} else if moved {
			continue
		}
		if journalErr != nil {
			w.tails, w.last = nil, nil
			return nil, journalErr
		}
		if w.last == nil {
			w.last = w.newReader(live)
		}
		return w.last, nil
	}
}

// finished returns a segment that has ended. Its tail, if there is one, saves parsing it again.
func (w *Watcher) finished(number uint64) (*journal.Segment, error) {
	w.mu.Lock()
	if t := w.tails[number]; t != nil && t.read(w.dir, number, false) == nil && t.damage == nil {
		defer w.mu.Unlock()
		w.last = nil
		return t.shown, nil
	}
	delete(w.tails, number)
	w.last = nil
	w.mu.Unlock()
	segment, _, err := readSegment(w.dir, number, false)
	return segment, err
}

func (w *Watcher) readManifest() (moved bool, err error) {
	// The marks are read first, so that they are not ahead. A scan reports their damage.
	marks, _ := readMarks(w.dir)
	text, err := manifestBytes(w.dir)
	if err != nil {
		return false, err
	}
	if marks.Rolled != w.rolled {
		w.rolled, w.last = marks.Rolled, nil
	}
	if w.manifest != nil && bytes.Equal(text, w.text) {
		return false, nil
	}
	m, err := parseManifest(w.dir, text)
	if err != nil {
		return false, err
	}
	if w.manifest != nil && (m.ID != w.manifest.ID || m.Archived < w.manifest.Archived) {
		w.tails = nil // another store, or a backup, has taken its place
	}
	w.text, w.manifest, w.last = text, m, nil
	return true, nil
}

func (w *Watcher) readJournal() (live []*journal.Segment, err error) {
	numbers, err := journal.List(w.dir)
	if err != nil {
		return nil, err
	}
	tails := map[uint64]*tail{}
	for i, number := range numbers {
		if number <= w.manifest.Archived {
			continue
		}
		t := w.tails[number]
		if t == nil {
			t = &tail{}
		}
		before := t.shown
		if err := t.read(w.dir, number, i == len(numbers)-1); err != nil {
			w.tails = nil
			return nil, err
		}
		if tails[number], live = t, append(live, t.shown); t.shown != before || t.damage != nil {
			w.last = nil
		}
	}
	if w.tails = tails; w.last != nil && len(w.last.live) != len(live) {
		w.last = nil
	}
	return live, nil
}

func (t *tail) read(dir disk.Dir, number uint64, isLast bool) error {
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
	if t.shown == nil || t.shown.Size != t.growing.Size {
		t.shown = t.growing.Snapshot()
	}
	return nil
}

func (w *Watcher) newReader(live []*journal.Segment) *Reader {
	m := *w.manifest
	m.Sets = maps.Clone(m.Sets)
	r := &Reader{dir: w.dir, manifest: &m, live: live, rolled: w.rolled}
	for _, number := range slices.Sorted(maps.Keys(w.tails)) {
		if err := w.tails[number].damage; err != nil {
			r.damage = append(r.damage, err)
		}
	}
	running := ledger.Spans(m.Running, live, func(segment *journal.Segment, closed []metric.Span) {
		m.learn(segment)
		r.jobs.Add(segment, closed)
	})
	r.jobs.Spans = append(r.jobs.Spans, running...)
	return r
}
