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
	sums := &summing{Service: l, period: metric.Period{From: from, To: to}, damage: &damage}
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
		sums.add(ctx, group, row)
	}
	sums.addWaiting(ctx)
	rows := make([]query.SummaryRow, 0, len(groups))
	for key, group := range groups {
		rows = append(rows, group.row(key))
	}
	return query.Summary{Rows: q.Arrange(rows), Total: len(rows), Damage: damage}, ctx.Err()
}

// summing adds runs to their groups in the order given, on which the last digits of sums depend. Runs that must be scored are scored together.
type summing struct {
	Service
	period metric.Period
	damage *query.Damage
	// waiting are the runs from the first that must be scored.
	waiting []waitingTerms
}

type waitingTerms struct {
	group *totals
	terms terms
	// run is set if it must be scored to give its terms.
	run *store.Run
}

func (s *summing) cuts(job *metric.Job) bool {
	return job.Start < s.period.From || job.End > s.period.To
}

func (s *summing) add(ctx context.Context, group *totals, row *store.RunRow) {
	if row.Run == nil && len(s.waiting) == 0 {
		group.add((*terms)(row.Figures))
		return
	}
	w := waitingTerms{group: group}
	if row.Run == nil {
		w.terms = terms(row.Figures)
	} else if scores := s.storedDigest(row.Run); scores != nil {
		w.terms = termsOf(row.Job, s.period, scores)
	} else {
		w.run = new(*row.Run)
	}
	s.waiting = append(s.waiting, w)
	if s.waiting[0].run == nil || len(s.waiting) == unscoredAtOnce {
		s.addWaiting(ctx)
	}
}

// storedDigest returns nil unless there is one that stands for the run's time in the period.
func (s *summing) storedDigest(run *store.Run) *score.Digest {
	if s.cuts(&run.Job) {
		return nil
	}
	return parseDigest(storedscore.Listed(run))
}

func (s *summing) addWaiting(ctx context.Context) {
	var cut, whole []*store.Run
	for i := range s.waiting {
		switch run := s.waiting[i].run; {
		case run == nil:
		case s.cuts(&run.Job):
			cut = append(cut, run)
		default:
			whole = append(whole, run)
		}
	}
	ofCut, ofWhole := s.scoreCut(ctx, cut, s.period, s.damage), s.scoreListed(ctx, whole, true, s.damage)
	for i := range s.waiting {
		w := &s.waiting[i]
		switch {
		case w.run == nil:
		case s.cuts(&w.run.Job):
			w.terms, ofCut = termsOf(&w.run.Job, s.period, ofCut[0]), ofCut[1:]
		default:
			w.terms, ofWhole = termsOf(&w.run.Job, s.period, ofWhole[0]), ofWhole[1:]
		}
		w.group.add(&w.terms)
	}
	s.waiting = s.waiting[:0]
}
