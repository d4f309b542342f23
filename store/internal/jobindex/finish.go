package jobindex

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"strobe/metric"
)

// finish makes the run of a builder that has all its spans.
func (d *runBuilder) finish(key jobKey, suspensions []metric.Span) Run {
	job := metric.Job{ID: key.id, Cluster: key.cluster, Attempt: d.attempt}
	for i := range slices.Backward(d.phases) {
		describe(&job, &d.phases[i])
	}
	if len(d.phases) > 0 {
		job.Submit = cmp.Or(d.phases[0].Submit, job.Submit) // Slurm resets it at a resize
	}
	describeFromSpans(&job, d.spans)
	job.TimeLimitSeconds = cmp.Or(job.TimeLimitSeconds, job.Form.TimeLimitSeconds)
	spare := spareSpans.Get().(*[]metric.Span)
	defer spareSpans.Put(spare)
	seen, ends := d.sightings(*spare)
	*spare = seen
	d.setTimes(&job, seen, ends)
	if len(d.phases) > 0 {
		// A state such as RUNNING is out of date once the nodes have seen the end.
		if last := &d.phases[len(d.phases)-1]; last.Running == job.Running {
			job.State = last.State
		}
	}
	job.Steps = d.steps(&job)
	d.setSuspensions(&job, suspensions)
	job.Allocations = d.allocations(&job)
	run := Run{Job: job}
	run.setSpans(seen, d.holdings(&job, seen, ends))
	return run
}

// describe takes what a job lacks from a record.
func describe(job *metric.Job, a *metric.Accounting) {
	job.User, job.UID, job.Name = cmp.Or(job.User, a.User), cmp.Or(job.UID, a.UID), cmp.Or(job.Name, a.Name)
	job.Account, job.Partition = cmp.Or(job.Account, a.Account), cmp.Or(job.Partition, a.Partition)
	job.Submit, job.TimeLimitSeconds = cmp.Or(job.Submit, a.Submit), cmp.Or(job.TimeLimitSeconds, a.TimeLimitSeconds)
	job.Ranks = max(job.Ranks, a.Ranks)
	job.Form.Complete(a.Form)
	job.Use.Complete(a.Use)
	// sacct says 0:0 of a job that has not ended.
	if !a.Running || a.OnlyAddsNames() {
		job.ExitCode = cmp.Or(job.ExitCode, a.ExitCode)
	}
	job.Aliases = slices.DeleteFunc(append(job.Aliases, a.Aliases...), func(alias string) bool { return alias == job.ID })
	slices.Sort(job.Aliases)
	job.Aliases = slices.Compact(job.Aliases)
}

func describeFromSpans(job *metric.Job, spans []metric.Span) {
	// Nodes name only their own busiest executable, so the one with most time on them wins.
	used := map[string]time.Duration{}
	for i := range spans {
		s := &spans[i]
		job.User, job.UID = cmp.Or(job.User, s.User), cmp.Or(job.UID, s.UID)
		job.Account, job.Partition = cmp.Or(job.Account, s.Account), cmp.Or(job.Partition, s.Partition)
		if s.Step != "" {
			continue
		}
		job.Name, job.ExitCode = cmp.Or(job.Name, s.Name), cmp.Or(job.ExitCode, s.ExitCode)
		job.Form.Complete(s.Form)
		if s.Application != "" {
			used[s.Application] += s.To.Sub(s.From) + 1
			if used[s.Application] > used[job.Application] {
				job.Application = s.Application
			}
		}
	}
}

