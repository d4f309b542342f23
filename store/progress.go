package store

import (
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
	p := r.livePosition(name)
	if p == nil {
		progress, heard = r.archived.progress()[name]
		return progress, heard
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

// loadProgress returns that of each name in the archived segments.
func loadProgress(dir disk.Dir) map[string]NodeProgress {
	positions, _ := readPositions(dir) // the Writer and Verify report their damage
	progress := make(map[string]NodeProgress, len(positions))
	for i := range positions {
		progress[positions[i].Node] = NodeProgress{LastTick: positions[i].LastTime, Stopped: positions[i].Final}
	}
	return progress
}
