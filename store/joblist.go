package store

import (
	"cmp"
	"context"
	"io/fs"
	"iter"
	"slices"

	"strobe/metric"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/runtable"
)

type (
	// RunRow is a run from RunRows.
	RunRow = jobindex.Row
	// RunColumns says what RunRows must give of each run.
	RunColumns = jobindex.Columns
	// JobFields are parts of a metric.Job.
	JobFields = runtable.Fields
	// Figurer works out the numbers that the run table holds of each run.
	Figurer = jobindex.Figurer
)

// The parts of a job that the run table has, besides its ID, Start and End.
const (
	// JobOwner is User and UID.
	JobOwner     = runtable.Owner
	JobAccount   = runtable.Account
	JobPartition = runtable.Partition
	// JobProgram is Name and Application.
	JobProgram = runtable.Program
	// JobHolding is what HoursWithin and Nodes go by.
	JobHolding = runtable.Holding
	// AllJobFields also has Cluster, Aliases and State.
	AllJobFields = runtable.AllFields
)

// rowLister is a View that can leave out what a listing does not need.
type rowLister interface {
	RunRows(ctx context.Context, q JobQuery, columns RunColumns) iter.Seq2[*RunRow, error]
}

// RunRows returns the runs that the view's Runs does, in the same order. A store gives most of them as a few
// columns of its run table, which is a thousand times as quick. Other views give all of them whole.
func RunRows(ctx context.Context, view View, q JobQuery, columns RunColumns) iter.Seq2[*RunRow, error] {
	if lister, can := view.(rowLister); can {
		return lister.RunRows(ctx, q, columns)
	}
	return WholeRows(view.Runs(ctx, q))
}

// WholeRows returns runs as rows.
func WholeRows(runs iter.Seq2[Run, error]) iter.Seq2[*RunRow, error] {
	return func(yield func(*RunRow, error) bool) {
		for run, err := range runs {
			if !yield(&RunRow{Job: &run.Job, Run: &run}, err) {
				return
			}
		}
	}
}

// Runs returns the selected runs, sorted by start, at a cost that follows the
// period, or what the users ran in it. They lack two things that Run gives: the report of their scores, and
// Shared on the spans that no node reported.
func (r *Reader) Runs(ctx context.Context, q JobQuery) iter.Seq2[Run, error] {
	return func(yield func(Run, error) bool) {
		l := r.newJobListing(q)
		defer l.close()
		if err := l.fromLog(ctx, func(run *Run) bool { return yield(*run, nil) }); err != nil {
			yield(Run{}, err)
		}
	}
}

// RunRows is the function of that name.
func (r *Reader) RunRows(ctx context.Context, q JobQuery, columns RunColumns) iter.Seq2[*RunRow, error] {
	return func(yield func(*RunRow, error) bool) {
		l := r.newJobListing(q)
		defer l.close()
		used, err := l.fromTable(ctx, columns, func(row *RunRow) bool { return yield(row, nil) })
		if !used {
			err = l.fromLog(ctx, func(run *Run) bool { return yield(&RunRow{Job: &run.Job, Run: run}, nil) })
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// jobListing answers one JobQuery. Its methods return no error once visit has returned false.
type jobListing struct {
	reader  *Reader
	index   *jobindex.Index
	q       JobQuery
	period  metric.Period
	selects func(*metric.Job) bool
	imports jobindex.Imports
}

func (r *Reader) newJobListing(q JobQuery) *jobListing {
	index := r.JobIndex()
	q.Nodes = index.Names.LookupAll(q.Nodes)
	return &jobListing{
		reader: r, index: index, q: q, selects: q.selector(), imports: index.Imports(0, metric.MaxTime),
		period: metric.Period{From: max(0, q.From), To: min(cmp.Or(q.To, metric.MaxTime), metric.MaxTime)},
	}
}

func (l *jobListing) close() {
	if l.q.Damaged != nil {
		for _, err := range l.reader.jobDamage(l.index) {
			l.q.Damaged(err)
		}
	}
	l.index.Close()
}

func (l *jobListing) fromLog(ctx context.Context, visit func(*Run) bool) error {
	if err := l.reader.jobs().failure; err != nil {
		return err
	}
	runs := l.index.During(ctx, l.period.From, l.period.To, l.q.Nodes)
	switch q := &l.q; {
	case q.Job != "":
		runs = slices.Values(l.index.Named(q.Job))
	case len(q.Exactly) > 0:
		runs = slices.Values(l.index.OfJobs(q.Exactly))
	case q.IDs != "":
		selection, err := q.IDs.Parse()
		if err != nil {
			return Errorf(fs.ErrInvalid, "%v", err)
		}
		runs = slices.Values(l.index.Selected(ctx, &selection))
	case len(q.Users) > 0:
		runs = l.index.Owned(ctx, l.period.From, l.period.To, q.Users, q.Name)
	case q.Running != nil && *q.Running:
		runs = slices.Values(l.index.Running(ctx, l.period.From, l.period.To, cmp.Or(l.reader.endedJobs, &jobindex.Ended{})))
	}
	for run := range runs {
		if !l.selects(&run.Job) {
			continue
		}
		l.mark(&run)
		if !visit(&run) {
			return nil
		}
	}
	return ctx.Err()
}

func (l *jobListing) fromTable(ctx context.Context, columns RunColumns, visit func(*RunRow) bool) (used bool, _ error) {
	// The table has no runs that are running, and the log finds a job by its name.
	if err := l.reader.jobs().failure; err != nil {
		return true, err
	}
	if l.q.Job != "" || l.q.IDs != "" || len(l.q.Exactly) > 0 || l.q.Running != nil && *l.q.Running {
		return false, nil
	}
	// The log finds a few users' runs without looking at anybody else's.
	if len(l.q.Users) > 0 && !l.index.OwnMany(l.q.Users, l.period) {
		return false, nil
	}
	columns.Fields |= l.q.fields()
	wanted := true
	used = l.index.Rows(ctx, l.period, columns, l.selects, func(row *RunRow) bool {
		if row.Run != nil {
			l.mark(row.Run)
		}
		wanted = visit(row)
		return wanted
	})
	if !wanted {
		return used, nil
	}
	return used, ctx.Err()
}

// mark sets what merging a run's records leaves to the caller.
func (l *jobListing) mark(run *Run) {
	run.Damaged, run.Outdated = l.index.Lost(run), l.imports.Outdate(run)
	// Lists leave out a damaged run that has no owner, and after a repair no error would tell of that.
	if run.User != "" || run.UID != "" {
		run.Damaged = run.Damaged || l.index.WasLost(run)
	}
}
