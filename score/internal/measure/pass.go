package measure

import (
	"slices"

	"strobe/metric"
)

const day = metric.Time(24 * 60 * 60 * 1e6)

type trackKey struct{ node, instance string }

// layout is what is certain only once all rows have been seen.
type layout struct {
	// terms is how many values make up a whole reading of each track.
	terms map[trackKey]int
	// spacing stands in for the sampling interval of a node's imported rows.
	spacing map[string]metric.Time
}

// pass is one scan. It holds the rows of one node and day at most.
type pass struct {
	job             *metric.Job
	probe           *Probe
	capacityColumn  int
	spans, runSpans map[string][]metric.Span
	known           layout
	// provisional means that the results depend on a layout that was not known
	// in time, so that it takes a second pass.
	provisional bool

	sums     map[trackKey]*sum
	spacings map[string]*spacings
	traces   map[string]*Trace

	node    string
	day     metric.Time
	pending []*sum
	spare   [][]reading
}

func newPass(job *metric.Job, spans map[string][]metric.Span, probe *Probe, known layout) *pass {
	p := &pass{
		job: job, probe: probe, known: known,
		capacityColumn: slices.Index(probe.columns(), probe.Capacity),
		spans:          spans,
		runSpans:       spans,
		traces:         map[string]*Trace{},
		sums:           map[trackKey]*sum{},
		spacings:       map[string]*spacings{},
	}
	if probe.Own && probe.Part != nil {
		p.runSpans = SpansByNode(probe.Part.Run)
	}
	return p
}

// SpansByNode returns the spans of each node of a job.
func SpansByNode(job *metric.Job) map[string][]metric.Span {
	spans := map[string][]metric.Span{}
	for _, span := range job.Spans {
		spans[span.Node] = append(spans[span.Node], span)
	}
	return spans
}

func (p *pass) add(chunk *metric.Series) {
	if today := chunk.Times[0] / day; chunk.Node != p.node || today != p.day {
		p.flush()
		p.node, p.day = chunk.Node, today
	}
	s := p.sumFor(chunk)
	if !slices.Contains(p.pending, s) {
		p.pending = append(p.pending, s)
		if last := len(p.spare) - 1; last >= 0 {
			s.readings, p.spare = p.spare[last], p.spare[:last]
		}
	}
	in := s.instance(chunk.Instance)
	interval := metric.Time(chunk.Interval.Microseconds())
	if interval == 0 {
		interval = p.known.spacing[chunk.Node]
		p.noteSpacing(in, chunk)
	}
	if p.capacityColumn >= 0 {
		in.noteCapacity(chunk, p.capacityColumn, p.job)
	}
	termsBefore := s.terms
	s.add(in, chunk, interval)
	if s.terms > termsBefore && s.track.started {
		p.provisional = true
	}
}

func (p *pass) sumFor(chunk *metric.Series) *sum {
	key := trackKey{node: chunk.Node}
	if p.probe.Combine == Apart {
		key.instance = chunk.Instance
	}
	s := p.sums[key]
	if s == nil {
		s = &sum{probe: p.probe, track: newTrack(key, p.job, p.spans[key.node], p.probe), run: p.runSpans[key.node], byName: map[string]*instance{}}
		s.track.Reduced = p.probe.windows
		if p.probe.Traced {
			if p.traces[key.instance] == nil {
				p.traces[key.instance] = NewTrace(p.job)
			}
			s.track.traceInto(p.traces[key.instance], p.probe.Own)
		}
		p.sums[key] = s
	}
	return s
}

func (p *pass) noteSpacing(in *instance, chunk *metric.Series) {
	if p.known.spacing != nil {
		return
	}
	p.provisional = true
	seen := p.spacings[chunk.Node]
	if seen == nil {
		seen = &spacings{}
		p.spacings[chunk.Node] = seen
	}
	for _, tick := range chunk.Times {
		if in.hasTick && tick > in.lastTick {
			seen.add(tick - in.lastTick)
		}
		in.lastTick, in.hasTick = tick, true
	}
}

// flush ends a node's day: no more instances will add to its readings.
func (p *pass) flush() {
	for _, s := range p.pending {
		whole := max(s.terms, p.known.terms[s.track.key()])
		p.spare = append(p.spare, s.flush(whole))
	}
	p.pending = p.pending[:0]
}

func (p *pass) layout() layout {
	found := layout{terms: map[trackKey]int{}, spacing: medianSpacings(p.spacings)}
	for key, s := range p.sums {
		found.terms[key] = s.terms
	}
	return found
}

func (p *pass) tracks() []*Track {
	var tracks []*Track
	for _, s := range p.sums {
		if s.track.started {
			tracks = append(tracks, s.finish())
		}
	}
	return tracks
}
