package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"strobe/internal/disk"
	"strobe/internal/wake"
	"strobe/metric"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
)

// AccountingProgress is the file in which a root keeps, as "asked", when the scheduler last answered.
const AccountingProgress = "state/accounting.json"

func readPolled(dir disk.Dir) metric.Time {
	var progress struct {
		Asked metric.Time `json:"asked"`
	}
	_ = disk.ReadState(dir, AccountingProgress, &progress) // without it, running jobs reach only as far as their records
	return progress.Asked
}

// JobIndex opens the index, for a caller that looks up many jobs and then closes it.
func (r *Reader) JobIndex() *jobindex.Index {
	index := jobindex.Open(r.dir, r.manifest.JobFiles, r.jobs().Changes, &r.jobMemo, r.manifest.Cluster)
	index.Names, index.Polled = r.names(), r.polled
	return index
}

// Run returns one run. The reference is an ID or an alias, for its latest run,
// or "ID@START", for the one that began at that time or was running then. The
// error matches fs.ErrNotExist if there is none.
func (r *Reader) Run(_ context.Context, reference string) (Run, error) {
	return r.jobMemo.Run(reference, func() (Run, error) { return r.findRun(reference) })
}

// ParseReference takes "ID" or "ID@START" apart. Its error matches fs.ErrInvalid.
func ParseReference(reference string) (name string, at metric.Time, hasStart bool, _ error) {
	name, start, hasStart := strings.Cut(reference, "@")
	if err := metric.CheckJobID(name); err != nil {
		return "", 0, false, Errorf(fs.ErrInvalid, "%v", err)
	}
	if !hasStart {
		return name, 0, false, nil
	}
	if err := at.UnmarshalText([]byte(start)); err != nil {
		return "", 0, false, Errorf(fs.ErrInvalid, "the start of job %s: %v", name, err)
	}
	return name, at, true, nil
}

func (r *Reader) findRun(reference string) (none Run, _ error) {
	name, at, hasStart, err := ParseReference(reference)
	if err != nil {
		return none, err
	}
	if err := r.jobs().failure; err != nil {
		return none, err
	}
	index := r.JobIndex()
	defer index.Close()
	runs := index.Named(name)
	switch {
	case len(runs) == 0 && len(r.jobDamage(index)) > 0:
		return none, fmt.Errorf("job %s is not in what can be read of the store: %w", name, errors.Join(r.jobDamage(index)...))
	case len(runs) == 0:
		return none, Errorf(fs.ErrNotExist, "there is no job %s in %s; `strobe jobs` lists them", name, r.dir.Path("."))
	}
	run := &runs[len(runs)-1]
	if hasStart {
		run = runAt(runs, at)
		if run == nil {
			var latest []string
			for _, run := range runs[max(0, len(runs)-5):] {
				latest = append(latest, name+"@"+run.Start.String())
			}
			return none, Errorf(fs.ErrNotExist, "job %s was not running at %s; its latest runs are %s", name, at, strings.Join(latest, ", "))
		}
	}
	r.complete(index, run)
	return *run, nil
}

// WholeRuns returns the runs that each of some IDs or aliases has, sorted by start, as Run gives them.
// Where jobs are wide, it bounds its memory by answering for only the first names, but for at least one.
func (r *Reader) WholeRuns(names []string) (named [][]Run, _ error) {
	const mostSpans = 20_000
	if err := r.jobs().failure; err != nil {
		return nil, err
	}
	index := r.JobIndex()
	defer index.Close()
	var all []*Run
	for spans := 0; len(named) < len(names) && spans < mostSpans; {
		runs := index.Named(names[len(named)])
		named = append(named, runs)
		for i := range runs {
			all, spans = append(all, &runs[i]), spans+len(runs[i].Spans)
		}
	}
	r.complete(index, all...)
	return named, nil
}

// runCompleter is a View that completes many runs at less cost than Run finds each.
type runCompleter interface {
	CompleteRuns(ctx context.Context, listed []*Run) []error
}

// CompleteRuns makes listed runs what the view's Run gives for them. It returns an error, or nil, for each.
func CompleteRuns(ctx context.Context, view View, listed []*Run) []error {
	if completer, can := view.(runCompleter); can {
		return completer.CompleteRuns(ctx, listed)
	}
	errs := make([]error, len(listed))
	for i, run := range listed {
		whole, err := view.Run(ctx, run.Reference())
		if err == nil {
			*run = whole
		}
		errs[i] = err
	}
	return errs
}

// CompleteRuns is the function of that name.
func (r *Reader) CompleteRuns(_ context.Context, listed []*Run) []error {
	index := r.JobIndex()
	defer index.Close()
	for _, run := range listed {
		run.Spans = slices.Clone(run.Spans)
	}
	r.complete(index, listed...)
	return make([]error, len(listed))
}

