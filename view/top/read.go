// Package top is a live view of nodes and jobs for a terminal.
package top

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"math"
	"slices"
	"time"

	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/query"
	"strobe/score"
	"strobe/store"
)

const (
	// window is how far back readings count, besides a margin for sets that are sampled rarely.
	window = 6 * time.Second
	// mostJobs bounds the requests of those who have to ask job by job.
	mostJobs = 25
)

// figure is a number that is shown for nodes and jobs.
type figure int

const (
	cpuPct figure = iota
	memoryPct
	gpuPct
	networkBytes
	fileBytes
	watts
	ownCPUs
	ownBytes
	figureCount
)

// figures are NaN where they are unknown.
type figures [figureCount]float64

func unknownFigures() (f figures) {
	for i := range f {
		f[i] = math.NaN()
	}
	return f
}

// probe is one way to get a figure. The first that gives a node a value wins.
type probe struct {
	figure    figure
	set       string
	metrics   []string
	instances []string
	// value takes the gauges' last values and the counters' rates, in the order of metrics.
	value func(v []float64) float64
}

func probes() []probe {
	first := func(v []float64) float64 { return v[0] }
	both := func(v []float64) float64 { return v[0] + v[1] }
	micro := func(v []float64) float64 { return v[0] / 1e6 }
	traffic := []string{"rx_bytes", "tx_bytes"}
	return []probe{
		{cpuPct, "cpu", []string{"user_ms", "nice_ms", "system_ms", "idle_ms", "iowait_ms"}, []string{"all"}, func(v []float64) float64 {
			return 100 * sum(v[:3]) / (sum(v[:3]) + sum(v[3:]))
		}},
		{memoryPct, "meminfo", []string{"mem_available_bytes", "mem_total_bytes"}, nil, func(v []float64) float64 { return 100 * (1 - v[0]/v[1]) }},
		{gpuPct, "nvidia_gpu", []string{"utilization_pct"}, nil, first},
		{gpuPct, "amd_gpu", []string{"utilization_pct"}, nil, first},
		{networkBytes, "infiniband", traffic, nil, both},
		{networkBytes, "slingshot", traffic, nil, both},
		{networkBytes, "netdev", traffic, nil, both},
		{fileBytes, "lustre_client", []string{"read_bytes", "write_bytes"}, nil, both},
		{watts, "cray_pm", []string{"energy_uj"}, []string{"node"}, micro},
		{watts, "rapl", []string{"energy_uj"}, []string{"all"}, micro},
		{ownCPUs, jobset.Jobs.Set, []string{jobset.Jobs.Metrics[jobset.CPU].Name}, nil, micro},
		{ownBytes, jobset.Jobs.Set, []string{jobset.Jobs.Metrics[jobset.Memory].Name}, nil, first},
	}
}

// snapshot is the cluster at one moment.
type snapshot struct {
	damage query.Damage
	at     metric.Time
	nodes  []nodeLine
	jobs   []jobLine
	// unread is how many jobs were beyond mostJobs.
	unread int
}

type nodeLine struct {
	name string
	jobs []string
	figures
}

type jobLine struct {
	score.JobSummary
	elapsed time.Duration
	figures
}

func read(ctx context.Context, source query.Service, now metric.Time) (*snapshot, error) {
	schemas, err := source.Sets(ctx)
	if err != nil {
		return nil, err
	}
	running, damage, err := query.Running(ctx, source)
	if err != nil {
		return nil, err
	}
	s := &snapshot{at: now, damage: damage}
	byNode, byJob := map[string]*figures{}, map[string]*figures{}
	scopes := []string{""}
	for _, p := range probes() {
		if !slices.ContainsFunc(schemas, func(schema *metric.Schema) bool { return schema.Set == p.set }) {
			continue
		}
		readings, err := p.read(ctx, source, scopes, now)
		if errors.Is(err, fs.ErrPermission) && slices.Contains(scopes, "") {
			// Only staff may read rows without naming a job.
			scopes, s.unread = nil, max(0, len(running)-mostJobs)
			for _, job := range running[:len(running)-s.unread] {
				scopes = append(scopes, job.ID+"@"+job.Start.String())
			}
			readings, err = p.read(ctx, source, scopes, now)
		}
		if err != nil {
			return nil, err
		}
		if p.set == jobset.Jobs.Set {
			p.fold(readings, byJob, func(k seriesKey) string { return k.instance })
		} else {
			p.fold(readings, byNode, func(k seriesKey) string { return k.node })
		}
	}
	s.assemble(running, byNode, byJob)
	return s, nil
}

