package score

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"strobe/metric"
	"strobe/score/internal/measure"
)

// scorer is the state of one call to Compute.
type scorer struct {
	src   Source
	job   *metric.Job
	cfg   Config
	nodes []string
	// linkRates is the sum over each node's fabric ports, where all are known.
	linkRates map[string]float64
	// tried has the probes that the current family of resources has read.
	tried []measure.Probe
}

// track is a measure.Track and where it came from.
type track struct {
	*measure.Track
	set string
	// own means that it is of the job alone, not of the whole node.
	own bool
}

func newScorer(src Source, job *metric.Job, cfg Config) *scorer {
	return &scorer{src: src, job: job, cfg: cfg, nodes: job.Nodes()}
}

func (s *scorer) read(ctx context.Context, nodes []string, probe measure.Probe) ([]*measure.Track, error) {
	if len(nodes) > 0 {
		s.tried = append(s.tried, probe)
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

// readApart returns the tracks of each instance.
func (s *scorer) readApart(ctx context.Context, probe measure.Probe) (map[string][]*track, error) {
	probe.Combine = measure.Apart
	tracks, err := s.read(ctx, s.nodes, probe)
	byInstance := map[string][]*track{}
	for _, t := range tracks {
		byInstance[t.Instance] = append(byInstance[t.Instance], &track{Track: t, set: probe.Set})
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

// ownProbe reads the job's process tree or cgroup.
func (s *scorer) ownProbe(kind metric.Kind, column string, divisor float64) measure.Probe {
	return measure.Probe{Set: "job", Instances: []string{s.job.ID}, Kind: kind, Terms: terms(column), Divisor: divisor, Own: true}
}

func terms(columns ...string) []measure.Term {
	list := make([]measure.Term, len(columns))
	for i, column := range columns {
		list[i].Metric = column
	}
	return list
}

func capacityLimit(t *track, _ *metric.Span) float64 { return t.Capacity }

func fixedLimit(limit float64) func(*track, *metric.Span) float64 {
	return func(*track, *metric.Span) float64 { return limit }
}
