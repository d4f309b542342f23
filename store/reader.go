package store

import (
	"maps"
	"slices"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/jobindex"
)

// Reader is a store as it was at one moment, rows in the journal included. It
// takes no lock and changes nothing, so it works beside a running Writer. It is
// safe for concurrent use.
type Reader struct {
	dir      disk.Dir
	manifest *manifest
	// live are the segments after the manifest's, and jobs what they and the
	// manifest add to the job index, open spans included.
	live    []liveSegment
	jobs    jobindex.Changes
	jobMemo jobindex.Memo
	// rolled is a segment up to which rows are in roll-ups, and no later than the manifest's.
	rolled uint64
	// damage has the errors of the live segments that are cut short by it.
	damage []error
}

// OpenReader opens the store in dir.
func OpenReader(dir string) (*Reader, error) { return OpenReaderOn(disk.OS(dir)) }

// OpenReaderOn is OpenReader for a directory that need not be the operating system's.
func OpenReaderOn(dir disk.Dir) (*Reader, error) { return (&Watcher{dir: dir}).Reader() }

// Sets returns the names of the sets that have rows, sorted.
func (r *Reader) Sets() []string { return slices.Sorted(maps.Keys(r.manifest.Sets)) }

// Schema returns every column that a set has had, or nil if it has no rows.
func (r *Reader) Schema(set string) *metric.Schema { return r.manifest.Sets[set] }
