package store

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
)

// Reader is a store as it was at one moment, rows in the journal included. It
// takes no lock and changes nothing, so it works beside a running Writer. It is
// safe for concurrent use.
type Reader struct {
	dir      disk.Dir
	manifest *manifest
	memo     *manifestMemo
	// live are the segments that are not archived yet.
	live    []*journal.Segment
	jobs    func() *liveJobs
	jobMemo jobindex.Memo
	// endedJobs is the Watcher's, if there is one.
	endedJobs *jobindex.Ended
	// rolled is the Rolled watermark. It was read before the manifest, so it is not after Archived.
	rolled uint64
	// polled is when the root last asked the scheduler. It was read before the journal, which so has the answer.
	polled metric.Time
	// damage has the errors of the live segments that could not be read to their end.
	damage []error

	// These are unset in a Reader that takes each name for a node.
	nodeFiles    nodeFiles
	resolveNames func() *NodeNames
}

// OpenReader opens the store in dir.
func OpenReader(dir string) (*Reader, error) { return OpenReaderOn(disk.OS(dir)) }

// OpenReaderOrEmpty is OpenReader, but takes a directory with no store for an empty store.
func OpenReaderOrEmpty(dir string) (*Reader, error) {
	r, err := OpenReader(dir)
	if errors.Is(err, ErrNoStore) {
		return detachedReader(disk.OS(dir), &manifest{}, JobRecords{}), nil
	}
	return r, err
}

// detachedReader has no rows, and no jobs but those of the records.
func detachedReader(dir disk.Dir, m *manifest, records JobRecords) *Reader {
	jobs := &liveJobs{Changes: records}
	return &Reader{dir: dir, manifest: m, memo: newManifestMemo(dir, m), jobs: func() *liveJobs { return jobs }}
}

// OpenReaderOn is OpenReader for a directory that need not be the operating system's.
func OpenReaderOn(dir disk.Dir) (*Reader, error) { return (&Watcher{dir: dir}).Reader() }

// Sets returns the names of the sets that have rows, sorted.
func (r *Reader) Sets() []string { return slices.Sorted(maps.Keys(r.manifest.Sets)) }

// Schema returns every column that a set has had, or nil if it has no rows.
func (r *Reader) Schema(set string) *metric.Schema { return r.manifest.Sets[set] }

// Days returns the start of each UTC day on which a set may have raw rows, in order.
func (r *Reader) Days(set string) (starts []metric.Time, _ error) {
	days, err := r.days(merge.All(&metric.Schema{Set: set}))
	for _, day := range days {
		starts = append(starts, day.Start())
	}
	return starts, err
}

// RawExpired returns the time up to which raw rows may have been deleted, leaving only roll-ups.
func (r *Reader) RawExpired() (metric.Time, error) {
	m, err := readWatermarks(r.dir)
	return m.Expired[0], err
}

// View is stored data as it was at one moment, wherever it lies. It is safe for
// concurrent use. Reader's methods say what each of these promises.
type View interface {
	Sets() []string
	Schema(set string) *metric.Schema
	Scan(ctx context.Context, q Query) iter.Seq2[*metric.Series, error]
	Run(ctx context.Context, reference string) (Run, error)
	Runs(ctx context.Context, q JobQuery) iter.Seq2[Run, error]
	NodeNames(ctx context.Context) (*NodeNames, error)
}

// Run is a run of a job, with its stored scores if it has any.
type Run = jobindex.Run
