package jobindex

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"strobe/metric"
)

// runBuilder is a run whose spans are still being gathered.
type runBuilder struct {
	// phases are the scheduler's records, one for each size that the run had.
	phases []metric.Accounting
	// polls has something of each record that went into those.
	polls []poll
	spans []metric.Span
	// user and uid are the owner's, as far as the records and spans tell.
	user, uid string
	attempt   int
	// from, to and open sum up the spans, and nodes has those with a span of some length.
	from, to metric.Time
	open     bool
	nodes    map[string]bool
}

// buildersOf makes a builder for each run that the scheduler has told of.
func buildersOf(records []metric.Accounting) []*runBuilder {
	// After a resize, sacct keeps a run's Start, and gives the moment as its Submit.
	resized := map[metric.Time]bool{}
	for i := range records {
		resized[records[i].Start] = resized[records[i].Start] || records[i].State == metric.StateResizing
	}
	for i := range records {
		a := &records[i]
		a.Aliases, a.Steps = slices.Clip(a.Aliases), slices.Clip(a.Steps) // complete must not append to the caller's
		if resized[a.Start] {
			a.Start = min(max(a.Start, a.Submit), a.End)
		}
	}
	slices.SortFunc(records, compareAccounting)
	var builders []*runBuilder
	for _, a := range records {
		if len(builders) == 0 || !builders[len(builders)-1].takeRecord(a) {
			builders = append(builders, &runBuilder{phases: []metric.Accounting{a}, attempt: a.Attempt})
		}
		d := builders[len(builders)-1]
		d.polls = append(d.polls, pollOf(&a))
		d.user, d.uid = cmp.Or(d.user, a.User), cmp.Or(d.uid, a.UID)
	}
	for _, d := range builders {
		for i := range d.phases[1:] {
			d.phases[i].End, d.phases[i].Running = d.phases[i+1].Start, false
		}
	}
	return builders
}

// compareAccounting sorts by start and attempt, and then puts the most final record first.
func compareAccounting(a, b metric.Accounting) int {
	order := cmp.Or(cmp.Compare(a.Start, b.Start), compareBool(a.Attempt == 0, b.Attempt == 0), cmp.Compare(a.Attempt, b.Attempt),
		compareFinality(&a, &b))
	if order != 0 {
		return order
	}
	return cmp.Compare(fmt.Sprint(b), fmt.Sprint(a))
}

// compareFinality puts first, of two records of one run and size, that which was made later.
func compareFinality(a, b *metric.Accounting) int {
	return cmp.Or(compareBool(a.Running, b.Running), cmp.Compare(b.End, a.End), cmp.Compare(b.SuspendedSeconds, a.SuspendedSeconds),
		compareBool(a.ExitCode == "", b.ExitCode == ""))
}

func (d *runBuilder) takeRecord(a metric.Accounting) bool {
	if otherAttempt(d.attempt, a.Attempt) {
		return false
	}
	last := &d.phases[len(d.phases)-1]
	resized := slices.ContainsFunc(d.phases, func(p metric.Accounting) bool {
		return p.State == metric.StateResizing && a.Start <= p.End.Add(edgeSlack)
	})
	switch {
	case a.Start == last.Start && compareFinality(&a, last) < 0:
		// A record with no attempt sorts last, and may still be the last word.
		complete(&a, last)
		*last = a
	case a.Start.Sub(last.Start) < time.Second:
		complete(last, &a)
	case resized:
		d.phases = append(d.phases, a)
	default:
		return false
	}
	d.attempt = cmp.Or(d.attempt, a.Attempt)
	return true
}

func otherAttempt(a, b int) bool { return a != 0 && b != 0 && a != b }

// otherUID allows for a node that takes a job for root's until the user's first process has started.
func otherUID(a, b string) bool { return a != b && a != "" && b != "" && a != "0" && b != "0" }

// otherOwner reports whether two reports are of different users' jobs.
func otherOwner(user, uid string, span *metric.Span) bool {
	if user != "" && span.User != "" && (uid == "" || span.UID == "") {
		return user != span.User
	}
	return otherUID(uid, span.UID) || user != "" && span.User != "" && user != span.User && uid != span.UID
}