type seriesKey struct{ node, instance string }

// reading follows one metric of one series.
type reading struct {
	tracker             metric.CounterTracker
	last, grown, across float64
}

func (p *probe) read(ctx context.Context, source query.Service, jobs []string, now metric.Time) (map[seriesKey][]reading, error) {
	all := map[seriesKey][]reading{}
	for _, job := range jobs {
		// Jobs may share a node, whose rows then come twice.
		found := map[seriesKey][]reading{}
		q := store.Query{Set: p.set, Metrics: p.metrics, Instances: p.instances, From: now.Add(-window), Margin: 2}
		for s, err := range source.Scan(ctx, query.RowQuery{Query: q, Job: job}) {
			if err != nil {
				return nil, err
			}
			if key := (seriesKey{s.Node, s.Instance}); p.set != "netdev" || s.Instance != "lo" {
				found[key] = follow(found[key], s)
			}
		}
		maps.Copy(all, found)
	}
	return all, nil
}

func follow(readings []reading, s *metric.Series) []reading {
	for column, m := range s.Schema.Metrics {
		if column == len(readings) {
			readings = append(readings, reading{tracker: metric.CounterTracker{Slack: m.Slack}, last: math.NaN()})
		}
		r := &readings[column]
		for i := range s.Len() {
			if m.Kind != metric.Counter {
				if x, known := s.Value(i, column).Float(); known {
					r.last = x
				}
			} else if increase, known := r.tracker.Observe(s.At(i), s.Value(i, column)); known {
				r.grown, r.across = r.grown+increase.Delta, r.across+increase.To.Sub(increase.From).Seconds()
				r.last = r.grown / r.across
			}
		}
	}
	return readings
}

// fold combines the series that have one owner: a node's devices, or a job's nodes.
func (p *probe) fold(series map[seriesKey][]reading, into map[string]*figures, owner func(seriesKey) string) {
	values := map[string][]float64{}
	for key, readings := range series {
		lasts := make([]float64, len(readings))
		for i, r := range readings {
			lasts[i] = r.last
		}
		values[owner(key)] = append(values[owner(key)], p.value(lasts))
	}
	for name, list := range values {
		if into[name] == nil {
			into[name] = new(unknownFigures())
		}
		if math.IsNaN(into[name][p.figure]) {
			into[name][p.figure] = p.figure.combine(list)
		}
	}
}

// combine averages shares and adds amounts, leaving out what is unknown.
func (f figure) combine(values []float64) float64 {
	values = slices.DeleteFunc(values, math.IsNaN)
	if f == cpuPct || f == memoryPct || f == gpuPct {
		return sum(values) / float64(len(values))
	}
	return sum(values)
}

// sum adds the values that are known. It is unknown if none is.
func sum(values []float64) float64 {
	total := math.NaN()
	for _, x := range values {
		if math.IsNaN(total) {
			total = x
		} else if !math.IsNaN(x) {
			total += x
		}
	}
	return total
}

func combineNodes(nodes []*figures) figures {
	all := unknownFigures()
	for f := range figureCount {
		var values []float64
		for _, node := range nodes {
			values = append(values, node[f])
		}
		all[f] = f.combine(values)
	}
	return all
}

func (s *snapshot) assemble(running []score.JobSummary, byNode, byJob map[string]*figures) {
	jobsOn := map[string][]string{}
	for _, job := range running {
		var nodes []*figures
		for _, name := range job.Nodes {
			if byNode[name] == nil {
				byNode[name] = new(unknownFigures())
			}
			nodes, jobsOn[name] = append(nodes, byNode[name]), append(jobsOn[name], job.ID)
		}
		line := jobLine{JobSummary: job, elapsed: max(0, s.at.Sub(job.Start)), figures: combineNodes(nodes)}
		if own := byJob[job.ID]; own != nil {
			line.figures[ownCPUs], line.figures[ownBytes] = own[ownCPUs], own[ownBytes]
		}
		s.jobs = append(s.jobs, line)
	}
	for name, f := range byNode {
		s.nodes = append(s.nodes, nodeLine{name: name, jobs: jobsOn[name], figures: *f})
	}
}
