package store

import (
	"slices"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
)

// Progress is how far the nodes and the scheduler have been heard.
type Progress struct {
	// Polled is when the scheduler last answered the root, or 0 if it never has.
	Polled metric.Time
	// Nodes finds those whose daemon has written to the store, which leaves out imported ones. It is nil for none.
	Nodes func(name string) (NodeProgress, bool)
	// RootStopped means that no root is running. It is false if that cannot be told.
	RootStopped bool
}

// Node returns how far a node has been heard, and whether it has at all.
func (p *Progress) Node(name string) (node NodeProgress, heard bool) {
	if p.Nodes == nil {
		return node, false
	}
	return p.Nodes(name)
}

// NodeProgress is how far one node has been heard.
type NodeProgress struct {
	// LastTick is its latest. The journal's Settled would not do: it may trail by a minute, for the sake of reductions.
	LastTick metric.Time
	// Stopped is set if its daemon has said goodbye.
	Stopped bool
	// JobInterval is how often it has sampled jobs of late, or 0 if it has not.
	JobInterval time.Duration
}

// Progress looks at a node only when it is asked about that one.
func (r *Reader) Progress() Progress {
	running, known := RootIsRunning(r.dir.Path("."))
	return Progress{Polled: r.polled, Nodes: r.nodeProgress, RootStopped: known && !running}
}

// nodeProgress goes by the name under which the node was heard last.
func (r *Reader) nodeProgress(node string) (latest NodeProgress, heard bool) {
	names := r.names()
	if names.OfRows(node) != node {
		return latest, false
	}
	for _, name := range names.RowNames(node) {
		if progress, found := r.senderProgress(name); found && (!heard || progress.LastTick > latest.LastTick) {
			latest, heard = progress, true
		}
	}
	return latest, heard
}

func (r *Reader) senderProgress(name string) (progress NodeProgress, heard bool) {
	p, isLive := r.liveProgress(name)
	if !isLive {
		return r.progressInArchive(name)
	}
	progress = NodeProgress{LastTick: p.LastTime, Stopped: p.Final}
	jobs := merge.Selection{Schema: jobset.Jobs, Nodes: []string{name}, To: metric.MaxTime}
	for _, segment := range r.live {
		for _, stream := range segment.Select(&jobs, 0, journal.DayOf(metric.MaxTime)) {
			progress.JobInterval = stream.Interval
		}
	}
	return progress, true
}

// progressInArchive is for a name that has no position in the live segments. Where its progress at the Reader's moment
// cannot be told, it gives none, so that the node's rows count as still due.
func (r *Reader) progressInArchive(name string) (progress NodeProgress, heard bool) {
	saved, err := r.memo.progress()
	// The positions are read late, and may by then tell of rows that the Reader lacks. Its last segment may have grown.
	lastWhole := r.manifest.Archived + uint64(max(0, len(r.live)-1))
	if err != nil || saved.through > lastWhole {
		return progress, true
	}
	progress, heard = saved.senders[name]
	return progress, heard
}

// archivedProgress is that of each name in the segments up to one.
type archivedProgress struct {
	through uint64
	senders map[string]NodeProgress
}

func loadProgress(dir disk.Dir) (archivedProgress, error) {
	saved, err := loadPositions(dir)
	progress := archivedProgress{saved.Through, make(map[string]NodeProgress, len(saved.Positions))}
	for i := range saved.Positions {
		p := &saved.Positions[i]
		progress.senders[p.Node] = NodeProgress{LastTick: p.LastTime, Stopped: p.Final}
	}
	return progress, err
}

// liveProgress returns a node's in the last of the live segments that has a position of it.
func (r *Reader) liveProgress(node string) (journal.Progress, bool) {
	for _, segment := range slices.Backward(r.live) {
		if progress, found := segment.ProgressOf(node); found {
			return progress, true
		}
	}
	return journal.Progress{}, false
}
