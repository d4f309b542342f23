package measure

import (
	"context"
	"slices"
	"time"

	"strobe/metric"
	"strobe/metric/selfset"
	"strobe/quantity"
	"strobe/score/internal/calc"
)

// absence is when a node was reporting, and had no process of the job. Its use was then 0.
type absence struct {
	periods metric.Periods
	// interval is that at which the node reported.
	interval metric.Time
	// nearlyAlways means that the job has next to no rows there. So a column
	// without a value is 0 too, where it would otherwise be one that the node cannot measure.
	nearlyAlways bool
}

// FindAbsences works out when each node had no process of the job. From then on, the job's own
// tracks are 0 at those times, and a span in which it ran nothing is Unused.
func (j *Job) FindAbsences(ctx context.Context) error {
	own, err := j.ownTracks(ctx)
	if err != nil {
		return err
	}
	candidates := calc.Filter(j.Nodes, func(node string) bool { return own[node] == nil || slices.ContainsFunc(own[node], lacksRows) })
	watched, err := j.watchedNodes(ctx, candidates, own)
	if err != nil {
		return err
	}
	candidates = calc.Filter(candidates, func(node string) bool { return watched[node] || slices.ContainsFunc(j.Spans[node], isUnused) })
	witnesses, err := j.readWitnesses(ctx, candidates)
	if err != nil {
		return err
	}
	steps := j.stepsByNode(candidates)
	j.absences = map[string]*absence{}
	for _, witness := range witnesses {
		node := witness.Node
		quiet, reported := quietIn(own[node]), witness.reported()
		running := stepTimes(steps[node], quiet)
		if own[node] == nil && len(intersection(running, intersection(reported, periodsOf(j.Spans[node])))) > 0 {
			watched[node] = false // a step ran and left no rows, so set job is not kept
		}
		absent := intersection(intersection(quiet, reported), complement(running))
		if !watched[node] {
			absent = intersection(absent, periodsOf(calc.Filter(j.Spans[node], isUnused)))
		}
		j.absences[node] = &absence{absent, witness.Interval, watched[node] && !slices.ContainsFunc(own[node], hasManyRows)}
		j.markUnused(node, own[node], running)
	}
	for _, node := range j.Nodes {
		j.unmarkUsed(node, own[node])
	}
	for _, read := range j.ahead {
		j.takeSpans(read.tracks)
		read.tracks = j.withAbsences(j.Nodes, &read.probe, read.tracks)
	}
	return nil
}

func isUnused(span metric.Span) bool { return span.Unused }

func lacksRows(t *Track) bool {
	return slices.ContainsFunc(t.Tallies, func(tally Tally) bool { return tally.Missed > 0 })
}

// hasManyRows reports whether a track has more than the first and last rows of a cgroup that came and went.
func hasManyRows(t *Track) bool {
	return calc.Sum(calc.Values(t.Tallies, func(tally Tally) float64 { return float64(tally.Received) })) > 2
}

// ownTracks returns those of the job's CPU time and memory, by node.
func (j *Job) ownTracks(ctx context.Context) (map[string][]*Track, error) {
	own := map[string][]*Track{}
	for _, q := range []quantity.Quantity{quantity.CPU(), quantity.Memory()} {
		tracks, err := j.Read(ctx, j.Nodes, j.Probes(q.OfEachJob())[0])
		if err != nil {
			return nil, err
		}
		for _, t := range tracks {
			own[t.Node] = append(own[t.Node], t)
		}
	}
	return own, nil
}

// readWitnesses returns for each node a track that shows when it was reporting.
func (j *Job) readWitnesses(ctx context.Context, nodes []string) ([]*Track, error) {
	if len(nodes) == 0 {
		return nil, nil
	}
	probes := slices.Concat(j.Probes(quantity.CPU().OfNodes()), j.Probes(quantity.Memory().OfNodes()))
	probes = append(probes, Probe{Source: quantity.Level(selfset.Node.Set, selfset.Node.Metrics[selfset.NodeConnected].Name)})
	for i := range probes {
		probes[i].holes = true
	}
	return j.ReadFirst(ctx, nodes, probes...)
}

// quietIn returns when none of the tracks shows that the job ran.
func quietIn(tracks []*Track) metric.Periods {
	quiet := complement(nil)
	for _, t := range tracks {
		quiet = intersection(quiet, t.quiet())
	}
	return quiet
}

