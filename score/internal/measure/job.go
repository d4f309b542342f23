// Package measure adds a quantity up over each span of a job. Scores and findings
// both work from its results. It knows about intervals, and nothing of limits.
package measure

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"strobe/internal/units"
	"strobe/metric"
	"strobe/quantity"
	"strobe/quantity/jobrows"
	"strobe/score/internal/calc"
	"strobe/store"
)

// Source is where rows and other jobs come from.
type Source interface {
	quantity.Data
	// Runs returns at least the selected runs, sorted by start.
	Runs(ctx context.Context, q store.JobQuery) iter.Seq2[store.Run, error]
}

// Job reads the quantities of a job, or of a part of it. What it returns is the caller's own to change.
type Job struct {
	Source Source
	// Run is the whole job, and Part is what is measured of it, with its Nodes and their Spans.
	Run, Part *metric.Job
	Nodes     []string
	Spans     map[string][]metric.Span
	// Step is the one that is measured, if any. Phase, if set, has the periods that count on each node.
	Step  string
	Phase map[string]metric.Periods
	GPUs  map[string]quantity.GPUs
	// MixedGPUMeasures means that resource gpu goes partly by SM activity, and partly by utilisation.
	MixedGPUMeasures bool
	// MinSamples and MinCoverage are the least data from which a Use is made.
	MinSamples, MinCoverage float64

	// NoRows means that the Source has none, so that there is no need to ask how a quantity is measured.
	NoRows bool

	// ahead has the tracks of all nodes that were read along with others.
	ahead     []*readAhead
	timelines *timelines
	// reductions has the sets that are reduced from each, once that is known.
	reductions map[string][]*metric.Schema
	clock      *runClock
	// nodeCPUs has what NodeCPUs has found, with 0 for unknown.
	nodeCPUs   map[string]float64
	processors map[string]processors
	absences   map[string]*absence
}

type readAhead struct {
	probe  Probe
	tracks []*Track
}

// SetPart narrows what is measured.
func (j *Job) SetPart(part *metric.Job) {
	j.Part, j.Nodes, j.Spans = part, part.Nodes(), part.SpansByNode()
	j.nodeCPUs = map[string]float64{}
	j.clock = newRunClock(part.Suspensions)
	j.timelines = &timelines{running: metric.Period{From: j.clock.at(part.Start), To: j.clock.at(part.End)}}
}

// IsWhole reports whether all of the run is measured.
func (j *Job) IsWhole() bool { return j.Part == j.Run }

// Period returns that of the part.
func (j *Job) Period() metric.Period { return metric.Period{From: j.Part.Start, To: j.Part.End} }

// Seconds returns for how long the part ran.
func (j *Job) Seconds() float64 {
	if j.IsWhole() {
		return j.Run.RunningSeconds()
	}
	return j.RunningSeconds(j.Period())
}

// MostNodes reports whether n of the job's nodes are enough to speak for it.
func (j *Job) MostNodes(n int) bool {
	return n > 0 && float64(n) >= j.MinCoverage*float64(len(j.Nodes))
}

// OwnRows returns only the rows that are the run's.
func (j *Job) OwnRows() quantity.Data { return jobrows.Data{Data: j.Source, Job: j.Run} }

// Probe is a source of a quantity, and how to add it up.
type Probe struct {
	quantity.Source
	// Apart gives a track for each instance, not one for each node.
	Apart bool
	// Traced asks for the tracks' Trace.
	Traced bool

	// countsCPUs asks for the tallies' Cores, and holes for the tracks' holes.
	countsCPUs, holes bool
}

// readsAs reports whether two probes give the same tracks, as far as Read's callers go.
func (p *Probe) readsAs(other *Probe) bool {
	return p.Set == other.Set && p.Rate == other.Rate && p.Capacity == other.Capacity && p.Apart == other.Apart && p.holes == other.holes &&
		slices.Equal(p.Terms, other.Terms) && slices.Equal(p.Instances, other.Instances) && p.Preferred() == other.Preferred()
}

// Apart returns the probe of each of a source's instances.
func Apart(source quantity.Source) Probe { return Probe{Source: source, Apart: true} }

// Probes returns the ways to measure a quantity for this job, best first.
func (j *Job) Probes(q quantity.Quantity) []Probe {
	if j.NoRows {
		return nil
	}
	sources := q.ForJob(j.Run, j.Step).OnGPUs(j.GPUs).Sources
	probes := make([]Probe, len(sources))
	for i := range sources {
		probes[i] = Probe{Source: sources[i], countsCPUs: q.Unit == units.CPUs}
	}
	return probes
}

// Traced makes the probes Traced, and returns them.
func Traced(probes ...Probe) []Probe {
	for i := range probes {
		probes[i].Traced = true
	}
	return probes
}

// ReadAhead reads probes of the same set and instances in one scan, and keeps their tracks for Read.
func (j *Job) ReadAhead(ctx context.Context, probes ...Probe) error {
	each, err := j.ReadEach(ctx, j.Nodes, probes...)
	for i := range each {
		j.ahead = slices.DeleteFunc(j.ahead, func(read *readAhead) bool { return read.probe.readsAs(&probes[i]) })
		j.ahead = append(j.ahead, &readAhead{probes[i], each[i]})
	}
	return err
}

