package local

import (
	"cmp"
	"context"
	"io/fs"
	"math"

	"strobe/metric"
	"strobe/query"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// grouping is something that jobs can be totalled by.
type grouping struct {
	keyOf  func(*metric.Job) string
	fields store.JobFields
}

var groupings = map[string]grouping{
	"user":        {func(job *metric.Job) string { return cmp.Or(job.User, job.UID) }, store.JobOwner},
	"account":     {func(job *metric.Job) string { return job.Account }, store.JobAccount},
	"partition":   {func(job *metric.Job) string { return job.Partition }, store.JobPartition},
	"application": {func(job *metric.Job) string { return cmp.Or(job.Application, job.Name) }, store.JobProgram},
}

// Summary implements query.Service.
func (l Service) Summary(ctx context.Context, q query.SummaryQuery) (query.Summary, error) {
	by, known := groupings[cmp.Or(q.By, "user")]
	if !known {
		return query.Summary{}, query.Refuse(fs.ErrInvalid, "jobs cannot be totalled by %.80q; use user, account, partition or application", q.By)
	}
	if err := q.Check(); err != nil {
		return query.Summary{}, err
	}
	from, to := q.From, cmp.Or(q.To, metric.MaxTime)
	var damage query.Damage
	q.Damaged = damage.Add
	groups := map[string]*totals{}
	columns := store.RunColumns{
		Fields: by.fields | visibleFields(q.Visible), Figures: append(termNames[:], scoredFigure), Version: tableVersion(),
		// The table has the terms of whole runs that have scores.
		NeedsWhole: func(row *store.RunRow) bool {
			return row.Job.Start < from || row.Job.End > to || math.IsNaN(row.Figures[len(termNames)])
		},
	}
	period := metric.Period{From: from, To: to}
	// These wait to be scored together.
	var unscored, cut []*store.Run
	addScored := func(runs []*store.Run, digests []*score.Digest) {
		for i, run := range runs {
			groups[by.keyOf(&run.Job)].add(new(termsOf(&run.Job, period, digests[i])))
		}
	}
	addWaiting := func() {
		addScored(cut, l.scoreCut(ctx, cut, period, &damage))
		addScored(unscored, l.scoreListed(ctx, unscored, true, &damage))
		unscored, cut = nil, nil
	}
	for row, err := range store.RunRows(ctx, l.View, q.JobQuery, columns) {
		if err != nil {
			return query.Summary{}, err
		}
		// A run that only touches the period's edge belongs to the period beside it.
		job := row.Job
		inside := job.Start < to && (job.End > from || job.Start >= from)
		if !inside || !isShown(job, q.Visible) {
			continue
		}
		key := by.keyOf(job)
		group := groups[key]
		if group == nil {
			group = &totals{}
			groups[key] = group
		}
		if row.Run == nil {
			group.add((*terms)(row.Figures))
			continue
		}
		if job.Start < from || job.End > to {
			cut = append(cut, new(*row.Run))
		} else if scores := parseDigest(storedscore.Listed(row.Run)); scores != nil {
			group.add(new(termsOf(job, period, scores)))
		} else {
			unscored = append(unscored, new(*row.Run))
		}
		if len(unscored)+len(cut) == unscoredAtOnce {
			addWaiting()
		}
	}
	addWaiting()
	rows := make([]query.SummaryRow, 0, len(groups))
	for key, group := range groups {
		rows = append(rows, group.row(key))
	}
	return query.Summary{Rows: q.Arrange(rows), Total: len(rows), Damage: damage}, ctx.Err()
}
