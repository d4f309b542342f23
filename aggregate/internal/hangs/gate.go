// Package hangs follows running jobs, and says when one has hung and when it goes on.
//
// What a hang is, score.FindHang alone decides. It reads minutes of a job's stored rows, which a root
// cannot afford for all jobs every few seconds. So a Gate keeps a coarse history of a few of each job's
// nodes, and opens when a sign of progress has fallen. It must open for every hang, and may for more.
package hangs

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"strobe/internal/hostlist"
	"strobe/metric"
	"strobe/quantity"
	"strobe/quantity/jobrows"
	"strobe/store"
)

const (
	// Step is the length of a Gate's bins, and the time between two looks at a job.
	Step = 5 * time.Second
	// History is how far back a Gate looks.
	History = 30 * time.Minute
	// mostNodes is how many of a job's nodes are followed. All stop when a job hangs, so a few can tell.
	mostNodes = 7
)

// Gate is the recent history of one run. It is safe for concurrent use.
type Gate struct {
	job   metric.Job
	nodes []string
	signs []sign

	mu sync.Mutex
	// channels has one for each sign and set that has had rows.
	channels []*channel
	feeds    map[feedKey][]*feed
	// Bins before first have been forgotten.
	first int
}

// NewGate returns an empty one. It reads which GPUs are the job's.
func NewGate(ctx context.Context, data quantity.Data, job *metric.Job, from metric.Time) (*Gate, error) {
	g := &Gate{job: *job, nodes: sampleOf(job), feeds: map[feedKey][]*feed{}, first: binOf(max(from, job.Start))}
	g.job.Steps, g.job.Spans = nil, nil
	for i := range job.Spans {
		if slices.Contains(g.nodes, job.Spans[i].Node) {
			g.job.Spans = append(g.job.Spans, job.Spans[i])
		}
	}
	recent := g.job
	recent.Start = max(job.Start, job.End.Add(-time.Minute))
	gpus, err := quantity.JobGPUs(ctx, data, &recent)
	if err != nil {
		return nil, err
	}
	g.signs = signsOf(&g.job, gpus)
	return g, nil
}

// sampleOf spreads the nodes evenly. It has the first, on which rank 0 often counts the steps alone.
func sampleOf(job *metric.Job) []string {
	var all []string
	for _, span := range job.Spans {
		// A job may give nodes up.
		if !span.Unused && (span.Open || job.End.Sub(span.To) < time.Minute) {
			all = append(all, span.Node)
		}
	}
	slices.SortFunc(all, hostlist.Compare)
	all = slices.Compact(all)
	sample := make([]string, min(mostNodes, len(all)))
	for i := range sample {
		sample[i] = all[i*len(all)/len(sample)]
	}
	return sample
}

// Nodes returns those whose rows g wants.
func (g *Gate) Nodes() []string { return g.nodes }

// Suits reports whether g still follows the right nodes and GPUs of a run, which may grow or shrink.
func (g *Gate) Suits(job *metric.Job) bool {
	changed := func(was metric.Span) bool {
		return !slices.ContainsFunc(job.Spans, func(s metric.Span) bool {
			return s.Node == was.Node && s.Shared == was.Shared && s.GPUs == was.GPUs && s.GPUList == was.GPUList
		})
	}
	return slices.Equal(g.nodes, sampleOf(job)) && !slices.ContainsFunc(g.job.Spans, changed)
}

// Replay adds the stored rows up to a time. It does no harm if Observe gets some of them too.
func (g *Gate) Replay(ctx context.Context, data quantity.Data, to metric.Time) error {
	if len(g.nodes) == 0 {
		return nil
	}
	g.mu.Lock()
	from := timeOf(g.first)
	g.mu.Unlock()
	job := g.job
	job.End = max(job.End, to)
	bySet := map[string][]*quantity.Evaluator{}
	for i := range g.signs {
		s := &g.signs[i]
		for _, source := range s.In(data).Sources {
			e := g.newEvaluator(s, source)
			add := e.Emit
			e.Emit = func(stretch *quantity.Stretch) {
				g.mu.Lock()
				defer g.mu.Unlock()
				add(stretch)
			}
			bySet[source.Set] = append(bySet[source.Set], e)
		}
	}
	for set, evaluators := range bySet {
		if err := replay(ctx, jobrows.Data{Data: data, Job: &job}, store.Query{From: from, To: to}, evaluators); err != nil {
			return fmt.Errorf("reading set %s: %w", set, err)
		}
	}
	return nil
}

func replay(ctx context.Context, data quantity.Data, q store.Query, evaluators []*quantity.Evaluator) error {
	for _, e := range evaluators {
		e.Ask(&q, false)
	}
	for series, err := range data.Scan(ctx, q) {
		if err != nil {
			return err
		}
		for _, e := range evaluators {
			e.Add(series)
		}
	}
	for _, e := range evaluators {
		e.Flush()
	}
	return nil
}

// newEvaluator returns one that must emit while g is locked.
func (g *Gate) newEvaluator(s *sign, source quantity.Source) *quantity.Evaluator {
	source.Capacity = ""
	return &quantity.Evaluator{Source: source, Emit: func(stretch *quantity.Stretch) {
		node := slices.Index(g.nodes, stretch.Node)
		for i := range stretch.Points {
			if p := &stretch.Points[i]; p.Known && node >= 0 {
				g.channelOf(s, source.Set).add(node, g.first, p, source.Rate)
			}
		}
	}}
}

func (g *Gate) channelOf(s *sign, set string) *channel {
	for _, c := range g.channels {
		if c.sign == s && c.set == set {
			return c
		}
	}
	g.channels = append(g.channels, &channel{sign: s, set: set, nodes: make([][]bin, len(g.nodes))})
	return g.channels[len(g.channels)-1]
}

// Forget drops what is too old to matter at a time.
func (g *Gate) Forget(now metric.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if old := binOf(now.Add(-History)) - g.first; old > 0 {
		for _, c := range g.channels {
			for i, bins := range c.nodes {
				c.nodes[i] = bins[min(old, len(bins)):]
			}
		}
		g.first += old
	}
}
