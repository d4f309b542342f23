package access

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"time"

	"strobe/metric"
	"strobe/query"
	"strobe/score"
	"strobe/store"
)

// Restrict returns what id may see of a service. A job that is hidden cannot be
// told from one that does not exist.
func Restrict(all query.Local, id Identity) query.Service {
	if id.Role < Admin {
		all.View = coarseView{all.View}
	}
	if id.Role >= Staff {
		return all
	}
	return own{all: all, id: id}
}

// own embeds nothing, so that a new method of Service has to be decided on here.
type own struct {
	all query.Service
	id  Identity
}

// refusal is an error of one of the kinds that Service names.
type refusal struct {
	kind error
	text string
}

func (r refusal) Error() string        { return r.text }
func (r refusal) Is(target error) bool { return target == r.kind }

func (o own) Sets(ctx context.Context) ([]*metric.Schema, error) { return o.all.Sets(ctx) }

func (o own) Job(ctx context.Context, reference string) (metric.Job, error) {
	id, start, hasStart := strings.Cut(reference, "@")
	var at metric.Time
	err := metric.CheckJobID(id)
	if err == nil && hasStart {
		err = at.UnmarshalText([]byte(start))
	}
	if err != nil {
		return metric.Job{}, refusal{fs.ErrInvalid, err.Error()}
	}
	job, err := o.all.Job(ctx, reference)
	if err == nil && o.id.Sees(&job) {
		return job, nil
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrInvalid) {
		return metric.Job{}, err
	}
	// The ID may since have been given to someone else's job.
	var latest metric.Job
	_, err = o.Jobs(ctx, query.JobQuery{JobQuery: store.JobQuery{Job: id}, Limit: 1, Visible: func(run *metric.Job) bool {
		if (!hasStart || run.Start.Truncate(time.Second) <= at && at <= run.End) && run.Start >= latest.Start {
			latest = *run
		}
		return false
	}})
	if err != nil {
		return metric.Job{}, err
	}
	// Scans and scores name the run by its reference, which must not lead to another's.
	if latest.ID != "" {
		job, err = o.all.Job(ctx, latest.Reference())
		if err == nil && o.id.Sees(&job) {
			return job, nil
		}
	}
	return metric.Job{}, o.noJob(reference)
}

func (o own) noJob(reference string) error {
	return refusal{fs.ErrNotExist, fmt.Sprintf("there is no job %s that %s may see; `strobe jobs` lists them", reference, o.id.Name())}
}

// pin returns a reference that leads the unrestricted service to the caller's run.
func (o own) pin(ctx context.Context, reference string) (string, error) {
	job, err := o.Job(ctx, reference)
	if err != nil {
		return "", err
	}
	// Two clusters may have started a job of one ID at one moment.
	job, err = o.all.Job(ctx, job.Reference())
	if err != nil || !o.id.Sees(&job) {
		return "", o.noJob(reference)
	}
	return job.Reference(), nil
}

func (o own) visible(also func(*metric.Job) bool) func(*metric.Job) bool {
	return func(job *metric.Job) bool { return o.id.Sees(job) && (also == nil || also(job)) }
}

// owners lets the index find a user's jobs without reading everyone's.
func (o own) owners(asked []string) []string {
	if o.id.Role != User || len(asked) > 0 {
		return asked
	}
	return slices.DeleteFunc([]string{o.id.User, o.id.UID}, func(name string) bool { return name == "" })
}

func (o own) Jobs(ctx context.Context, q query.JobQuery) (query.JobPage, error) {
	q.Visible, q.Users = o.visible(q.Visible), o.owners(q.Users)
	return o.all.Jobs(ctx, q)
}

func (o own) Summary(ctx context.Context, q query.SummaryQuery) ([]query.SummaryRow, error) {
	q.Visible, q.Users = o.visible(q.Visible), o.owners(q.Users)
	return o.all.Summary(ctx, q)
}

func (o own) Score(ctx context.Context, reference string, part score.Part) (*score.Report, error) {
	reference, err := o.pin(ctx, reference)
	if err != nil {
		return nil, err
	}
	report, err := o.all.Score(ctx, reference, part)
	if err != nil {
		return nil, err
	}
	shown := *report
	shown.Findings = slices.Clone(report.Findings)
	for i := range shown.Findings {
		shown.Findings[i].OtherJobs = nil
	}
	return &shown, nil
}

func (o own) Scan(ctx context.Context, q query.RowQuery) iter.Seq2[*metric.Series, error] {
	var err error = refusal{fs.ErrPermission, "only staff may read the rows of all nodes; name one of your jobs"}
	if q.Job != "" {
		q.Job, err = o.pin(ctx, q.Job)
	}
	if err != nil {
		return func(yield func(*metric.Series, error) bool) { yield(nil, err) }
	}
	q.Confined = true
	return o.all.Scan(ctx, q)
}