// sightings returns when each node was seen to run the job, and the reports of
// those that told of its end alone. It puts the former in the memory of spare.
func (d *runBuilder) sightings(spare []metric.Span) (seen []metric.Span, ends map[string]metric.Span) {
	var steps []*metric.Span
	var inferred []metric.Span
	// The spans of steps come last, and seldom count.
	firstStep := slices.IndexFunc(d.spans, func(span metric.Span) bool { return span.Step != "" })
	if firstStep < 0 {
		firstStep = len(d.spans)
	}
	seen = slices.Grow(spare[:0], firstStep)
	reported, ends := map[string]bool{}, map[string]metric.Span{}
	for i, span := range d.spans {
		switch {
		case span.Step != "":
			steps = append(steps, &d.spans[i])
		case span.Inferred:
			inferred = append(inferred, span)
		case isEndOnly(&span):
			ends[span.Node] = span
		default:
			seen, reported[span.Node] = append(seen, span), true
		}
	}
	// The scheduler knows better than tags when it gave the job a node.
	allocated := map[string]bool{}
	for i := range d.phases {
		for _, node := range d.phases[i].Nodes {
			allocated[node] = true
		}
	}
	for _, span := range steps {
		if !reported[span.Node] {
			seen = append(seen, metric.Span{Node: span.Node, From: span.From, To: span.To, Open: span.Open, Shared: span.Shared, ClockStepped: span.ClockStepped})
		}
	}
	for _, span := range steps {
		reported[span.Node] = true
	}
	for _, span := range inferred {
		if !reported[span.Node] && !allocated[span.Node] {
			seen = append(seen, span)
		}
	}
	for i := range seen {
		seen[i].Attempt = d.attempt
	}
	seen = joinOnNodes(seen)
	for i := 1; i < len(seen); i++ {
		seen[i-1].Open = seen[i-1].Open && seen[i-1].Node != seen[i].Node
	}
	return seen, ends
}

// setTimes prefers the nodes' edges, which are exact, to the scheduler's, unless
// the job held its nodes for longer than it ran on them.
func (d *runBuilder) setTimes(job *metric.Job, seen []metric.Span, ends map[string]metric.Span) {
	from, to, running := d.from, d.to, d.open
	if len(d.phases) > 0 {
		from, to, running = d.allocated()
	}
	for _, end := range ends {
		if running && len(seen) == 0 && end.To > to {
			to = end.To
		}
	}
	job.Start, job.End, job.Running = from, to, running
	if len(seen) == 0 {
		return
	}
	first, last, open := metric.MaxTime, metric.Time(0), false
	for i := range seen {
		span := &seen[i]
		if len(d.phases) > 0 && !running {
			endWith(span, metric.Period{From: from, To: to})
		}
		span.EndUnseen = false
		first, last, open = min(first, span.From), max(last, span.To), open || span.Open
	}
	// Until its batch script starts, a job is waiting for Slurm: for a Prolog, say.
	launched := slices.ContainsFunc(d.spans, func(s metric.Span) bool { return s.Step == batchStep })
	// Nodes that saw the whole length of the run may have seen it by another clock.
	sawAll := !running && last.Sub(first) >= to.Sub(from)-edgeSlack
	if launched || sawAll || first <= from.Add(edgeSlack) {
		job.Start = first
	}
	// A job ends with its batch script, which the scheduler's database takes a moment to learn.
	idleSince := last
	if launched {
		idleSince = last.Add(edgeSlack)
	}
	job.Running = open || len(d.phases) > 0 && running && to > idleSince
	if job.Running {
		job.End = max(to, last)
	} else if sawAll || last >= to.Add(-edgeSlack) {
		job.End = last
	}
}

// endWith ends a span whose node did not see the end of the job, which the scheduler has.
func endWith(span *metric.Span, allocated metric.Period) {
	length := allocated.To.Sub(allocated.From)
	switch {
	case span.Open:
		// The node has fallen silent, or has missed the end.
		span.Open, span.To = false, max(span.From, allocated.To, min(span.To, allocated.To.Add(time.Second)))
	case span.From >= allocated.To:
	case span.To.Sub(span.From) > length+reportSlack:
		// The node missed the end, and held the job until its daemon stopped.
		span.From, span.To = max(span.From, allocated.From), allocated.To
	case span.EndUnseen:
		// The same, but the daemon stopped soon afterwards. The span's length holds whatever the node's clock says.
		span.To = min(span.To, max(span.From, allocated.From).Add(length+time.Second))
	}
}

