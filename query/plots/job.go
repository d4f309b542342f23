package plots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"strobe/internal/parallel"
	"strobe/metric"
	"strobe/metric/eventset"
	"strobe/quantity"
	"strobe/query"
	"strobe/score"
	"strobe/store"
)

const (
	// panelCells bounds a panel, so that a wide job's columns are wider.
	panelCells = 100_000
	maxEarlier = 8
)

// NewJobPage gathers one.
func NewJobPage(ctx context.Context, s query.Service, reference string, q query.PageQuery) (*query.JobPage, error) {
	array, err := query.FindArray(ctx, s, reference, nil)
	if err != nil {
		return nil, err
	}
	if array != nil {
		return arrayPage(ctx, s, array)
	}
	job, err := s.Job(ctx, reference)
	if err != nil {
		return nil, err
	}
	d, err := open(ctx, s)
	if err != nil {
		return nil, err
	}
	extras, notes := d.extras(q.Metrics)
	page := &query.JobPage{Reference: job.Reference(), Whole: query.Period{From: job.Start, To: max(job.End, job.Start.Add(time.Millisecond))}, Steps: append([]metric.Step{}, job.Steps...)}
	page.Period = page.Whole
	if q.From < page.Whole.To && (q.To == 0 || q.To > job.Start) {
		page.Period.From = max(q.From, job.Start)
		if q.To != 0 {
			page.Period.To = min(q.To, page.Whole.To)
		}
	} else {
		notes = append(notes, "The job did not run in the chosen period, so the plots show all of it.")
	}
	r := reading{Period: page.Period, nodes: job.Nodes(), job: &job, extremes: true}
	const fewestColumns = 24
	r.columns = min(q.Width, max(fewestColumns, panelCells/max(1, len(r.nodes))))

	r.gpus, err = quantity.JobGPUs(ctx, d.rowsOf(&job), &job)
	if err != nil {
		return nil, err
	}

	var resources panelSet
	var app application
	var eventNotes []string
	err = parallel.Run(ctx, atOnce, func(ctx context.Context) (err error) {
		page.Report, err = s.Score(ctx, page.Reference, score.Part{})
		if err != nil {
			return err
		}
		resources, err = d.panels(ctx, append(extras, d.resources(page.Report)...), r)
		return err
	}, func(ctx context.Context) (err error) {
		app, err = d.application(ctx, r)
		if err != nil {
			return err
		}
		page.Events, eventNotes, err = d.events(ctx, reading{Period: r.Period, job: &job})
		if err != nil {
			return err
		}
		earlier, err := d.earlier(ctx, &job)
		page.Earlier, page.MoreEarlier, page.Damage = append([]query.ListedJob{}, earlier.Jobs...), earlier.Total > len(earlier.Jobs), earlier.Damage
		return err
	})
	if err != nil {
		return nil, err
	}
	page.Panels, page.AllZero, page.Phases = resources.panels, resources.allZero, app.phases
	page.Panels = append(page.Panels, app.panels...)
	page.Notes = append([]string{}, slices.Concat(notes, resources.notes, app.notes, eventNotes)...)
	if slices.ContainsFunc(page.Report.Resources, isWithheld) {
		page.Notes = append(page.Notes, "No node reported when the job was suspended, so the plots include that time.")
	}
	page.Notes = append(page.Notes, page.Damage.Warnings()...)
	// The scans have told of any damage.
	names, _ := s.NodeNames(ctx, query.NodeNamesQuery{Unclear: true, JobQuery: store.JobQuery{Job: job.ID, From: job.Start, To: job.End}})
	page.Notes = append(page.Notes, names.Unclear...)
	return page, nil
}

// isWithheld reports whether a resource has rows, of which it is unknown which are from the time that the job ran.
func isWithheld(r score.Resource) bool { return r.ActivityPct == nil && r.ResolutionSeconds != nil }

// gpuTitles names the measures of resource gpu.
var gpuTitles = map[string]string{
	score.MeasureSMActivity: "GPU SM activity", score.MeasureUtilization: "GPU utilisation", score.MeasureMixed: "GPU SM activity, or else utilisation",
}

// resources asks for a panel for each resource that was scored, and for some
// that have no score.
func (d dataset) resources(report *score.Report) []request {
	var requests []request
	named := d.named()
	for _, resource := range report.Resources {
		i := slices.IndexFunc(named, func(q quantity.Quantity) bool { return q.Name == resource.Name })
		// The instance of a GPU resource is the second make on a node that has two.
		isMake := slices.ContainsFunc(quantity.Makes(), func(m quantity.Make) bool { return m.Name == resource.Instance })
		if i >= 0 && (resource.ActivityPct != nil || isWithheld(resource)) && !isMake {
			if resource.Measure != "" {
				named[i].Title = gpuTitles[resource.Measure]
			}
			requests = append(requests, request{quantity: named[i], instance: resource.Instance, limit: resource.Limit, unlessIdle: resource.Instance != ""})
		}
	}
	unscored := []string{"gpu_power", "ethernet"}
	for _, kind := range quantity.Shared() {
		unscored = append(unscored, kind.Metadata().Name)
	}
	for _, q := range named {
		if slices.Contains(unscored, q.Name) {
			requests = append(requests, request{quantity: q, unlessIdle: true})
		}
	}
	return requests
}

func (d dataset) earlier(ctx context.Context, job *metric.Job) (query.JobList, error) {
	if job.Name == "" {
		return query.JobList{}, nil
	}
	q := query.JobQuery{JobQuery: store.JobQuery{Name: job.Name, To: job.Start - 1}, Descending: true, Limit: maxEarlier, NoTotal: true}
	if job.User != "" {
		q.Users = []string{job.User}
	}
	return d.Jobs(ctx, q)
}

const maxEvents = 200

// events returns the earliest in the period, and a note if there are more.
func (d dataset) events(ctx context.Context, r reading) (events []query.Event, notes []string, _ error) {
	events = []query.Event{}
	total := 0
	if d.rows.Schema(eventset.Schema.Set) == nil {
		return events, nil, nil
	}
	trim := func() {
		slices.SortStableFunc(events, func(a, b query.Event) int { return cmp.Compare(a.Time, b.Time) })
		events = events[:min(len(events), maxEvents)]
	}
	q := store.Query{Set: eventset.Schema.Set, Metrics: []string{eventset.Schema.Metrics[eventset.Message].Name}, Nodes: r.nodes, From: r.From, To: r.To}
	for s, err := range d.rowsOf(r.job).Scan(ctx, q) {
		if errors.Is(err, fs.ErrPermission) {
			break
		} else if err != nil {
			return nil, nil, err
		}
		total += s.Len()
		policy, instance, _ := strings.Cut(s.Instance, "/")
		for i, at := range s.Times {
			events = append(events, query.Event{Time: at, Node: s.Node, Policy: policy, Instance: instance, Message: s.Value(i, 0).String()})
			if len(events) > 4*maxEvents {
				trim()
			}
		}
	}
	trim()
	if total > maxEvents {
		notes = []string{fmt.Sprintf("Only the first %d of %d events are shown. Zoom in on a later period for the others.", maxEvents, total)}
	}
	return events, notes, nil
}