// complete takes what a lacks from an earlier record of the same run.
func complete(a, earlier *metric.Accounting) {
	a.User, a.UID, a.Name = cmp.Or(a.User, earlier.User), cmp.Or(a.UID, earlier.UID), cmp.Or(a.Name, earlier.Name)
	a.Account, a.Partition = cmp.Or(a.Account, earlier.Account), cmp.Or(a.Partition, earlier.Partition)
	if a.Running == earlier.Running {
		a.State, a.ExitCode = cmp.Or(a.State, earlier.State), cmp.Or(a.ExitCode, earlier.ExitCode)
	}
	a.Submit, a.TimeLimitSeconds = cmp.Or(a.Submit, earlier.Submit), cmp.Or(a.TimeLimitSeconds, earlier.TimeLimitSeconds)
	a.CPUs, a.GPUs = cmp.Or(a.CPUs, earlier.CPUs), cmp.Or(a.GPUs, earlier.GPUs)
	a.NodeCount, a.NoGPUs = cmp.Or(a.NodeCount, earlier.NodeCount), a.NoGPUs || earlier.NoGPUs
	// A record has only the steps of the period that was asked about.
	a.Ranks = max(a.Ranks, earlier.Ranks)
	a.MemoryBytes = cmp.Or(a.MemoryBytes, earlier.MemoryBytes)
	a.Form.Complete(earlier.Form)
	a.Use.Complete(earlier.Use)
	a.Aliases, a.Steps = append(a.Aliases, earlier.Aliases...), append(a.Steps, earlier.Steps...)
	if len(a.Nodes) == 0 {
		a.Nodes = earlier.Nodes
	}
}

// allocated returns the run's time according to the scheduler.
func (d *runBuilder) allocated() (from, to metric.Time, running bool) {
	last := &d.phases[len(d.phases)-1]
	return d.phases[0].Start, last.End, last.Running
}

// place adds a span to the builder that it fits best, or to a new one.
func place(builders []*runBuilder, span metric.Span) []*runBuilder {
	if span.Inferred && cutInferred(builders, span) {
		return builders
	}
	var chosen *runBuilder
	var best time.Duration
	for _, d := range builders {
		if fit, ok := d.fit(&span); ok && (chosen == nil || fit > best) {
			chosen, best = d, fit
		}
	}
	if chosen == nil {
		chosen = &runBuilder{}
		builders = append(builders, chosen)
	}
	chosen.add(span)
	return builders
}

// joinSkewed gives a run of the scheduler's what its nodes reported by clocks that were minutes off.
// Left apart, those spans would be a second run, and be billed twice.
func joinSkewed(builders []*runBuilder) []*runBuilder {
	var kept []*runBuilder
	for _, d := range builders {
		i := slices.IndexFunc(kept, func(told *runBuilder) bool { return told.lacks(d) })
		if i < 0 {
			kept = append(kept, d)
			continue
		}
		for _, span := range d.spans {
			kept[i].add(span)
		}
	}
	return kept
}

// lacks reports whether other has no record of its own, and is what d's nodes have not reported of d.
func (d *runBuilder) lacks(other *runBuilder) bool {
	if len(d.phases) == 0 || len(other.phases) > 0 || otherAttempt(d.attempt, other.attempt) {
		return false
	}
	from, to, running := d.allocated()
	sameLength := (other.to.Sub(other.from) - to.Sub(from)).Abs() <= edgeSlack
	if running || other.open || !sameLength || other.from.Sub(from).Abs() > inferredSlack {
		return false
	}
	return !slices.ContainsFunc(other.spans, func(span metric.Span) bool {
		return span.Inferred || d.nodes[span.Node] || !d.wasGiven(span.Node) || otherUID(d.uid, span.UID)
	})
}

// wasGiven reports whether the scheduler gave the run a node.
func (d *runBuilder) wasGiven(node string) bool {
	return slices.ContainsFunc(d.phases, func(a metric.Accounting) bool { return slices.Contains(a.Nodes, node) })
}

// cutInferred shares a span out among the scheduler's runs, since tags do not show a requeue.
func cutInferred(builders []*runBuilder, span metric.Span) (placed bool) {
	for _, d := range builders {
		if len(d.phases) == 0 {
			continue
		}
		from, to, running := d.allocated()
		if running {
			to = max(to, span.To)
		}
		if overlap(span.From, span.To, from, min(to, reach(&d.phases[len(d.phases)-1]))) >= 0 {
			part := span
			part.From, part.To = max(span.From, from), min(span.To, to)
			d.add(part)
			placed = true
		}
	}
	return placed
}

func (d *runBuilder) add(span metric.Span) {
	if len(d.spans) == 0 {
		d.from, d.nodes = span.From, map[string]bool{}
	}
	d.spans, d.attempt = append(d.spans, span), cmp.Or(d.attempt, span.Attempt)
	d.user = cmp.Or(d.user, span.User)
	if d.uid == "" || d.uid == "0" {
		d.uid = cmp.Or(span.UID, d.uid)
	}
	d.from, d.to, d.open = min(d.from, span.From), max(d.to, span.To), d.open || span.Open
	d.nodes[span.Node] = d.nodes[span.Node] || !isEndOnly(&span)
}

// isEndOnly reports whether a node has said no more than that the job ended.
func isEndOnly(span *metric.Span) bool { return span.From == span.To && !span.Open && !span.Inferred }

// isResumed reports whether a node that ran the job has forgotten since when.
func isResumed(span *metric.Span) bool { return isEndOnly(span) && !span.Unused && span.Step == "" }