// holdings returns when the job held each node, where the scheduler or the
// node's report of the end says so.
func (d *runBuilder) holdings(job *metric.Job, seen []metric.Span, ends map[string]metric.Span) map[string][]metric.Span {
	if len(d.phases) == 0 && len(ends) == 0 {
		return nil
	}
	known := map[string]metric.Span{}
	maps.Copy(known, ends)
	// With no node reporting, as in imported data, nothing shows that one went unused.
	watched := len(ends) > 0
	for i := range seen {
		details := known[seen[i].Node]
		details.TakeDetails(&seen[i])
		known[seen[i].Node], watched = details, watched || !seen[i].Inferred
	}
	// Where the nodes' clocks are far apart, the run's edges are too, and the scheduler's are better.
	skewed := false
	if len(d.phases) > 0 {
		from, to, running := d.allocated()
		skewed = !running && job.End.Sub(job.Start) > to.Sub(from)+edgeSlack
	}
	held := map[string][]metric.Span{}
	for i := range d.phases {
		phase := &d.phases[i]
		spans := shareOut(phase, known)
		from, to := min(max(phase.Start, job.Start), job.End), max(min(phase.End, job.End), job.Start)
		if i == 0 && !skewed {
			from = job.Start
		}
		if i == len(d.phases)-1 && !skewed {
			to = job.End
		}
		for _, span := range spans {
			span.From, span.To, span.Open, span.Unused = from, to, job.Running && to == job.End, watched
			before := held[span.Node]
			if n := len(before) - 1; n >= 0 && before[n].To == from && before[n].CPUs == span.CPUs {
				before[n].To, before[n].Open = to, span.Open
			} else {
				held[span.Node] = append(before, span)
			}
		}
	}
	for node, end := range ends {
		if held[node] == nil {
			span := known[node]
			span.Node, span.From, span.To, span.Unused = node, job.Start, job.End, end.Unused || d.nodes[node]
			if job.End.Sub(end.To) > edgeSlack {
				span.To = max(job.Start, end.To) // the job shrank
			}
			held[node] = []metric.Span{span}
		}
	}
	return held
}

// shareOut returns a span for each node of an allocation, with what the node
// has said of its share, or else an equal part of what the others leave.
func shareOut(a *metric.Accounting, known map[string]metric.Span) []metric.Span {
	nodes := nodesOf(a)
	spans := make([]metric.Span, len(nodes))
	for i, node := range nodes {
		details := known[node]
		spans[i].Node = node
		spans[i].TakeDetails(&details)
	}
	divide(spans, a.CPUs, func(s *metric.Span) *int { return &s.CPUs })
	divide(spans, a.GPUs, func(s *metric.Span) *int { return &s.GPUs })
	divide(spans, a.MemoryBytes, func(s *metric.Span) *uint64 { return &s.MemoryBytes })
	return spans
}

func divide[T int | uint64](spans []metric.Span, total T, amount func(*metric.Span) *T) {
	var taken, waiting T
	for i := range spans {
		taken += *amount(&spans[i])
		if *amount(&spans[i]) == 0 {
			waiting++
		}
	}
	if waiting == 0 || taken == total {
		return
	}
	left := total - taken
	if taken > total { // nodes that do not confine a job report all that they have
		left = total / T(len(spans)) * waiting
	}
	for i := range spans {
		if share := amount(&spans[i]); *share == 0 {
			*share = (left + waiting - 1) / waiting
			left, waiting = left-*share, waiting-1
		}
	}
}

