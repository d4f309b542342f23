package local

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"strobe/metric"
	"strobe/query"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// countedBeyond is how many runs after its page a list by start counts.
const countedBeyond = 1000

// Job implements query.Service.
func (l Service) Job(ctx context.Context, reference string) (metric.Job, error) {
	run, err := l.View.Run(ctx, reference)
	return run.Job, err
}

// Jobs implements query.Service. It holds about twice Offset+Limit runs at most.
// Scores that are not stored are computed: for the page alone, unless the
// query selects or sorts by them.
func (l Service) Jobs(ctx context.Context, q query.JobQuery) (query.JobList, error) {
	if err := q.Check(); err != nil {
		return query.JobList{}, err
	}
	page := query.JobList{Jobs: []query.ListedJob{}}
	q.Damaged = page.Damage.Add
	var found []candidate
	needed := q.Finding != "" || query.IsFigure(q.Sort)
	keepBest := func() {
		slices.SortFunc(found, func(a, b candidate) int { return compare(a, b, q.Descending) })
		if q.Limit > 0 {
			found = found[:min(len(found), q.Offset+q.Limit)]
		}
	}
	runs, direction, inOrder := l.View.Runs(ctx, q.JobQuery), 1, q.Limit > 0 && cmp.Or(q.Sort, "start") == "start"
	if inOrder && q.Descending {
		runs, direction = store.LatestFirst(ctx, l.View.Runs, q.JobQuery), -1
	}
	for run, err := range runs {
		if err != nil {
			return page, err
		}
		if !selects(&q, &run.Job) {
			continue
		}
		c := candidate{ListedJob: query.ListedJob{JobSummary: score.Summarize(run.Job)}, number: direction * page.Total}
		c.unscorable = run.Running && q.Running == nil || q.NoScores && !needed
		if !c.unscorable {
			c.stored = storedscore.Listed(&run)
		}
		if needed {
			l.findScores(ctx, &c)
		}
		if q.Finding != "" && (c.Scores == nil || !slices.Contains(c.Scores.Findings, q.Finding)) {
			continue
		}
		c.key = q.SortKey(&run.Job, c.Scores)
		if !bounds(&q, c.key) {
			continue
		}
		page.More = inOrder && page.Total == q.Offset+q.Limit+countedBeyond
		if page.More {
			break
		}
		page.Total, found = page.Total+1, append(found, c)
		if q.Limit > 0 && len(found) >= 2*(q.Offset+q.Limit) {
			keepBest()
		}
	}
	keepBest()
	for _, c := range found[min(q.Offset, len(found)):] {
		l.findScores(ctx, &c)
		page.Jobs = append(page.Jobs, c.ListedJob)
	}
	return page, ctx.Err()
}

// candidate is a run that may come to be on the page.
type candidate struct {
	query.ListedJob
	// number is its place in the order of starts, which settles ties.
	number     int
	key        *float64
	stored     json.RawMessage
	unscorable bool
}

func (l Service) findScores(ctx context.Context, c *candidate) {
	if c.Scores == nil && !c.unscorable {
		c.Scores = l.digest(ctx, c.ID+"@"+c.Start.String(), c.stored)
		c.unscorable = c.Scores == nil
	}
}

// digest returns the stored one, or else a new one. It is nil if the run's rows
// cannot be read, which must not hide the other runs.
func (l Service) digest(ctx context.Context, reference string, stored json.RawMessage) *score.Digest {
	digest := &score.Digest{}
	if stored != nil && json.Unmarshal(stored, digest) == nil {
		return digest
	}
	if ctx.Err() != nil {
		return nil
	}
	report, err := l.Score(ctx, reference, score.Part{})
	if err != nil {
		return nil
	}
	return new(report.Digest())
}

func selects(q *query.JobQuery, job *metric.Job) bool {
	matches := func(text string) bool { return strings.Contains(strings.ToLower(text), strings.ToLower(q.Search)) }
	return (q.Visible == nil || q.Visible(job)) && (q.Partition == "" || q.Partition == job.Partition) &&
		(q.Running == nil || *q.Running == job.Running) &&
		(q.Search == "" || slices.ContainsFunc(append([]string{job.ID, job.User, job.Name, job.Application}, job.Aliases...), matches))
}

func bounds(q *query.JobQuery, key *float64) bool {
	if key == nil {
		return q.AtLeast == nil && q.AtMost == nil
	}
	return (q.AtLeast == nil || *key >= *q.AtLeast) && (q.AtMost == nil || *key <= *q.AtMost)
}

func compare(a, b candidate, descending bool) int {
	switch {
	case a.key == nil && b.key != nil:
		return 1
	case a.key != nil && b.key == nil:
		return -1
	case descending:
		a, b = b, a
	}
	if a.key != nil && *a.key != *b.key {
		return cmp.Compare(*a.key, *b.key)
	}
	return cmp.Compare(a.number, b.number)
}
