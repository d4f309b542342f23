package query

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"strobe/metric"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// JobQuery selects, sorts and pages runs.
type JobQuery struct {
	store.JobQuery
	// Search matches part of the ID, an alias, the user, name or application.
	Search    string
	Partition string
	// Finding selects runs that have a finding of this kind.
	Finding string
	// Running, if set, selects runs that are or are not.
	Running *bool
	// Sort is "start", the default, "end", "duration", "nodes", "wasted_node_hours",
	// "energy_joules", "coverage_pct" or RESOURCE.FIGURE, such as "cpu.usage_pct". Unknown comes last.
	Sort       string
	Descending bool
	// AtLeast and AtMost, if set, select runs by the score that they are sorted
	// by. One for which it is unknown is left out.
	AtLeast, AtMost *float64
	// Limit is the most runs wanted, or 0 for all, after skipping Offset.
	Offset, Limit int
	// NoScores leaves Scores nil, unless the query selects or sorts by them.
	NoScores bool
	// Visible, if set, hides the runs that it rejects. It never crosses the network.
	Visible func(*metric.Job) bool `json:"-"`
}

// JobPage is some of the runs that a query selects.
type JobPage struct {
	Jobs []ListedJob `json:"jobs"`
	// Total counts all of them, unless More is set. A list by start stops counting a little beyond its page.
	Total int  `json:"total"`
	More  bool `json:"more,omitempty"`
}

// countedBeyond is how many runs after its page a list by start counts.
const countedBeyond = 1000

// ListedJob is a line in a list of jobs.
type ListedJob struct {
	score.JobSummary
	// Scores is nil for a run that cannot be scored, and for one that is running
	// unless the query asks for running ones only.
	Scores *score.Digest `json:"scores"`
}

// Job implements Service.
func (l Local) Job(ctx context.Context, reference string) (metric.Job, error) {
	run, err := l.View.Run(ctx, reference)
	return run.Job, err
}

// Jobs implements Service. It holds about twice Offset+Limit runs at most.
// Scores that are not stored are computed: for the page alone, unless the
// query selects or sorts by them.
func (l Local) Jobs(ctx context.Context, q JobQuery) (JobPage, error) {
	order, err := q.order()
	if err != nil {
		return JobPage{}, err
	}
	page := JobPage{Jobs: []ListedJob{}}
	var found []candidate
	keepBest := func() {
		slices.SortFunc(found, order.compare)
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
		if !q.selects(&run.Job) {
			continue
		}
		c := candidate{ListedJob: ListedJob{JobSummary: score.Summarize(run.Job)}, number: direction * page.Total}
		needed := q.Finding != "" || order.byScores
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
		c.key = order.key(&run.Job, c.Scores)
		if !q.bounds(c.key) {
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
	ListedJob
	// number is its place in the order of starts, which settles ties.
	number     int
	key        *float64
	stored     json.RawMessage
	unscorable bool
}

func (l Local) findScores(ctx context.Context, c *candidate) {
	if c.Scores == nil && !c.unscorable {
		c.Scores = l.digest(ctx, c.ID+"@"+c.Start.String(), c.stored)
		c.unscorable = c.Scores == nil
	}
}

// digest returns the stored one, or else a new one. It is nil if the run's rows
// cannot be read, which must not hide the other runs.
func (l Local) digest(ctx context.Context, reference string, stored json.RawMessage) *score.Digest {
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

func (q *JobQuery) selects(job *metric.Job) bool {
	matches := func(text string) bool { return strings.Contains(strings.ToLower(text), strings.ToLower(q.Search)) }
	return (q.Visible == nil || q.Visible(job)) && (q.Partition == "" || q.Partition == job.Partition) &&
		(q.Running == nil || *q.Running == job.Running) &&
		(q.Search == "" || slices.ContainsFunc(append([]string{job.ID, job.User, job.Name, job.Application}, job.Aliases...), matches))
}

func (q *JobQuery) bounds(key *float64) bool {
	if key == nil {
		return q.AtLeast == nil && q.AtMost == nil
	}
	return (q.AtLeast == nil || *key >= *q.AtLeast) && (q.AtMost == nil || *key <= *q.AtMost)
}