// setSpans gives the run the spans in which it was seen, and between them the
// rest of the time for which it held each node. Those spans are sorted by node.
func (r *Run) setSpans(seen []metric.Span, held map[string][]metric.Span) {
	byNode := map[string][]metric.Span{}
	for node := range held {
		byNode[node] = nil
	}
	for first, end := 0, 1; first < len(seen); end++ {
		if end == len(seen) || seen[end].Node != seen[first].Node {
			byNode[seen[first].Node], first = seen[first:end], end
		}
	}
	r.Spans = make([]metric.Span, 0, len(byNode))
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		own := byNode[node]
		// A silent node's span runs on, so that its silence counts against coverage.
		if n := len(own) - 1; n >= 0 && own[n].Open && r.End.Sub(own[n].To) > edgeSlack {
			own[n].To = r.End
		}
		var rest []metric.Span
		for _, holding := range held[node] {
			rest = append(rest, subtract(holding, own)...)
		}
		for len(own)+len(rest) > 0 {
			var span metric.Span
			if len(own) == 0 || len(rest) > 0 && rest[0].From < own[0].From {
				span, rest = rest[0], rest[1:]
				span.Unreported = true
			} else {
				span, own = own[0], own[1:]
				fillAllocation(&span, held[node])
			}
			if span.SharedWith != "" {
				if r.sharedWith == nil {
					r.sharedWith = map[int]string{}
				}
				r.sharedWith[len(r.Spans)] = span.SharedWith
			}
			// Users may not learn of others' jobs.
			span.Cluster, span.Job, span.SharedWith = r.Cluster, r.ID, ""
			span.Form = metric.RequestForm{}
			r.Spans = append(r.Spans, span)
		}
	}
}

// subtract returns the stretches of a holding that the node's own spans leave.
func subtract(holding metric.Span, own []metric.Span) (rest []metric.Span) {
	if len(own) == 0 {
		return []metric.Span{holding}
	}
	var ran time.Duration
	for i := range own {
		ran += own[i].To.Sub(own[i].From)
	}
	if len(own) == 1 && (ran-holding.To.Sub(holding.From)).Abs() <= edgeSlack {
		return nil // all of it, by another clock
	}
	keep := func(from, to metric.Time) {
		if to.Sub(from) > edgeSlack {
			part := holding
			part.From, part.To, part.Open = from, to, holding.Open && to == holding.To
			rest = append(rest, part)
		}
	}
	from := holding.From
	for i := range own {
		keep(from, min(own[i].From, holding.To))
		from = max(from, own[i].To)
	}
	keep(from, holding.To)
	return rest
}

func fillAllocation(span *metric.Span, holdings []metric.Span) {
	for i := range holdings {
		if h := &holdings[i]; h.To > span.From || i == len(holdings)-1 {
			span.CPUs, span.GPUs = cmp.Or(span.CPUs, h.CPUs), cmp.Or(span.GPUs, h.GPUs)
			span.MemoryBytes = cmp.Or(span.MemoryBytes, h.MemoryBytes)
			return
		}
	}
}

// steps returns the run's steps, with the nodes' times and the scheduler's names.
func (d *runBuilder) steps(job *metric.Job) []metric.Step {
	byID := map[string]*metric.Step{}
	for i := range d.spans {
		span := &d.spans[i]
		if span.Step == "" {
			continue
		}
		step := byID[span.Step]
		if step == nil {
			step = &metric.Step{ID: span.Step, Start: span.From}
			byID[span.Step] = step
		}
		step.Name, step.Nodes = cmp.Or(step.Name, span.Name), append(step.Nodes, span.Node)
		step.Start, step.End, step.Running = min(step.Start, span.From), max(step.End, span.To), step.Running || span.Open
	}
	// Of the scheduler's words on a step, the last comes first.
	told := map[string]bool{}
	for i := range slices.Backward(d.phases) {
		for _, s := range d.phases[i].Steps {
			step := byID[s.ID]
			switch {
			case step == nil:
				s.Nodes = slices.Clone(s.Nodes)
				byID[s.ID] = &s
			case !told[s.ID]:
				step.Name, step.Nodes = cmp.Or(s.Name, step.Name), append(step.Nodes, s.Nodes...)
				if step.Running && !s.Running {
					step.End, step.Running = max(step.Start, s.End), false
				}
			}
			told[s.ID] = true
		}
	}
	var steps []metric.Step
	for _, step := range byID {
		if step.Running {
			step.End, step.Running = max(step.Start, job.End), job.Running
		}
		slices.Sort(step.Nodes)
		step.Nodes = slices.Compact(step.Nodes)
		steps = append(steps, *step)
	}
	slices.SortFunc(steps, func(a, b metric.Step) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.ID, b.ID)) })
	return steps
}
