package score

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"strobe/metric"
	"strobe/score/internal/measure"
)

// scorer is the state of one call to Compute.
type scorer struct {
	src Source
	cfg Config
	at  map[threshold]float64
	// run is the whole job, and job the part of it that is scored.
	run, job *metric.Job
	part     Part
	// cut is nil if the part is the whole.
	cut   *measure.Part
	nodes []string
	spans map[string][]metric.Span

	// ahead has the tracks of all nodes, by probeKey, that were read along with others.
	ahead map[string][]*measure.Track
	// tried has the probes that the current family of resources has read.
	tried []measure.Probe

	report   *Report
	measured []*measured
	// linkRates is the sum over each node's fabric ports, where all are known.
	linkRates   map[string]float64
	nvidia, amd *gpuSet
	fileSystems []*fileSystem
	ranks       []rank
}

// track is a measure.Track and where it came from.
type track struct {
	*measure.Track
	set string
	// own means that it is of the job alone, not of the whole node.
	own bool
	// zeroed means that its unused spans are, at least.
	zeroed bool
}

func (t *track) ownIn(span *metric.Span) bool { return t.own || t.zeroed && span.Unused }

// mixed reports whether the track holds other jobs' use in a span.
func (t *track) mixed(span *metric.Span) bool { return span.Shared && !t.ownIn(span) }

func newScorer(src Source, job *metric.Job, cfg Config) *scorer {
	s := &scorer{src: src, run: job, cfg: cfg, at: cfg.thresholds(), ahead: map[string][]*measure.Track{}}
	s.setJob(job)
	return s
}

func (s *scorer) setJob(job *metric.Job) {
	s.job, s.nodes, s.spans = job, job.Nodes(), measure.SpansByNode(job)
}

func (s *scorer) seconds() float64 { return s.job.End.Sub(s.job.Start).Seconds() }

// probeKey tells apart the probes that are read ahead.
func probeKey(p *measure.Probe) string {
	return fmt.Sprintln(p.Set, p.Instances, p.Kind, p.Terms, p.Combine, p.Capacity)
}

// readAhead reads probes of the same rows in one scan, and keeps their tracks for read.
func (s *scorer) readAhead(ctx context.Context, probes ...measure.Probe) error {
	for i := range probes {
		probes[i].Part = s.cut
	}
	each, err := measure.ReadEach(ctx, s.src, s.job, s.nodes, probes...)
	for i := range each {
		s.ahead[probeKey(&probes[i])] = each[i]
	}
	return err
}

// read takes sorted nodes.
func (s *scorer) read(ctx context.Context, nodes []string, probe measure.Probe) ([]*measure.Track, error) {
	if len(nodes) == 0 {
		return nil, nil
	}
	probe.Part = s.cut
	s.tried = append(s.tried, probe)
	if tracks, ok := s.ahead[probeKey(&probe)]; ok {
		return filter(tracks, func(t *measure.Track) bool { _, wanted := slices.BinarySearch(nodes, t.Node); return wanted }), nil
	}
	return measure.Read(ctx, s.src, s.job, nodes, probe)
}

// readFirst gives each node the first of the probes that measures anything on
// it. Later probes are read only for the nodes that still need them.
func (s *scorer) readFirst(ctx context.Context, nodes []string, probes ...measure.Probe) ([]*track, error) {
	chosen := map[string]*track{}
	waiting := slices.Clone(nodes)
	for _, probe := range probes {
		tracks, err := s.read(ctx, waiting, probe)
		if err != nil {
			return nil, err
		}
		for _, t := range tracks {
			// A lone reading of a counter measures nothing, but counts toward coverage.
			if t.Measured() || chosen[t.Node] == nil {
				chosen[t.Node] = &track{Track: t, set: probe.Set, own: probe.Own}
			}
		}
		waiting = slices.DeleteFunc(waiting, func(node string) bool { return chosen[node] != nil && chosen[node].Measured() })
	}
	tracks := make([]*track, 0, len(chosen))
	for _, node := range slices.Sorted(maps.Keys(chosen)) {
		tracks = append(tracks, chosen[node])
	}
	return tracks, nil
}

// readEach returns a track for each instance on each of the nodes.
func (s *scorer) readEach(ctx context.Context, nodes []string, probe measure.Probe) ([]*track, error) {
	probe.Combine = measure.Apart
	read, err := s.read(ctx, nodes, probe)
	tracks := make([]*track, len(read))
	for i, t := range read {
		tracks[i] = &track{Track: t, set: probe.Set}
	}
	return tracks, err
}

// readApart returns the tracks of all nodes, by instance.
func (s *scorer) readApart(ctx context.Context, probe measure.Probe) (map[string][]*track, error) {
	tracks, err := s.readEach(ctx, s.nodes, probe)
	byInstance := map[string][]*track{}
	for _, t := range tracks {
		byInstance[t.Instance] = append(byInstance[t.Instance], t)
	}
	return byInstance, err
}

// lookup is a way to learn a node's capacity.
type lookup struct {
	probe    measure.Probe
	capacity func(*measure.Track) float64
}

// reported takes the capacity from a probe's Capacity column, over its Divisor.
func reported(probe measure.Probe) lookup {
	probe.Kind, probe.Terms = metric.Gauge, terms(probe.Capacity)
	return lookup{probe, func(t *measure.Track) float64 { return t.Capacity / cmp.Or(probe.Divisor, 1) }}
}

// capacities asks the lookups in turn, and leaves out the nodes that none knows.
func (s *scorer) capacities(ctx context.Context, nodes []string, lookups ...lookup) (map[string]float64, error) {
	found := map[string]float64{}
	waiting := slices.Clone(nodes)
	for _, l := range lookups {
		tracks, err := measure.Read(ctx, s.src, s.job, waiting, l.probe)
		if err != nil {
			return nil, err
		}
		for _, t := range tracks {
			if capacity := l.capacity(t); capacity > 0 {
				found[t.Node] = capacity
			}
		}
		waiting = slices.DeleteFunc(waiting, func(node string) bool { return found[node] > 0 })
	}
	return found, nil
}

// fillCapacities looks up the capacity of the tracks that lack one, and need it
// for one of their spans.
func (s *scorer) fillCapacities(ctx context.Context, tracks []*track, needs func(*track, *metric.Span) bool, lookups ...lookup) error {
	var nodes []string
	for _, t := range tracks {
		if t.Capacity == 0 && slices.ContainsFunc(t.Tallies, func(tally measure.Tally) bool { return needs(t, &tally.Span) }) {
			nodes = append(nodes, t.Node)
		}
	}
	found, err := s.capacities(ctx, nodes, lookups...)
	for _, t := range tracks {
		if t.Capacity == 0 {
			t.Capacity = found[t.Node]
		}
	}
	return err
}

// rateIfMeasured leaves out a resource for which no node has data.
func (s *scorer) rateIfMeasured(def definition, tracks []*track) []Resource {
	if !slices.ContainsFunc(tracks, (*track).Measured) {
		return nil
	}
	return []Resource{s.rate(def, tracks)}
}

func terms(columns ...string) []measure.Term {
	list := make([]measure.Term, len(columns))
	for i, column := range columns {
		list[i].Metric = column
	}
	return list
}

// anyOf is terms for columns that an instance need not all have.
func anyOf(columns ...string) []measure.Term {
	list := terms(columns...)
	for i := range list {
		list[i].Optional = true
	}
	return list
}

func capacityLimit(t *track, _ *metric.Span) float64 { return t.Capacity }

func fixedLimit(limit float64) func(*track, *metric.Span) float64 {
	return func(*track, *metric.Span) float64 { return limit }
}