// Read returns a Track for each of the sorted nodes that has a reading, or for each of their instances.
func (j *Job) Read(ctx context.Context, nodes []string, probe Probe) ([]*Track, error) {
	if len(nodes) == 0 || !j.mayMeasure(&probe.Source) {
		return nil, nil
	}
	ahead := slices.IndexFunc(j.ahead, func(read *readAhead) bool { return read.probe.readsAs(&probe) })
	if ahead < 0 {
		each, err := j.ReadEach(ctx, nodes, probe)
		return each[0], err
	}
	var tracks []*Track
	for _, t := range j.ahead[ahead].tracks {
		if _, wanted := slices.BinarySearch(nodes, t.Node); wanted {
			own := *t
			own.Tallies = slices.Clone(t.Tallies)
			tracks = append(tracks, &own)
		}
	}
	return tracks, nil
}

// mayMeasure reports whether a source can have any tracks. Most sets are of hardware that a site lacks.
func (j *Job) mayMeasure(source *quantity.Source) bool {
	return j.HasSet(source.Set) || source.IsOwn() && len(j.absences) > 0
}

// MayHave reports whether one of a quantity's Sources can have any tracks.
func (j *Job) MayHave(q quantity.Quantity) bool {
	for i := range q.Sources {
		if j.mayMeasure(&q.Sources[i]) {
			return true
		}
	}
	return false
}

// HasSet reports whether the Source has a set, or a reduction of it.
func (j *Job) HasSet(set string) bool {
	return j.Source.Schema(set) != nil || len(j.ReductionsOf(set)) > 0
}

// ReductionsOf is quantity.ReductionsOf for the job's Source.
func (j *Job) ReductionsOf(set string) []*metric.Schema {
	if !j.HasReductions() {
		return nil
	}
	return j.reductions[set]
}

// HasReductions reports whether any set of the Source is reduced from another.
func (j *Job) HasReductions() bool {
	if j.reductions == nil {
		j.reductions = quantity.Reductions(j.Source)
	}
	return len(j.reductions) > 0
}

// ReadEach is Read for several probes that share one scan. A node whose raw rows
// measure nothing is read from the set's reductions by node.
func (j *Job) ReadEach(ctx context.Context, nodes []string, probes ...Probe) ([][]*Track, error) {
	each, err := j.readSet(ctx, nodes, probes...)
	for i := 0; err == nil && i < len(probes); i++ {
		probe := &probes[i]
		each[i], err = j.addReduced(ctx, nodes, probe, each[i])
		for _, t := range each[i] {
			t.counts = probe.Rate
			// A job's GPUs are its own, also on a shared node.
			t.Set, t.Own = probe.Set, probe.IsOwn() || j.GPUs[probe.Set].Numbers[t.Node] != nil
		}
		each[i] = j.withAbsences(nodes, probe, each[i])
	}
	return each, err
}

// addReduced gives each node, or instance, that lacks a measured track the best of the reductions that measure it.
func (j *Job) addReduced(ctx context.Context, nodes []string, probe *Probe, raw []*Track) ([]*Track, error) {
	if len(j.ReductionsOf(probe.Set)) == 0 {
		slices.SortFunc(raw, Compare)
		return raw, nil
	}
	measured := ByNode(calc.Filter(raw, (*Track).Measured))
	waiting := calc.Filter(nodes, func(node string) bool { return measured[node] == nil })
	best := map[trackKey]*Track{}
	for _, schema := range j.ReductionsOf(probe.Set) {
		source, ok := probe.Over(schema)
		if !ok {
			continue
		}
		reduced := *probe
		reduced.Source = source
		each, err := j.readSet(ctx, waiting, reduced)
		if err != nil {
			return nil, err
		}
		for _, t := range each[0] {
			if other := best[t.key()]; t.Measured() && (other == nil || t.betterThan(other)) {
				best[t.key()] = t
			}
		}
	}
	for _, t := range raw {
		best[t.key()] = cmp.Or(best[t.key()], t)
	}
	return slices.SortedFunc(maps.Values(best), Compare), nil
}

// Compare orders tracks by node and instance.
func Compare(a, b *Track) int {
	return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Instance, b.Instance))
}

// ReadFirst gives each node the first of the probes that measures anything on
// it. Later probes are read only for the nodes that still need them.
func (j *Job) ReadFirst(ctx context.Context, nodes []string, probes ...Probe) ([]*Track, error) {
	chosen := map[string]*Track{}
	for i := range probes {
		if !j.mayMeasure(&probes[i].Source) {
			continue
		}
		waiting := calc.Filter(nodes, func(node string) bool { return chosen[node] == nil || !chosen[node].Measured() })
		tracks, err := j.Read(ctx, waiting, probes[i])
		if err != nil {
			return nil, err
		}
		for _, t := range tracks {
			// A lone reading of a counter measures nothing, but counts toward coverage.
			if t.Measured() || chosen[t.Node] == nil {
				chosen[t.Node] = t
			}
		}
	}
	return slices.SortedFunc(maps.Values(chosen), Compare), nil
}

// ReadByInstance returns the tracks of all nodes, by instance. The probe must be Apart.
func (j *Job) ReadByInstance(ctx context.Context, probe Probe) (map[string][]*Track, error) {
	tracks, err := j.Read(ctx, j.Nodes, probe)
	byInstance := map[string][]*Track{}
	for _, t := range tracks {
		byInstance[t.Instance] = append(byInstance[t.Instance], t)
	}
	return byInstance, err
}

// ByNode indexes tracks, of which a node has one.
func ByNode(tracks []*Track) map[string]*Track {
	index := make(map[string]*Track, len(tracks))
	for _, t := range tracks {
		index[t.Node] = t
	}
	return index
}
