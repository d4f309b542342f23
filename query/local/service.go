// Package local answers queries from a view: a store's directory, or ClickHouse.
package local

import (
	"context"
	"io/fs"
	"iter"
	"sync"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/quantity"
	"strobe/quantity/jobrows"
	"strobe/query"
	"strobe/query/follow"
	"strobe/query/plots"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// Service is the query.Service of a view, with no limit on what may be seen.
type Service struct {
	View   store.View
	Config score.Config
	// Rescore makes Score work from the rows, whatever is stored.
	Rescore bool
	// Comparable, if set, keeps findings from describing the earlier runs that it rejects.
	Comparable func(*metric.Job) bool
	// Visible, if set, keeps the runs that it rejects out of arrays.
	Visible func(*metric.Job) bool
	// Dir is the store's directory, if there is one. The tree is read from it.
	Dir string
	// Reopen is nil for data that does not change.
	Reopen Opener

	// progress and meters are nil unless the view is a store's directory.
	progress func() store.Progress
	meters   func() query.MeterReadings
	cache    *score.Cache
	// allRuns is set by a list that has read every run of the view, sorted by start.
	allRuns []*store.Run
	// keptList is set while an array is scored.
	keptList *keptList
}

// setView keeps the store's progress apart, since views get wrapped.
func (l *Service) setView(view store.View) {
	l.View, l.progress, l.meters, l.cache = view, nil, nil, &score.Cache{}
	if reader, isStore := view.(*store.Reader); isStore {
		l.progress = sync.OnceValue(reader.Progress)
		l.meters = sync.OnceValue(func() query.MeterReadings { return query.ReadMeters(reader, metric.TimeOf(time.Now())) })
	}
}

func (l Service) arrivals() query.Arrivals {
	arrivals := query.Arrivals{Now: metric.TimeOf(time.Now()), Progress: l.progress, Meters: l.meters}
	if l.Reopen == nil {
		arrivals.Progress = func() store.Progress { return store.Progress{RootStopped: true} }
	}
	return arrivals
}

// Opener returns a Service of the data as it is now.
type Opener func(context.Context) (Service, error)

// Over returns the Opener that gives l with a new view each time.
func (l Service) Over(view func(context.Context) (store.View, error)) Opener {
	l.Reopen = func(ctx context.Context) (Service, error) {
		now := l
		opened, err := view(ctx)
		now.setView(opened)
		return now, err
	}
	return l.Reopen
}

// Directory returns the Opener of a store. With a zero config, it scores as the store's root last did.
func Directory(dir string, config score.Config) (open Opener) {
	watcher := store.Watch(dir)
	return func(context.Context) (Service, error) {
		now := Service{Config: config, Dir: dir, Reopen: open}
		reader, err := watcher.Reader()
		now.setView(reader)
		if err == nil && config.IsUnset() {
			now.Config, err = storedscore.LoadConfig(disk.OS(dir))
			now.Config.Topology = config.Topology
		}
		return now, err
	}
}

// Latest implements query.Service.
func (l Service) Latest(ctx context.Context) (query.Service, error) {
	if l.Reopen == nil {
		return l, nil
	}
	return l.Reopen(ctx)
}

// JobPage implements query.Service.
func (l Service) JobPage(ctx context.Context, reference string, q query.PageQuery) (*query.JobPage, error) {
	return plots.NewJobPage(ctx, l, reference, q)
}

// Watch implements query.Service.
func (l Service) Watch(ctx context.Context, q query.WatchQuery, emit func(query.Update) error) error {
	return follow.Run(ctx, follow.Direct(l), q, emit)
}

// Tree implements query.Service.
func (l Service) Tree(ctx context.Context) (tree query.Tree, err error) {
	if l.Dir == "" {
		return tree, query.Refuse(fs.ErrNotExist, "ClickHouse does not know who is connected where; ask a root, with --data or --server")
	}
	tree, err = ReadTree(l.Dir)
	if err != nil {
		return tree, err
	}
	names, err := l.View.NodeNames(ctx)
	if err != nil {
		return tree, err
	}
	tree.Members = query.CountedMembers(tree.Members, names)
	return tree, nil
}

// Sets implements query.Service.
func (l Service) Sets(context.Context) ([]*metric.Schema, error) {
	var schemas []*metric.Schema
	for _, set := range l.View.Sets() {
		schemas = append(schemas, l.View.Schema(set))
	}
	return schemas, nil
}

// Scan implements query.Service.
func (l Service) Scan(ctx context.Context, q query.RowQuery) iter.Seq2[*metric.Series, error] {
	var rows quantity.Data = l.View
	if q.Recorded {
		rows = withRecorded{rows}
	}
	if q.Job == "" {
		return rows.Scan(ctx, q.Query)
	}
	return func(yield func(*metric.Series, error) bool) {
		job, err := l.Job(ctx, q.Job)
		if err != nil {
			yield(nil, err)
			return
		}
		if len(q.Nodes) > 0 {
			names, err := l.View.NodeNames(ctx)
			if err != nil {
				yield(nil, err)
				return
			}
			q.Nodes = names.LookupAll(q.Nodes)
		}
		jobrows.Data{Data: rows, Job: &job, Confined: q.Confined}.Scan(ctx, q.Query)(yield)
	}
}

// scoreRun scores one run, and reads nothing of its array.
func (l Service) scoreRun(ctx context.Context, reference string, part score.Part) (*score.Report, error) {
	run, err := l.View.Run(ctx, reference)
	if err != nil {
		return nil, err
	}
	return l.scoreWhole(ctx, &run, part)
}

// scoreWhole takes a run as View.Run gives it.
func (l Service) scoreWhole(ctx context.Context, run *store.Run, part score.Part) (*score.Report, error) {
	ctx = l.cache.In(ctx)
	report, err := l.report(ctx, run, part)
	if err == nil && l.Comparable != nil && part == (score.Part{}) {
		err = l.baseline().CorrectReport(ctx, run.Job, report)
	}
	if err != nil {
		return nil, err
	}
	report.Damaged = run.Damaged
	l.arrivals().Mark(&run.Job, report)
	return report, nil
}

func (l Service) baseline() score.Baseline {
	return score.Baseline{Source: l.View, Config: l.Config, Visible: l.Comparable}
}

func (l Service) report(ctx context.Context, run *store.Run, part score.Part) (*score.Report, error) {
	if l.Rescore || part != (score.Part{}) {
		return score.ComputePart(ctx, l.View, run.Job, l.Config, part)
	}
	config := &l.Config
	if storedscore.ConfigDigest(l.Config) == storedscore.ConfigDigest(score.Config{}) {
		config = nil
	}
	if storedscore.Stands(run, config) && !l.arrivals().ScoredTooSoon(run) {
		if report := storedscore.Report(run); report != nil {
			return report, nil
		}
	}
	report, _, err := storedscore.Refresh(ctx, l.View, run, l.Config)
	return report, err
}