// complete adds to runs what lists leave out.
func (r *Reader) complete(index *jobindex.Index, runs ...*Run) {
	var period metric.Period
	for _, run := range runs {
		// A damaged journal loses only recent records, so a run that has ended and been scored is not affected.
		run.Damaged = index.Lost(run) || index.WasLost(run) || len(r.jobs().damage) > 0 && (run.Running || run.Scored == nil)
		period = period.Widen(metric.Period{From: run.Start, To: run.End})
	}
	index.Complete(runs...)
	imports := index.Imports(period.From, period.To)
	for _, run := range runs {
		run.Unshare(index.Named)
		run.Outdated = imports.Outdate(run)
	}
}

// MarkShared gives listed runs the Shared that Run gives them, from all the runs of their time.
func MarkShared(runs, all []*Run) {
	neighbours := jobindex.NewNeighbours(all)
	for _, run := range runs {
		run.Spans = slices.Clone(run.Spans)
		neighbours.MarkShared(run)
	}
}

func runAt(runs []Run, at metric.Time) *Run {
	// A person may leave out the fraction of a second, and a start moves a
	// little when the nodes' reports follow the scheduler's.
	for _, early := range []time.Duration{0, time.Second, 10 * time.Second} {
		for i, run := range slices.Backward(runs) {
			if run.Start.Add(-early) <= at && at <= run.End {
				return &runs[i]
			}
		}
	}
	return nil
}

func (r *Reader) jobDamage(index *jobindex.Index) []error {
	found := slices.Clone(r.jobs().damage)
	if err := r.memo.spansDamage.Load(); err != nil {
		found = append(found, *err)
	}
	for _, err := range index.Damaged {
		found = append(found, err)
	}
	return found
}

// Errorf returns an error that matches a sentinel, such as fs.ErrNotExist, which its text does not name.
func Errorf(kind error, format string, args ...any) error {
	return kindError{fmt.Sprintf(format, args...), kind}
}

type kindError struct {
	text string
	kind error
}

func (e kindError) Error() string { return e.text }
func (e kindError) Unwrap() error { return e.kind }

// JobUpdatesSince returns about most updates from a position in the job index
// on, and the position after them. The first position is 0.
func (r *Reader) JobUpdatesSince(position int64, most int) (updates []jobindex.Update, next int64) {
	index := jobindex.Open(r.dir, r.manifest.JobFiles, jobindex.Changes{}, new(jobindex.Memo), "")
	defer index.Close()
	return index.UpdatesSince(position, most)
}

// JobLogStart returns the first position in the job index, which moves when that is rewritten.
func (r *Reader) JobLogStart() int64 { return r.manifest.JobFiles.Start() }

// JobLogEnd returns the position after the last update in the job index.
func (r *Reader) JobLogEnd() int64 { return r.manifest.JobFiles.End() }

// RecentJobs returns the jobs that are running, or whose records have not reached
// the index yet. Each has a number that changes when it gets another record.
func (r *Reader) RecentJobs() map[string]uint64 { return r.jobs().Recent() }

// AppendAccounting adds records of the scheduler's, and returns once they are durable.
func (w *Writer) AppendAccounting(ctx context.Context, records ...metric.Accounting) error {
	return appendDurably(ctx, w, records, (*metric.Accounting).Validate, func(segment *journal.Encoder, a metric.Accounting) {
		w.redactor.Accounting(&a)
		segment.AddAccounting(a)
	})
}

// AppendScored adds the scores of runs, and returns once they are durable.
func (w *Writer) AppendScored(ctx context.Context, scores ...metric.Scored) error {
	return appendDurably(ctx, w, scores, (*metric.Scored).Validate, func(segment *journal.Encoder, s metric.Scored) {
		w.redactor.Scored(&s)
		segment.AddScored(s)
	})
}

func appendDurably[T any](ctx context.Context, w *Writer, items []T, validate func(*T) error, add func(*journal.Encoder, T)) error {
	var err error
	for i := range items {
		err = errors.Join(err, validate(&items[i]))
	}
	if err != nil || len(items) == 0 {
		return err
	}
	// The lock is taken for each, so that nodes' batches do not wait for all.
	durable := make(chan struct{})
	for i, item := range items {
		if err := w.lockWithRoom(ctx); err != nil {
			return err
		}
		add(w.segment, item)
		if i == len(items)-1 {
			w.await(pendingAck{acknowledge: func(uint64) { close(durable) }}, true)
		}
		w.mu.Unlock()
	}
	return wake.Wait(ctx, durable)
}
