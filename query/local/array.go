package local

import (
	"context"
	"iter"
	"slices"
	"time"

	"strobe/metric"
	"strobe/query"
	"strobe/score"
	"strobe/store"
)

// Score implements query.Service. With the default Config, stored scores stand
// whatever configuration they were computed with.
func (l Service) Score(ctx context.Context, reference string, part score.Part) (*score.Report, error) {
	if part == (score.Part{}) {
		once := l
		once.keptList = &keptList{}
		array, err := query.FindArray(ctx, once, reference, l.Visible)
		if err != nil {
			return nil, err
		}
		if array != nil {
			return once.scoreArray(ctx, array)
		}
	}
	report, err := l.scoreRun(ctx, reference, part)
	if err != nil {
		return nil, err
	}
	job := metric.Job{ID: report.Job.ID, Aliases: report.Job.Aliases}
	if _, isTask := job.Task(); !isTask {
		return report, nil
	}
	job, err = l.Job(ctx, reference)
	if err != nil {
		return nil, err
	}
	array, err := query.FindSiblings(ctx, l, &job, l.Visible)
	if array != nil {
		report.Array = score.DescribeArray(array.Tasks(), len(array.Runs))
	}
	return report, err
}

// keptList is the answer to a query that is made twice: an array is found among its tasks' runs, and then scored from them.
type keptList struct {
	isWhole bool
	runs    []store.Run
	damage  []error
}

// list is the view's Runs, if k is nil. Otherwise it must be given the same query each time.
func (k *keptList) list(ctx context.Context, view store.View, q store.JobQuery) iter.Seq2[store.Run, error] {
	if k == nil {
		return view.Runs(ctx, q)
	}
	return func(yield func(store.Run, error) bool) {
		if err := k.read(ctx, view, q); err != nil {
			yield(store.Run{}, err)
			return
		}
		for _, run := range k.runs {
			if !yield(run, nil) {
				break
			}
		}
		for _, err := range k.damage {
			q.Damaged(err)
		}
	}
}

func (k *keptList) read(ctx context.Context, view store.View, q store.JobQuery) error {
	if k.isWhole {
		return nil
	}
	q.Damaged = func(err error) { k.damage = append(k.damage, err) }
	for run, err := range view.Runs(ctx, q) {
		if err != nil {
			return err
		}
		k.runs = append(k.runs, run)
	}
	k.isWhole = true
	return nil
}

// scoreArray goes by the tasks' digests, as a list does.
func (l Service) scoreArray(ctx context.Context, array *query.Submission) (*score.Report, error) {
	tasks := array.Tasks()
	position := make(map[string]int, len(tasks))
	for i := range tasks {
		position[tasks[i].Reference()] = i
	}
	q := query.JobQuery{JobQuery: store.JobQuery{IDs: metric.JobIDs(array.ID)}, Visible: func(job *metric.Job) bool {
		_, isTask := position[job.Reference()]
		return isTask && job.Cluster == tasks[0].Cluster
	}}
	list, err := l.jobs(ctx, q, !l.Rescore)
	if err != nil {
		return nil, err
	}
	in := score.ArrayInput{Array: score.DescribeArray(tasks, len(array.Runs)), Tasks: tasks, Digests: make([]*score.Digest, len(tasks)), Config: l.Config}
	in.ReportOf = func(task *metric.Job) (*score.Report, error) { return l.scoreRun(ctx, task.Reference(), score.Part{}) }
	for _, listed := range list.Jobs {
		in.Digests[position[listed.Reference()]] = listed.Scores
	}
	provisional := expectsMore(in.Array, tasks) || slices.ContainsFunc(list.Jobs, func(task query.ListedJob) bool { return task.Provisional })
	in.Pending = provisional
	report, err := score.ArrayReport(in)
	if err != nil {
		return nil, err
	}
	report.Provisional = provisional
	report.Damaged = len(list.Damage) > 0 || slices.ContainsFunc(tasks, func(task metric.Job) bool { return task.Damaged })
	return report, nil
}

// expectsMore reports whether tasks are likely to be waiting in the queue. The store knows no
// pending jobs, and cannot tell them from those that were cancelled, so it waits only so long.
func expectsMore(array *score.Array, tasks []metric.Job) bool {
	const patience = 15 * time.Minute
	recently := metric.TimeOf(time.Now()).Add(-patience)
	mayHaveMore := array.LastUnstarted || array.States["REQUEUED"] > 0
	return mayHaveMore && slices.ContainsFunc(tasks, func(task metric.Job) bool { return task.End > recently })
}
