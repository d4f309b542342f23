package store

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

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
	// live are the segments after the manifest's, and spans what they and the
	// manifest add to the job index.
	live  []*journal.Segment
	spans []metric.Span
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
	jobs := ledger.New(nil, r.manifest.Running)
	for i, number := range numbers {
		if number <= r.manifest.Archived {
			continue
		}
		segment, _, err := readSegment(r.dir, number, i == len(numbers)-1)
		if err != nil {
			return err
		}
		r.manifest.learn(segment)
		r.live, r.spans = append(r.live, segment), append(r.spans, jobs.Apply(segment)...)
	}
	r.spans = append(r.spans, jobs.OpenSpans()...)
	return nil
}

// Sets returns the names of the sets that have rows, sorted.
func (r *Reader) Sets() []string { return slices.Sorted(maps.Keys(r.manifest.Sets)) }

// Schema returns every column that a set has had, or nil if it has no rows.
func (r *Reader) Schema(set string) *metric.Schema { return r.manifest.Sets[set] }

// Jobs returns every run of every job, sorted by start.
func (r *Reader) Jobs() ([]metric.Job, error) { return r.runs("") }

func (r *Reader) runs(id string) ([]metric.Job, error) {
	spans, err := jobindex.Read(r.dir, r.manifest.JobFiles, id)
	if err != nil {
		return nil, err
	}
	for _, span := range r.spans {
		if id == "" || span.Job == id {
			spans = append(spans, span)
		}
	}
	return jobindex.Join(spans, r.manifest.Cluster), nil
}

// Job returns one run. The reference is an ID, for its latest run, or
// "ID@START", for the one that began at that time or was running then. The
// error matches fs.ErrNotExist if there is none.
func (r *Reader) Job(reference string) (metric.Job, error) {
	id, start, hasStart := strings.Cut(reference, "@")
	var at metric.Time
	if err := metric.CheckJobID(id); err != nil {
		return metric.Job{}, err
	}
	if hasStart {
		if err := at.UnmarshalText([]byte(start)); err != nil {
			return metric.Job{}, fmt.Errorf("the start of job %s: %w", id, err)
		}
	}
	runs, err := r.runs(id)
	switch {
	case err != nil:
		return metric.Job{}, err
	case len(runs) == 0:
		return metric.Job{}, noJobError("there is no job " + id + " in " + r.dir.Path(".") + "; `strobe jobs` lists them")
	case !hasStart:
		return runs[len(runs)-1], nil
	}
	var starts []string
	for _, run := range runs {
		if run.Start == at {
			return run, nil
		}
		starts = append(starts, id+"@"+run.Start.String())
	}
	for _, run := range runs {
		// A person may leave out the fraction of a second.
		if run.Start.Truncate(time.Second) <= at && at <= run.End {
			return run, nil
		}
	}
	return metric.Job{}, noJobError(fmt.Sprintf("job %s was not running at %s; its latest runs are %s",
		id, at, strings.Join(starts[max(0, len(starts)-5):], ", ")))
}

type noJobError string

func (e noJobError) Error() string      { return string(e) }
func (noJobError) Is(target error) bool { return target == fs.ErrNotExist }
