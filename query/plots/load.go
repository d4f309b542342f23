package plots

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"strobe/internal/parallel"
	"strobe/metric"
	"strobe/quantity"
	"strobe/query"
	"strobe/store"
)

const maxLoads = 20

// Load says which jobs account for a quantity, such as a file system's traffic.
type Load struct {
	Quantity quantity.Quantity `json:"quantity"`
	query.Period
	// Total is the mean over the period of the sum over all nodes. NoJob is the part
	// of it on nodes that ran none, or that a file server counts for no known job.
	Total query.Number `json:"total"`
	NoJob query.Number `json:"no_job"`
	// Jobs has the heaviest, in order.
	Jobs   []JobLoad    `json:"jobs"`
	Damage query.Damage `json:"damage,omitempty"`
}

// JobLoad is one job's part of a Load.
type JobLoad struct {
	Run
	Value query.Number `json:"value"`
	// Shared means that a node's value was split evenly among the jobs on it.
	Shared bool `json:"shared"`
}

// NewLoad divides a quantity among the jobs that ran in a period.
func NewLoad(ctx context.Context, s query.Service, name, instance string, p query.Period) (*Load, error) {
	d, err := open(ctx, s)
	if err != nil {
		return nil, err
	}
	wanted, err := d.quantity(name)
	if err != nil {
		return nil, err
	}
	const columns = 12
	r := reading{Period: p, columns: columns, byJob: wanted.Sources[0].Scope == quantity.OfServer}
	var f *field
	var page query.JobList
	err = parallel.Run(ctx, atOnce, func(ctx context.Context) (err error) {
		f, err = d.read(ctx, wanted.Narrow(instance), r)
		return err
	}, func(ctx context.Context) (err error) {
		page, err = d.Jobs(ctx, query.JobQuery{JobQuery: store.JobQuery{From: p.From, To: p.To}, NoScores: true})
		return err
	})
	if err != nil {
		return nil, err
	}
	jobs, onNode, byName := make([]JobLoad, len(page.Jobs)), map[string][]*JobLoad{}, map[string][]*JobLoad{}
	for i := range page.Jobs {
		job := &page.Jobs[i]
		jobs[i].Run = runOf(job)
		for _, node := range job.Nodes {
			onNode[node] = append(onNode[node], &jobs[i])
		}
		for _, name := range append([]string{job.ID}, job.Aliases...) {
			byName[name] = append(byName[name], &jobs[i])
		}
	}
	load := &Load{Quantity: wanted, Period: p, Jobs: []JobLoad{}, Damage: page.Damage}
	if len(f.tracks) == 0 {
		load.Total, load.NoJob = unknown(), unknown()
	}
	// A server counts a job only while it is active, so the rest of the time is none of its load.
	whole := f.timeSpanned()
	for _, member := range f.members() {
		if t := f.tracks[member]; r.byJob {
			_, job, _ := strings.Cut(member, "/")
			load.share(f.Grid, t, whole, byName[job])
		} else {
			load.share(f.Grid, t, t.measured(), onNode[member])
		}
	}
	jobs = slices.DeleteFunc(jobs, func(job JobLoad) bool { return job.Value <= 0 })
	slices.SortStableFunc(jobs, func(a, b JobLoad) int { return cmp.Compare(b.Value, a.Value) })
	load.Jobs = append(load.Jobs, jobs[:min(len(jobs), maxLoads)]...)
	return load, nil
}

// timeSpanned returns the time from the first value of any track to the last.
func (f *field) timeSpanned() query.Number {
	// The first and the last column that have values count in part, and those between them in full.
	var spanned, before query.Number
	for column := range f.Columns {
		var weight query.Number
		for _, t := range f.tracks {
			weight = max(weight, t.weight[column])
		}
		if weight > 0 {
			spanned = before + weight
		}
		if before > 0 {
			weight = query.Number(f.step)
		}
		before += weight
	}
	return spanned
}

func (t *track) measured() (sum query.Number) {
	for _, weight := range t.weight {
		sum += weight
	}
	return sum
}

// share gives each column of a track to those of the jobs that ran during it.
func (l *Load) share(g query.Grid, t *track, measured query.Number, jobs []*JobLoad) {
	for column, value := range t.mean {
		if !value.Known() {
			continue
		}
		value *= t.weight[column] / measured
		from, to := g.Start(column), g.Start(column+1)
		overlap := func(job *JobLoad) query.Number {
			return query.Number(max(0, min(to, *cmp.Or(job.End, new(metric.MaxTime)))-max(from, job.Start)))
		}
		var held query.Number
		for _, job := range jobs {
			held += overlap(job)
		}
		l.Total += value
		if held == 0 {
			l.NoJob += value
			continue
		}
		for _, job := range jobs {
			if part := overlap(job); part > 0 {
				job.Value += value * part / held
				job.Shared = job.Shared || held > query.Number(to-from)*1.01
			}
		}
	}
}
