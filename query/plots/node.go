package plots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"strobe/internal/units"
	"strobe/metric"
	"strobe/quantity"
	"strobe/query"
	"strobe/store"
)

// How many of a node's jobs are listed with their scores, and how many are shaded in its plots.
const maxNodeJobs, maxNodeRuns = 50, 2000

// NodePage is all that the page of a node shows.
type NodePage struct {
	Name   string       `json:"name"`
	Period query.Period `json:"period"`
	// Facts are the latest values in the sets host and location, by column.
	Facts  map[string]string `json:"facts"`
	Panels []*query.Panel    `json:"panels"`
	Events []query.Event     `json:"events"`
	// Jobs has the latest of the JobsTotal that ran there in the period.
	Jobs      []query.ListedJob `json:"jobs"`
	JobsTotal int               `json:"jobs_total"`
	// Runs has all of them, or else the longest, in the order of their starts.
	Runs  []Run    `json:"runs"`
	Notes []string `json:"notes"`
}

// NewNodePage gathers one. With a reference, it shows the node during that job,
// which is all that a user may see of it.
func NewNodePage(ctx context.Context, s query.Service, node, reference string, q query.PageQuery) (*NodePage, error) {
	d, err := open(ctx, s)
	if err != nil {
		return nil, err
	}
	names, err := s.NodeNames(ctx, query.NodeNamesQuery{})
	if err != nil {
		return nil, err
	}
	node = names.Node(node)
	r := reading{Period: q.Period, columns: q.Width, nodes: []string{node}, extremes: true, capacity: true}
	if reference != "" {
		job, err := s.Job(ctx, reference)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(job.Nodes(), node) {
			return nil, query.Refuse(fs.ErrNotExist, "job %s did not run on %.140q", job.ID, node)
		}
		r.job = &job
		r.gpus, err = quantity.JobGPUs(ctx, d.rowsOf(&job), &job)
		if err != nil {
			return nil, err
		}
		if r.To == 0 {
			r.Period = query.Period{From: job.Start, To: job.End + 1}
		}
	}
	page := &NodePage{Name: node, Period: r.Period}
	page.Facts, err = d.facts(ctx, r)
	if err != nil {
		return nil, err
	}
	requests, notes := d.extras(q.Metrics)
	shared := quantity.Shared()
	for _, named := range d.named() {
		// A file system has a panel for each direction.
		if !slices.ContainsFunc(shared[:], func(kind quantity.FileSystem) bool { return kind.Bytes().Name == named.Name }) {
			wanted := request{quantity: named.OfNodes()}
			if named.Unit == units.Percent {
				wanted.limit = new(100.0)
			}
			requests = append(requests, wanted)
		}
	}
	drawn, err := d.panels(ctx, requests, r)
	if err != nil {
		return nil, err
	}
	events, eventNotes, err := d.events(ctx, r)
	if err != nil {
		return nil, err
	}
	page.Panels, page.Events = drawn.panels, events
	page.Notes = append([]string{}, slices.Concat(notes, drawn.notes, eventNotes)...)
	return page, page.addJobs(ctx, s)
}

func (p *NodePage) addJobs(ctx context.Context, s query.Service) error {
	onNode := store.JobQuery{Nodes: []string{p.Name}, From: p.Period.From, To: p.Period.To}
	latest, err := s.Jobs(ctx, query.JobQuery{JobQuery: onNode, Descending: true, Limit: maxNodeJobs})
	if err != nil {
		return err
	}
	all := latest
	if latest.Total > len(latest.Jobs) {
		all, err = s.Jobs(ctx, query.JobQuery{JobQuery: onNode, Sort: "duration", Descending: true, Limit: maxNodeRuns, NoScores: true})
		if err != nil {
			return err
		}
	}
	p.Jobs, p.JobsTotal, p.Runs = append([]query.ListedJob{}, latest.Jobs...), all.Total, []Run{}
	for i := range all.Jobs {
		p.Runs = append(p.Runs, runOf(&all.Jobs[i]))
	}
	slices.SortStableFunc(p.Runs, func(a, b Run) int { return cmp.Compare(a.Start, b.Start) })
	if all.Total > len(all.Jobs) {
		p.Notes = append(p.Notes, fmt.Sprintf("Only the %d longest of %d jobs are shaded. Zoom in for the others.", len(all.Jobs), all.Total))
	}
	p.Notes = append(p.Notes, latest.Damage.Warnings()...)
	return nil
}

// facts fails for a caller who may not see the node by itself, but not for one
// who has come by way of a job.
func (d dataset) facts(ctx context.Context, r reading) (map[string]string, error) {
	facts := map[string]string{}
	for _, set := range []string{metric.HostSet, metric.LocationSet} {
		err := d.addFacts(ctx, facts, store.Query{Set: set, Nodes: r.nodes}, r.To)
		isForbidden := errors.Is(err, fs.ErrPermission)
		if err != nil && (!isForbidden || r.job == nil) {
			return nil, err
		}
	}
	return facts, nil
}

// addFacts looks further and further back from a time until each column has a value, since these sets have a row only when something changes.
func (d dataset) addFacts(ctx context.Context, facts map[string]string, rows store.Query, at metric.Time) error {
	const day = 24 * time.Hour
	for _, back := range []time.Duration{day, 30 * day} {
		recent := rows
		recent.From, recent.To = max(0, at.Add(-back)).Truncate(day), at
		isComplete, err := d.scanFacts(ctx, facts, recent, at)
		if isComplete || err != nil {
			return err
		}
	}
	_, err := d.scanFacts(ctx, facts, rows, at)
	return err
}

// scanFacts prefers what was true at the given time to what came later. It reports whether it found that for each column.
func (d dataset) scanFacts(ctx context.Context, facts map[string]string, rows store.Query, at metric.Time) (isComplete bool, _ error) {
	settled := map[string]bool{}
	for s, err := range d.Scan(ctx, query.RowQuery{Query: rows}) {
		if err != nil {
			return false, err
		}
		for i, tick := range s.Times {
			for column, m := range s.Schema.Metrics {
				switch value := s.Value(i, column); {
				case value.IsNull():
				case tick <= at:
					facts[m.Name], settled[m.Name] = value.String(), true
				case facts[m.Name] == "":
					facts[m.Name] = value.String()
				}
			}
		}
	}
	schema := d.rows.Schema(rows.Set)
	return schema == nil || len(settled) >= len(schema.Metrics), nil
}
