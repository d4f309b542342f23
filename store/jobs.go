package store

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"strings"
	"time"

	"strobe/metric"
	"strobe/store/internal/jobindex"
)

// Run returns one run, as Job does.
func (r *Reader) Run(_ context.Context, reference string) (Run, error) {
	job, err := r.Job(reference)
	return Run{Job: job}, err
}

// Runs returns the selected runs, sorted by start.
func (r *Reader) Runs(_ context.Context, q JobQuery) iter.Seq2[Run, error] {
	return func(yield func(Run, error) bool) {
		jobs, err := r.Jobs()
		if err != nil {
			yield(Run{}, err)
		}
		for _, job := range jobs {
			if job.End >= q.From && (q.To == 0 || job.Start <= q.To) && !yield(Run{Job: job}, nil) {
				return
			}
		}
	}
}

// Jobs returns every run of every job, sorted by start.
func (r *Reader) Jobs() ([]metric.Job, error) { return r.runs("") }

func (r *Reader) runs(id string) ([]metric.Job, error) {
	spans, err := jobindex.Read(r.dir, r.manifest.JobFiles, id)
	if err != nil {
		return nil, err
	}
	for _, span := range r.jobs.Spans {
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
