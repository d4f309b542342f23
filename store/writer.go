package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/catalog"
	"strobe/store/internal/csvlog"
	"strobe/store/internal/journal"
	"strobe/store/internal/lease"
	"strobe/store/internal/ledger"
	"strobe/store/internal/parquetfile"
)

// ErrInUse matches the error for a store that another process is writing.
var ErrInUse = disk.ErrLocked

var errClosed = errors.New("the store is closed")

// Writer is the one process that changes a store.
//
// A batch is acknowledged only after it has been synced to the journal, in one
// record with its producer's position. So a crash at any moment loses nothing
// that was acknowledged, and what is sent again is recognised and dropped.
type Writer struct {
	dir     disk.Dir
	config  Config
	id      string
	log     *slog.Logger
	lost    <-chan struct{}
	watcher *Watcher
	files   catalog.Writer

	// queue is a lock that is held while waiting for room. Unlike a mutex, a channel serves its senders in order.
	queue chan struct{}

	mu sync.Mutex
	// queued counts those who wait for room.
	queued   int
	ledger   *ledger.Ledger
	segment  *journal.Encoder
	columns  *columnGate
	unsynced unsyncedTicks
	// waiting are the batches in the record being built, and writing those in
	// the one being synced.
	waiting, writing []pendingAck
	// committed is closed, and replaced, when a record has been taken for writing.
	committed   chan struct{}
	closed      bool
	mergeStates recentMergeStates
	// resumed has what each node said when it last connected.
	resumed map[string]*resumption

	// cluster is the manifest's, or else the first that a node is found to name.
	cluster string
	// changed has the partitions that the archive has added files to since the compactor last looked, and when.
	changed map[parquetfile.Partition]time.Time

	// fresh are the rows in the record being built, if there is a listener.
	fresh    []freshRows
	listener func(node string, from, to metric.Time)

	claims      newClaims
	recentNames atomic.Pointer[NodeNames]
	health      health
	gaps        atomic.Uint64
	backlog     *backlog
	compactor   *compactor
	eraser      *eraser
	tabulator   tabulator
	// redactor takes the names of forgotten users out of all that is appended.
	redactor *Redactor
	gates    gates
	// compactorWanted ends the compactor's round for the eraser, since under load a round may go on for long.
	compactorWanted atomic.Bool
	// seals asks the committer to end the segment, and to reply with the last one that has ended.
	seals chan chan<- uint64

	// appended says that something awaits a sync, and urgent that the sync should not wait for more batches.
	appended, urgent      chan struct{}
	closing               <-chan struct{}
	progress              *progress
	beginClosing, abandon context.CancelFunc
	done                  chan error
}

// Open takes the store in config.Dir, making it if there is none, and finishes
// whatever a crash left undone. A store that another process holds, that has a newer
// format, or whose parts are of different ages, is refused untouched.
func Open(config Config, log *slog.Logger, outputs ...Output) (*Writer, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	dir, lost := writableDir(config.Dir)
	entries, listErr := os.ReadDir(config.Dir)
	w, err := OpenOn(dir, config, log, outputs...)
	if err != nil {
		return nil, err
	}
	w.lost = lost
	if listErr == nil && len(entries) == 0 {
		// A directory with other things in it keeps the mode that its owner chose.
		_ = os.Chmod(config.Dir, 0o750)
	}
	return w, nil
}

// writableDir returns a directory for the holder of its lock. The channel is that of Writer.Lost.
func writableDir(path string) (disk.Dir, <-chan struct{}) {
	if !lease.Needed(path) {
		return &anchored{Dir: disk.OS(path)}, nil
	}
	guarded := lease.Guard(disk.OS(path))
	return &anchored{Dir: guarded}, guarded.Lost()
}

// reopen is Open for a command, which has no [store] section. It takes the CSV period that the store last had.
func reopen(config Config, log *slog.Logger) (*Writer, error) {
	saved, err := csvlog.ReadCheckpoint(disk.OS(config.Dir))
	if err != nil {
		return nil, err
	}
	config.CSVRoll = cmp.Or(saved.Roll, config.CSVRoll)
	return Open(config, log)
}