// stepsByNode leaves out steps too short to be sure of a row, as the scheduler rounds their times to seconds.
func (j *Job) stepsByNode(nodes []string) map[string][]*metric.Step {
	const brief = 2 * time.Second
	steps := map[string][]*metric.Step{}
	for i := range j.Run.Steps {
		step := &j.Run.Steps[i]
		if step.End.Sub(step.Start) <= brief {
			continue
		}
		for _, node := range step.Nodes {
			if _, wanted := slices.BinarySearch(nodes, node); wanted {
				steps[node] = append(steps[node], step)
			}
		}
	}
	return steps
}

// stepTimes returns when a node was running a step, so that a lack of rows is missing data. A step's
// times are those of its first node to begin and its last to end. So on one of several
// nodes, it runs only from the first of the rows in that time to the last.
func stepTimes(steps []*metric.Step, quiet metric.Periods) metric.Periods {
	var times []metric.Period
	for _, step := range steps {
		p := metric.Period{From: step.Start, To: step.End}
		if rows := clipped(complement(clipped(quiet, p)), p); len(step.Nodes) > 1 && len(rows) > 0 {
			p = metric.Period{From: rows[0].From, To: rows[len(rows)-1].To}
		}
		times = append(times, p)
	}
	return metric.Union(times)
}

func periodsOf(spans []metric.Span) metric.Periods {
	var periods metric.Periods
	for i := range spans {
		periods = periods.Extend(spans[i].From, spans[i].To)
	}
	return periods
}

// markUnused marks the spans of a node in which the job was absent, and unmarks those that a step mostly fills.
func (j *Job) markUnused(node string, own []*Track, running metric.Periods) {
	for i := range j.Spans[node] {
		span := &j.Spans[node][i]
		hasRows := slices.ContainsFunc(own, func(t *Track) bool { return t.Tallies[i].Received > 0 || t.Tallies[i].Total > 0 })
		switch {
		case running.HoldMost(span.From, span.To):
			span.Unused = false
		case !hasRows && running.Overlap(span.From, span.To) == 0 && j.absences[node].periods.HoldMost(span.From, span.To):
			span.Unused = true
		}
	}
}

// unmarkUsed lets the job's own rows outrank what was inferred from the lack of a span.
func (j *Job) unmarkUsed(node string, own []*Track) {
	for i := range j.Spans[node] {
		if slices.ContainsFunc(own, func(t *Track) bool { return t.Tallies[i].Received > t.Tallies[i].Missed }) {
			j.Spans[node][i].Unused = false
		}
	}
}

// takeSpans gives tracks that have been read the marks that their spans have had since.
func (j *Job) takeSpans(tracks []*Track) {
	for _, t := range tracks {
		for i := range t.Tallies {
			span := &j.Spans[t.Node][i]
			t.Tallies[i].Span.Unused = span.Unused
			t.Tallies[i].Span.Shared = t.Tallies[i].Span.Shared || span.Shared
		}
	}
}

// withAbsences fills the holes in the tracks of a job's own rows, and adds one for each node where it was nearly always absent.
func (j *Job) withAbsences(nodes []string, probe *Probe, tracks []*Track) []*Track {
	if !probe.IsOwn() || len(j.absences) == 0 {
		return tracks
	}
	have := ByNode(tracks)
	var trace *Timeline
	for _, node := range nodes {
		a, t := j.absences[node], have[node]
		if a == nil || t == nil && !a.nearlyAlways {
			continue
		}
		if t == nil {
			t = j.newEmptyTrack(node, probe, a.interval)
			if probe.Traced {
				if trace == nil {
					trace = j.NewTimeline(TraceSlices)
				}
				t.traceInto(trace)
			}
			tracks = append(tracks, t)
		}
		t.fill(a)
	}
	slices.SortFunc(tracks, Compare)
	return tracks
}

// newEmptyTrack returns a finished track of the job's own, of which every sample is missing.
func (j *Job) newEmptyTrack(node string, probe *Probe, interval metric.Time) *Track {
	t := j.newTrack(trackKey{node: node}, probe)
	t.Set, t.Own, t.Interval = probe.Set, true, interval
	t.noteLastHole()
	for i := range t.Tallies {
		t.Tallies[i].Missed = j.Due(t.Tallies[i].Span, interval)
	}
	return t
}

// ZeroUnused makes a whole node's track 0 in the spans in which the job ran nothing.
func (t *Track) ZeroUnused() {
	if t.Own {
		return
	}
	t.Zeroed = true
	for i := range t.Tallies {
		if tally := &t.Tallies[i]; tally.Span.Unused {
			*tally = tally.emptied()
		}
	}
}
