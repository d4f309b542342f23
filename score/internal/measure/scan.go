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
	"strobe/store"
)

// readSet returns the tracks of each probe, from the rows of their one set.
func readSet(ctx context.Context, src Source, job *metric.Job, nodes []string, probes ...Probe) ([][]*Track, error) {
	each, schema := make([][]*Track, len(probes)), src.Schema(probes[0].Set)
	if len(nodes) == 0 || !slices.ContainsFunc(probes, func(p Probe) bool { return p.fits(schema) }) {
		return each, nil
	}
	passes, spans := make([]*pass, len(probes)), SpansByNode(job)
	var due []*pass
	for i := range probes {
		passes[i] = newPass(job, spans, &probes[i], layout{})
		if probes[i].fits(schema) {
			due = append(due, passes[i])
		}
	}
	err := scanInShards(ctx, src, job, nodes, due)
	due = nil
	for i, p := range passes {
		if p.provisional {
			passes[i] = newPass(job, spans, p.probe, p.layout())
			due = append(due, passes[i])
		}
	}
	if err == nil {
		err = scanInShards(ctx, src, job, nodes, due)
	}
	if err != nil {
		return nil, fmt.Errorf("reading set %s: %w", probes[0].Set, err)
	}
	for i, p := range passes {
		each[i] = p.tracks()
	}
	return each, nil
}

// scanInShards divides a wide job's nodes, in runs that lie together in the
// store, among a few CPUs: a root has other work too.
func scanInShards(ctx context.Context, src Source, job *metric.Job, nodes []string, passes []*pass) error {
	const fewestNodes, mostShards = 16, 8
	count := min(len(nodes)/fewestNodes, runtime.GOMAXPROCS(0), mostShards)
	switch {
	case len(passes) == 0:
		return nil
	case count < 2:
		return scan(ctx, src, job, nodes, passes)
	}
	tasks := make([]parallel.Task, count)
	shards := make([][]*pass, count)
	for i := range shards {
		for _, p := range passes {
			shards[i] = append(shards[i], newPass(job, p.spans, p.probe, p.known))
		}
		tasks[i] = func(ctx context.Context) error {
			return scan(ctx, src, job, nodes[i*len(nodes)/count:(i+1)*len(nodes)/count], shards[i])
		}
	}
	err := parallel.Run(ctx, count, tasks...)
	for _, shard := range shards {
		for i, p := range passes {
			maps.Copy(p.sums, shard[i].sums)
			maps.Copy(p.spacings, shard[i].spacings)
			p.provisional = p.provisional || shard[i].provisional
		}
	}
	return err
}

// scan gives each pass its own columns of one query.
func scan(ctx context.Context, src Source, job *metric.Job, nodes []string, passes []*pass) error {
	first := passes[0].probe
	query := store.Query{Set: first.Set, Nodes: nodes, Instances: first.Instances, From: job.Start, To: job.End, Margin: margin}
	views := make([]view, len(passes))
	for i, p := range passes {
		query.Extremes = query.Extremes || len(p.probe.Terms) == 1
		for _, name := range p.probe.columns() {
			if !slices.Contains(query.Metrics, name) {
				query.Metrics = append(query.Metrics, name)
			}
			views[i].columns = append(views[i].columns, slices.Index(query.Metrics, name))
		}
	}
	for chunk, err := range src.Scan(ctx, query) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		for i, p := range passes {
			if chunk.Len() > 0 && (p.probe.Match == nil || p.probe.Match(chunk.Node, chunk.Instance)) {
				p.add(views[i].of(chunk))
			}
		}
	}
	for _, p := range passes {
		p.flush()
	}
	return nil
}

// view shows some columns of a chunk, without copying them.
type view struct {
	columns []int
	series  metric.Series
	schema  metric.Schema
}

func (v *view) of(chunk *metric.Series) *metric.Series {
	metrics, columns, highs := v.schema.Metrics[:0], v.series.Columns[:0], v.series.Highs[:0]
	for _, c := range v.columns {
		metrics, columns = append(metrics, chunk.Schema.Metrics[c]), append(columns, chunk.Columns[c])
		if c < len(chunk.Highs) {
			highs = append(highs, chunk.Highs[c])
		}
	}
	v.schema.Metrics, v.series = metrics, *chunk
	v.series.Schema, v.series.Columns, v.series.Lows, v.series.Highs = &v.schema, columns, nil, highs
	return &v.series
}