// OpenOn is Open for a directory that need not be the operating system's.
func OpenOn(dir disk.Dir, config Config, log *slog.Logger, outputs ...Output) (*Writer, error) {
	if _, _, err := manifestOrNew(dir); err != nil {
		return nil, err
	}
	unlock, err := lockStore(dir)
	if err != nil {
		return nil, err
	}
	w := &Writer{
		dir: dir, config: config, log: log, watcher: &Watcher{dir: dir, isWriters: true}, segment: &journal.Encoder{}, resumed: map[string]*resumption{},
		committed: make(chan struct{}), queue: make(chan struct{}, 1), appended: make(chan struct{}, 1), urgent: make(chan struct{}, 1),
		changed: map[parquetfile.Partition]time.Time{}, health: health{failures: map[string]error{}}, done: make(chan error, 1),
		seals: make(chan chan<- uint64),
	}
	m, next, err := w.recover()
	if err == nil {
		w.backlog, err = openBacklog(w, m.Archived, outputs)
	}
	if err == nil {
		w.compactor, err = newCompactor(w)
	}
	if err == nil {
		w.eraser, err = newEraser(w, m.ID, outputs)
	}
	if err != nil {
		return nil, errors.Join(err, unlock())
	}
	w.id, w.cluster = m.ID, m.Cluster
	w.start(m, next, outputs, unlock)
	return w, nil
}

func lockStore(dir disk.Dir) (unlock func() error, err error) {
	unlock, err = dir.Lock(lockName)
	if errors.Is(err, disk.ErrLocked) {
		err = fmt.Errorf("the store in %s is in use (%w), and a store has one writer; stop that one, or choose another directory", dir.Path("."), err)
	}
	return unlock, err
}

// start runs the committer, the compactor, the eraser, the saving of directories, the keeping of the run table,
// and a follower for each consumer of the journal.
func (w *Writer) start(m *manifest, next uint64, outputs []Output, unlock func() error) {
	ctx, abandon := context.WithCancel(context.Background())
	untilClosing, beginClosing := context.WithCancel(ctx)
	w.closing, w.beginClosing, w.abandon = untilClosing.Done(), beginClosing, abandon
	consumers := w.consumers(m)
	through := map[string]uint64{}
	for name := range consumers {
		through[name] = 0
	}
	through[archiveOutput] = m.Archived
	w.progress = newProgress(next, through)

	w.health.beat()
	stopOutputs := w.startOutputs(ctx, outputs)
	results := make(chan error)
	go func() { results <- w.commitAll(ctx, next) }()
	go func() {
		w.compactor.run(untilClosing)
		results <- nil
	}()
	go func() {
		w.eraser.run(untilClosing)
		results <- nil
	}()
	go func() {
		w.saveDirectories()
		results <- nil
	}()
	go func() {
		w.keepRunTable(untilClosing)
		results <- nil
	}()
	for name, open := range consumers {
		go func() { results <- w.follow(ctx, name, open) }()
	}
	go func() {
		var err error
		for range len(consumers) + 5 {
			err = errors.Join(err, <-results)
		}
		stopOutputs()
		w.done <- errors.Join(err, unlock())
	}()
}

// ID returns the store's ID, which is random and never changes.
func (w *Writer) ID() string { return w.id }

// Reader returns the store as it is now. Unlike a Watcher of its own, it shares
// the parsed journal with the Writer, which saves that memory and work.
func (w *Writer) Reader() (*Reader, error) { return w.watcher.Reader() }

// Lost is closed if another host takes the store over, which it can do only
// after this one has not been heard from. Nothing can be written from then on.
func (w *Writer) Lost() <-chan struct{} { return w.lost }

// Close commits what has been appended, and writes it out in every format. If
// ctx ends first, what is in the journal is written out after the next Open.
// It must be called once.
func (w *Writer) Close(ctx context.Context) error {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.beginClosing()
	defer w.abandon()
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("some rows are still only in the journal: %w", ctx.Err())
	}
}

// scaled shortens a pause to suit a flush interval of less than a second.
func (w *Writer) scaled(pause time.Duration) time.Duration {
	return time.Duration(float64(pause) * min(1, w.config.FlushInterval.Seconds()))
}

// sleep pauses, unless the store is closing.
func (w *Writer) sleep(pause time.Duration) {
	select {
	case <-time.After(w.scaled(pause)):
	case <-w.closing:
	}
}

// retry repeats f until it succeeds, since a full disk may be emptied. Once the
// store is closing, it gives up.
func (w *Writer) retry(task string, f func() error) error {
	pause, reported := 10*time.Millisecond, ""
	for lastTry := false; ; pause = min(2*pause, 2*time.Second) {
		err := f()
		w.health.report(task, err)
		switch {
		case err == nil && reported != "":
			w.log.Info("the store can be written again", "task", task)
			return nil
		case err == nil || lastTry || errors.Is(err, context.Canceled):
			return err
		case err.Error() != reported:
			reported = err.Error()
			w.log.Error("cannot write the store; nothing acknowledged is lost, and this is tried again", "task", task, "error", err)
		}
		select {
		case <-time.After(w.scaled(pause)):
		case <-w.closing:
			lastTry = true
		}
	}
}
