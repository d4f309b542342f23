package measure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"strobe/internal/parallel"
	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/store"
)

type trackKey struct{ node, instance string }

// pass is one probe's share of a scan.
type pass struct {
	*Job
	probe *Probe
	hints *quantity.Hints
	// shards each have some of the nodes.
	shards []*shard
}

type shard struct {
	quantity.Evaluator
	tracks map[trackKey]*Track
	// traces is keyed by instance.
	traces map[string]*Timeline
	// imported has the nodes whose rows were imported, and are the job's own or tagged with it.
	imported map[string]bool
}

// readSet returns the tracks of each probe, from the rows of their one set.
func (j *Job) readSet(ctx context.Context, nodes []string, probes ...Probe) ([][]*Track, error) {
	each, passes := make([][]*Track, len(probes)), make([]*pass, len(probes))
	for i := range probes {
		passes[i] = &pass{Job: j, probe: &probes[i]}
	}
	schema := j.Source.Schema(probes[0].Set)
	due := calc.Filter(passes, func(p *pass) bool { return len(nodes) > 0 && p.probe.Fits(schema) })
	err := j.scanInShards(ctx, nodes, due)
	if err == nil {
		// Imported rows, and instances that appear late, take a second scan.
		for _, p := range due {
			p.learn()
		}
		err = j.scanInShards(ctx, nodes, calc.Filter(due, func(p *pass) bool { return p.hints != nil }))
	}
	if err != nil {
		return each, fmt.Errorf("reading set %s: %w", probes[0].Set, err)
	}
	for i, p := range passes {
		for _, s := range p.shards {
			each[i] = slices.AppendSeq(each[i], maps.Values(s.tracks))
		}
		for _, t := range each[i] {
			t.Finish()
		}
	}
	return each, nil
}

func (p *pass) learn() {
	var evaluators []*quantity.Evaluator
	for _, s := range p.shards {
		evaluators = append(evaluators, &s.Evaluator)
	}
	p.hints = quantity.Learn(evaluators...)
}

// scanInShards divides a wide job's nodes, in runs that lie together in the
// store, among a few CPUs: a root has other work too.
func (j *Job) scanInShards(ctx context.Context, nodes []string, passes []*pass) error {
	if len(passes) == 0 {
		return nil
	}
	const fewestNodes, mostShards = 16, 8
	count := max(1, min(len(nodes)/fewestNodes, runtime.GOMAXPROCS(0), mostShards))
	for _, p := range passes {
		p.shards = nil
		for range count {
			p.shards = append(p.shards, p.newShard())
		}
	}
	if count == 1 {
		return j.scan(ctx, nodes, passes, 0)
	}
	tasks := make([]parallel.Task, count)
	for i := range tasks {
		tasks[i] = func(ctx context.Context) error {
			return j.scan(ctx, nodes[i*len(nodes)/count:(i+1)*len(nodes)/count], passes, i)
		}
	}
	return parallel.Run(ctx, count, tasks...)
}

func (p *pass) newShard() *shard {
	s := &shard{Evaluator: quantity.Evaluator{Source: p.probe.Source, Hints: p.hints}, tracks: map[trackKey]*Track{}}
	if p.probe.Traced {
		s.traces = map[string]*Timeline{}
	}
	if p.probe.Apart {
		s.Group = quantity.ByInstance
	}
	s.Emit = func(stretch *quantity.Stretch) {
		key := trackKey{stretch.Node, stretch.Group}
		t := s.tracks[key]
		if t == nil {
			t = p.newTrack(key, p.probe)
			s.tracks[key] = t
			if p.probe.Traced {
				if s.traces[key.instance] == nil {
					s.traces[key.instance] = p.NewTimeline(TraceSlices)
				}
				t.traceInto(s.traces[key.instance])
			}
		}
		t.Instances, t.imported = stretch.Instances, s.imported[t.Node]
		t.AddAll(stretch.Points)
	}
	return s
}

func (s *shard) noteImported(node string) {
	if s.imported == nil {
		s.imported = map[string]bool{}
	}
	s.imported[node] = true
}

// scan gives the rows of some nodes to a shard of each pass.
func (j *Job) scan(ctx context.Context, nodes []string, passes []*pass, shard int) error {
	// A whole node's rows are the job's for as long as it held the node, which the
	// tallies see to, unless its clock has shown the same times to another job.
	var byTime, byTag []string
	for _, node := range nodes {
		if passes[0].probe.IsOwn() || slices.ContainsFunc(j.Spans[node], func(span metric.Span) bool { return span.ClockStepped }) {
			byTag = append(byTag, node)
		} else {
			byTime = append(byTime, node)
		}
	}
	if err := j.scanData(ctx, j.Source, byTime, passes, shard); err != nil {
		return err
	}
	if err := j.scanData(ctx, j.OwnRows(), byTag, passes, shard); err != nil {
		return err
	}
	for _, p := range passes {
		p.shards[shard].Close()
	}
	return nil
}

func (j *Job) scanData(ctx context.Context, data quantity.Data, nodes []string, passes []*pass, shard int) error {
	if len(nodes) == 0 {
		return nil
	}
	rows := store.Query{Nodes: nodes, From: j.Part.Start, To: j.Part.End, Margin: quantity.Margin, NoLows: true}
	for _, p := range passes {
		p.shards[shard].Ask(&rows, true)
	}
	for series, err := range data.Scan(ctx, rows) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		// Imported rows state no interval.
		imported := series.Interval == 0 && (passes[0].probe.IsOwn() || slices.ContainsFunc(series.Jobs, j.Run.HasName))
		for _, p := range passes {
			if imported {
				p.shards[shard].noteImported(series.Node)
			}
			p.shards[shard].Add(series)
		}
	}
	for _, p := range passes {
		p.shards[shard].Flush()
	}
	return nil
}
