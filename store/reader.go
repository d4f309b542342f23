package store

import (
	"maps"
	"slices"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/ledger"
)

// Reader is a store as it was at one moment, rows in the journal included. It
// takes no lock and changes nothing, so it works beside a running Writer. It is
// safe for concurrent use.
type Reader struct {
	dir      disk.Dir
	manifest *manifest
	// live are the segments after the manifest's, and jobs what they and the
	// manifest add to the job index, open spans included.
	live []*journal.Segment
	jobs jobindex.Changes
}

// OpenReader opens the store in dir.
func OpenReader(dir string) (*Reader, error) { return OpenReaderOn(disk.OS(dir)) }

// OpenReaderOn is OpenReader for a directory that need not be the operating system's.
func OpenReaderOn(dir disk.Dir) (*Reader, error) {
	m, err := readManifest(dir)
	for err == nil {
		r := &Reader{dir: dir, manifest: m}
		loadErr := r.loadJournal()
		// A segment goes only after the manifest has moved past it. So if that
		// has not moved, none was missed.
		if m, err = readManifest(dir); err == nil && m.Archived == r.manifest.Archived {
			if loadErr != nil {
				return nil, loadErr
			}
			return r, nil
		}
	}
	return nil, err
}

func (r *Reader) loadJournal() error {
	numbers, err := journal.List(r.dir)
	if err != nil {
		return err
	}
	running := ledger.New(nil, r.manifest.Running)
	for i, number := range numbers {
		if number <= r.manifest.Archived {
			continue
		}
		segment, _, err := readSegment(r.dir, number, i == len(numbers)-1)
		if err != nil {
			return err
		}
		r.manifest.learn(segment)
		r.live = append(r.live, segment)
		r.jobs.Add(segment, running.Apply(segment))
	}
	r.jobs.Spans = append(r.jobs.Spans, running.OpenSpans()...)
	return nil
}

// Sets returns the names of the sets that have rows, sorted.
func (r *Reader) Sets() []string { return slices.Sorted(maps.Keys(r.manifest.Sets)) }

// Schema returns every column that a set has had, or nil if it has no rows.
func (r *Reader) Schema(set string) *metric.Schema { return r.manifest.Sets[set] }
