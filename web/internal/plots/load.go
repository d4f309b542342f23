package plots

import (
	"cmp"
	"context"
	"slices"

	"strobe/internal/service"
	"strobe/metric"
	"strobe/store"
)

const maxLoads = 20

// Load says which jobs account for a quantity, such as a file system's traffic.
type Load struct {
	Quantity Quantity `json:"quantity"`
	Period
	// Total is the mean over the period of the sum over all nodes. NoJob is the part
	// of it on nodes that ran none.
	Total Number `json:"total"`
	NoJob Number `json:"no_job"`
	// Jobs has the heaviest, in order.
	Jobs []JobLoad `json:"jobs"`
}

// JobLoad is one job's part of a Load.
type JobLoad struct {
	Run
	Value Number `json:"value"`
	// Shared means that a node's value was split evenly among the jobs on it.
	Shared bool `json:"shared"`
}

// NewLoad divides a quantity among the jobs that ran in a period.
func NewLoad(ctx context.Context, s service.Service, name, instance string, p Period) (*Load, error) {
	d, err := open(ctx, s)
	if err != nil {
		return nil, err
	}
	quantity, err := d.quantity(name)
	if err != nil {
		return nil, err
	}
	const columns = 12
	f, err := d.read(ctx, quantity.narrowed(instance), reading{Period: p, columns: columns})
	if err != nil {
		return nil, err
	}
	page, err := d.Jobs(ctx, service.JobQuery{JobQuery: store.JobQuery{From: f.From, To: p.To}, NoScores: true})
	if err != nil {
		return nil, err
	}
	jobs, onNode := make([]JobLoad, len(page.Jobs)), map[string][]*JobLoad{}
	for i := range page.Jobs {
		jobs[i].Run = runOf(&page.Jobs[i])
		for _, node := range page.Jobs[i].Nodes {
			onNode[node] = append(onNode[node], &jobs[i])
		}
	}
	load := &Load{Quantity: quantity, Period: p, Jobs: []JobLoad{}}
	if len(f.tracks) == 0 {
		load.Total, load.NoJob = unknown(), unknown()
	}
	for _, node := range f.members() {
		load.share(f.Grid, f.tracks[node], onNode[node])
	}
	jobs = slices.DeleteFunc(jobs, func(job JobLoad) bool { return job.Value <= 0 })
	slices.SortStableFunc(jobs, func(a, b JobLoad) int { return cmp.Compare(b.Value, a.Value) })
	load.Jobs = append(load.Jobs, jobs[:min(len(jobs), maxLoads)]...)
	return load, nil
}

// share gives each column of a node's track to the jobs that ran during it.
func (l *Load) share(g Grid, t *track, jobs []*JobLoad) {
	var measured Number
	for _, weight := range t.weight {
		measured += weight
	}
	for column, value := range t.mean {
		if !value.Known() {
			continue
		}
		value *= t.weight[column] / measured
		from, to := g.Start(column), g.Start(column+1)
		overlap := func(job *JobLoad) Number {
			return Number(max(0, min(to, *cmp.Or(job.End, new(metric.MaxTime)))-max(from, job.Start)))
		}
		var held Number
		for _, job := range jobs {
			held += overlap(job)
		}
		if l.Total += value; held == 0 {
			l.NoJob += value
			continue
		}
		for _, job := range jobs {
			if part := overlap(job); part > 0 {
				job.Value += value * part / held
				job.Shared = job.Shared || held > Number(to-from)*1.01
			}
		}
	}
}