// fit says whether a span may be part of the run. The greater fit is the better.
func (d *runBuilder) fit(span *metric.Span) (fit time.Duration, ok bool) {
	if otherAttempt(d.attempt, span.Attempt) {
		return 0, false
	}
	// IDs are reused. Only the scheduler's word outweighs a different owner, as it may spell the name otherwise.
	if otherOwner(d.user, d.uid, span) && !d.wasGiven(span.Node) {
		return 0, false
	}
	from, to := d.from, d.to
	if len(d.phases) == 0 {
		fit = overlap(span.From, span.To, from, to)
		lenient := d.open || isEndOnly(span) || span.Step != "" || span.Attempt != 0 && span.Attempt == d.attempt
		// A short job on a node whose clock is a little off.
		skewed := !d.nodes[span.Node] && fit >= -edgeSlack
		ok = fit >= 0 || skewed || lenient && fit >= -reportSlack
	} else {
		var running bool
		from, to, running = d.allocated()
		if running {
			to = max(to, d.to)
			fit = overlap(span.From, span.To, from, to)
			ok = span.To >= from.Add(-reportSlack) && span.From <= max(reach(&d.phases[len(d.phases)-1]), to.Add(reportSlack))
		} else {
			fit = overlap(span.From, span.To, from, to.Add(time.Second))
			mostly := 2*fit >= min(span.To.Sub(span.From), to.Add(time.Second).Sub(from))
			near := span.From >= from.Add(-reportSlack) && span.To <= to.Add(reportSlack)
			again := fit < 0 && d.nodes[span.Node] && span.Step == "" && !isEndOnly(span)
			ok = mostly || near && !again
		}
	}
	if isEndOnly(span) && span.Step == "" {
		fit = -span.To.Sub(to).Abs()
	}
	// A step does not name its owner, so of two runs at one time it goes with that on its node.
	if span.Step != "" && fit >= 0 && d.nodes[span.Node] {
		fit += edgeSlack
	}
	return fit, ok
}

// joinOnNodes makes one span of those that say the same of one node: a span
// that was reported again, or by both a hook and its cgroup. It reorders spans.
func joinOnNodes(spans []metric.Span) []metric.Span {
	sortSpans(spans, compareSpans)
	joined := spans[:0]
	for _, span := range spans {
		if len(joined) == 0 || !continues(&joined[len(joined)-1], &span) {
			joined = append(joined, span)
			continue
		}
		last := &joined[len(joined)-1]
		if span.To >= last.To {
			last.Open, last.EndUnseen = span.Open, span.EndUnseen
		}
		last.To, last.Unused = max(last.To, span.To), last.Unused && span.Unused
		last.ClockStepped = last.ClockStepped || span.ClockStepped
		joinSharing(last, &span)
		last.TakeDetails(&span)
	}
	return joined
}

// joinSharing keeps the names of the other jobs only while they explain all the sharing.
func joinSharing(s, later *metric.Span) {
	switch {
	case !later.Shared:
	case !s.Shared:
		s.Shared, s.SharedWith = true, later.SharedWith
	case s.SharedWith == "" || later.SharedWith == "":
		s.SharedWith = ""
	default:
		s.SharedWith += " " + later.SharedWith
	}
}

// sortSpans is stable, and moves each span once, as they are large.
func sortSpans(spans []metric.Span, compare func(a, b *metric.Span) int) {
	if len(spans) < 2 {
		return
	}
	order := make([]int, len(spans))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Or(compare(&spans[i], &spans[j]), i-j) })
	// Each cycle of the order is walked once. A place that has its span is marked with its own number.
	for start := range order {
		if order[start] == start {
			continue
		}
		first, at := spans[start], start
		for order[at] != start {
			from := order[at]
			spans[at], order[at] = spans[from], at
			at = from
		}
		spans[at], order[at] = first, at
	}
}

// compareSpans puts a later report of a span after an earlier one.
func compareSpans(a, b *metric.Span) int {
	if a.Node != b.Node {
		return cmp.Compare(a.Node, b.Node)
	}
	order := cmp.Or(cmp.Compare(a.Step, b.Step), compareBool(a.Inferred, b.Inferred),
		cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To), compareBool(b.Open, a.Open))
	if order != 0 || *a == *b {
		return order
	}
	return cmp.Compare(fmt.Sprint(*a), fmt.Sprint(*b))
}

func continues(last, span *metric.Span) bool {
	reach := last.To
	if span.Inferred {
		reach = reach.Add(inferredSlack)
	} else if isResumed(span) && last.ExitCode == "" {
		reach = reach.Add(resumeSlack)
	}
	return last.Node == span.Node && last.Step == span.Step && last.Inferred == span.Inferred &&
		span.From <= reach && !otherAttempt(last.Attempt, span.Attempt)
}
