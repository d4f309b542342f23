package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"strobe/internal/disk"
	"strobe/store/internal/journal"
	"strobe/store/internal/ledger"
)

var errClosed = errors.New("the store is closed")

// Writer is the one process that changes a store.
//
// A batch is acknowledged only after it has been synced to the journal, in one
// record with its producer's position. So a crash at any moment loses nothing
// that was acknowledged, and what is sent again is recognised and dropped.
type Writer struct {
	dir    disk.Dir
	config Config
	id     string
	log    *slog.Logger
	lock   io.Closer

	mu      sync.Mutex
	ledger  *ledger.Ledger
	segment *journal.Encoder
	// waiting are the batches in the record being built, and writing those in
	// the one being synced.
	waiting, writing []receipt
	// committed is closed, and replaced, when a record has been taken for writing.
	committed chan struct{}
	closed    bool

	appended chan struct{}
	closing  chan struct{}
	progress *progress
	abandon  context.CancelFunc
	done     chan error
}

// Open takes the store in config.Dir, making it if there is none, and finishes
// whatever a crash left undone. A store that another process holds, or that has
// a newer format, is refused untouched.
func Open(config Config, log *slog.Logger) (*Writer, error) {
	entries, listErr := os.ReadDir(config.Dir)
	w, err := open(disk.OS(config.Dir), config, log)
	if err == nil && listErr == nil && len(entries) == 0 {
		// A directory with other things in it keeps the mode that its owner chose.
		_ = os.Chmod(config.Dir, 0o750)
	}
	return w, err
}

func open(dir disk.Dir, config Config, log *slog.Logger) (*Writer, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if _, _, err := manifestOrNew(dir); err != nil {
		return nil, err
	}
	lock, err := dir.Lock(lockName)
	if errors.Is(err, disk.ErrLocked) {
		return nil, fmt.Errorf("the store in %s is in use (%w), and a store has one writer; stop that one, or choose another directory",
			dir.Path("."), err)
	} else if err != nil {
		return nil, err
	}
	w := &Writer{
		dir: dir, config: config, log: log, lock: lock, segment: &journal.Encoder{},
		committed: make(chan struct{}), appended: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan error, 1),
	}
	m, next, err := w.recover()
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	w.id, w.progress = m.ID, newProgress(next)
	w.start(m, next)
	return w, nil
}

// recover rebuilds the ledger from the last checkpoint and the journal, and
// returns the number of the next segment. Earlier ones are never appended to.
func (w *Writer) recover() (*manifest, uint64, error) {
	m, isNew, err := manifestOrNew(w.dir)
	if err != nil {
		return nil, 0, err
	}
	positions, err := readPositions(w.dir)
	if err != nil {
		return nil, 0, err
	}
	segments, err := journal.List(w.dir)
	if err != nil {
		return nil, 0, err
	}
	w.ledger = ledger.New(positions, m.Running)
	next := m.Archived + 1
	for i, number := range segments {
		if number >= next {
			if err := w.recoverSegment(number, i == len(segments)-1); err != nil {
				return nil, 0, err
			}
			next = number + 1
		}
	}
	changed := w.config.Formats != nil && !slices.Equal(w.config.Formats, m.Formats)
	if changed {
		m.Formats = w.config.Formats
	}
	if isNew || changed {
		err = disk.ReplaceJSON(w.dir, manifestName, m)
	}
	return m, next, err
}

func (w *Writer) recoverSegment(number uint64, isLast bool) error {
	segment, size, err := readSegment(w.dir, number)
	if err != nil {
		return err
	}
	if size > segment.Size && !isLast {
		return damaged(w.dir, number, fmt.Errorf("the record at byte %d is damaged", segment.Size))
	} else if size > segment.Size {
		w.log.Warn("dropped an unfinished record at the end of the journal",
			"file", w.dir.Path(journal.Name(number)), "bytes", size-segment.Size)
	}
	w.ledger.Apply(segment)
	// After a kill, records may be whole and yet only in the page cache.
	file, err := w.dir.Create(journal.Name(number))
	if err != nil {
		return err
	}
	return errors.Join(file.Truncate(segment.Size), file.Sync(), file.Close())
}

// start runs the committer, and a follower for each thing built from the journal.
func (w *Writer) start(m *manifest, next uint64) {
	ctx, abandon := context.WithCancel(context.Background())
	w.abandon = abandon
	outputs := map[string]openOutput{"archive": func() (output, error) { return openArchive(w.dir) }}
	if m.writes(CSV) {
		outputs["csv"] = func() (output, error) { return openCSV(w.dir, w.config.CSVRoll) }
	}
	for name := range outputs {
		w.progress.advance(name, 0)
	}

	results := make(chan error)
	go func() { results <- w.commitAll(ctx, next) }()
	for name, open := range outputs {
		go func() { results <- w.follow(ctx, name, open) }()
	}
	go func() {
		var err error
		for range len(outputs) + 1 {
			err = errors.Join(err, <-results)
		}
		w.done <- errors.Join(err, w.lock.Close())
	}()
}

// ID returns the store's ID, which is random and never changes.
func (w *Writer) ID() string { return w.id }

// Close commits what has been appended, and writes it out in every format. If
// ctx ends first, what is in the journal is written out after the next Open.
// It must be called once.
func (w *Writer) Close(ctx context.Context) error {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	close(w.closing)
	defer w.abandon()
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("some rows are still only in the journal: %w", ctx.Err())
	}
}

// retry repeats f until it succeeds, since a full disk may be emptied. Once the
// store is closing, it gives up.
func (w *Writer) retry(task string, f func() error) error {
	pause, reported := 10*time.Millisecond, ""
	for lastTry := false; ; pause = min(2*pause, 2*time.Second) {
		err := f()
		switch {
		case err == nil && reported != "":
			w.log.Info("the store can be written again", "task", task)
			return nil
		case err == nil || lastTry:
			return err
		case err.Error() != reported:
			reported = err.Error()
			w.log.Error("cannot write the store; nothing acknowledged is lost, and this is tried again", "task", task, "error", err)
		}
		select {
		case <-time.After(pause):
		case <-w.closing:
			lastTry = true
		}
	}
}
