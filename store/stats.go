package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
)

// Stats is how a Writer is doing.
type Stats struct {
	// JournalBytes counts the segments that some output has yet to finish.
	JournalBytes int64
	// FreeBytes is the room on the file system, or -1 if that is unknown.
	FreeBytes int64
	// Outputs has "archive", which writes Parquet and the job index, "upkeep",
	// which compacts, rolls up and expires, and the others in use.
	Outputs map[string]OutputStats
	// Gaps counts the gap records written since the Writer was opened.
	Gaps uint64
	// Err is why the store cannot be written now. It leaves out the failures of
	// the compactor and of Outputs, during which rows are still stored.
	Err error
}

// OutputStats is how one consumer of the journal is doing.
type OutputStats struct {
	// Behind counts the ended segments that it has yet to finish, and Skipped
	// those that it has missed since the Writer was opened.
	Behind, Skipped uint64
	// Dropped counts the values that the other system has refused since then.
	Dropped uint64
	Err     error
}

// Stats looks at the disk, so it takes as long as that does.
func (w *Writer) Stats() Stats {
	stats := Stats{FreeBytes: -1, Gaps: w.gaps.Load(), Outputs: map[string]OutputStats{}}
	if free, err := w.dir.Free(); err == nil {
		stats.FreeBytes = free
	}
	through, failures := w.progress.all(), w.health.all()
	held, skipped := w.backlog.state()
	maps.Copy(through, held)
	segments, _ := journal.List(w.dir) // a disk that cannot be read shows in Err
	current, slowest := w.progress.current().segment, slices.Min(slices.Collect(maps.Values(through)))
	for _, number := range segments {
		if number > slowest {
			size, _ := disk.Size(w.dir, journal.Name(number))
			stats.JournalBytes += size
		}
	}
	for name, last := range through {
		first, _ := slices.BinarySearch(segments, last+1)
		end, _ := slices.BinarySearch(segments, current)
		output := OutputStats{Behind: uint64(max(0, end-first)), Skipped: skipped[name], Err: failures[name]}
		if o := w.backlog.inUse[name]; o != nil && o.Dropped != nil {
			output.Dropped = o.Dropped.Load()
		}
		stats.Outputs[name] = output
	}
	archived, compaction := through[archiveOutput], OutputStats{Err: errors.Join(failures[compactorTask], failures[retentionTask], failures[erasureTask])}
	if m, err := readWatermarks(w.dir); err == nil { // the compactor reports their damage
		compaction.Behind = archived - min(archived, m.Rolled)
	}
	stats.Outputs[compactorTask] = compaction
	stats.Err = w.Err()
	return stats
}

// Err is that of Stats, but does not look at the disk.
func (w *Writer) Err() (err error) {
	failures := w.health.all()
	held, _ := w.backlog.state()
	for _, task := range slices.Sorted(maps.Keys(failures)) {
		if _, outside := held[task]; !outside && task != compactorTask && task != retentionTask && task != erasureTask {
			err = errors.Join(err, fmt.Errorf("%s: %w", task, failures[task]))
		}
	}
	return err
}

// Heartbeat returns when the journal's writer last finished a round, or an
// attempt that failed. It does so at least every two seconds unless the disk
// hangs. Heartbeat itself never waits for the disk.
func (w *Writer) Heartbeat() time.Time {
	w.health.mu.Lock()
	defer w.health.mu.Unlock()
	return w.health.lastBeat
}

// The tasks of the goroutine that writes the journal.
const (
	journalTask = "journal"
	importTask  = "import"
)

// health has the error of each task that is failing.
type health struct {
	mu       sync.Mutex
	failures map[string]error
	lastBeat time.Time
}

func (h *health) beat() { h.report(journalTask, nil) }

func (h *health) report(task string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if task == journalTask || task == importTask {
		h.lastBeat = time.Now()
	}
	h.failures[task] = err
	if err == nil {
		delete(h.failures, task)
	}
}

func (h *health) all() map[string]error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.failures)
}

// Node is what a store knows of the epoch that a node wrote to last.
type Node struct {
	Name string
	// LastTime is its latest tick, by its own clock.
	LastTime metric.Time
	// Stopped is set if its daemon ended the epoch cleanly.
	Stopped bool
	// Jobs are those that are running on it.
	Jobs []string
}

// Nodes returns every node that has ever written to the store, sorted by name.
func (w *Writer) Nodes() []Node {
	w.mu.Lock()
	nodes := make([]Node, 0, w.ledger.Len())
	for position, open := range w.ledger.All {
		node := Node{Name: position.Node, LastTime: position.LastTime, Stopped: position.Final}
		for _, packed := range open {
			if span := packed.Unpack(); span.IsWholeJob() {
				node.Jobs = append(node.Jobs, span.Job)
			}
		}
		nodes = append(nodes, node)
	}
	w.mu.Unlock()
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}
