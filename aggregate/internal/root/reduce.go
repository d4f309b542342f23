package root

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"strobe/aggregate/internal/reduce"
	"strobe/metric"
	"strobe/store"
	"strobe/transport"
)

// statePeriod is the span of the windows whose merge states are stored, and read back, together.
const statePeriod = time.Minute

// Reduce implements transport.Sink.
func (r *Root) Reduce(ctx context.Context, message transport.Partial, done func(bool)) error {
	r.fence.Lock()
	defer r.fence.Unlock()
	plan, err := r.windowCache.plan(message.Rule)
	if err != nil {
		return err
	}
	partial, err := plan.ParsePartial(message.Data)
	if err != nil {
		return err
	}
	step := &store.Reduction{Rule: plan.Name, Tables: map[string][]metric.Table{}, MergeStates: map[metric.Time][]byte{}}
	step.From = r.contributors(plan, message.From)
	if len(step.From) < len(message.From) {
		done(false)
		return nil
	}
	err = r.count(plan, partial, step)
	if err == nil {
		err = r.store.AppendReduction(ctx, step, func() { done(true) })
	}
	if err != nil {
		r.windowCache = windowCache{} // it has counted what the store has not
	}
	return err
}

// contributors returns those whose session has not ended, or been replaced by a newer one.
func (r *Root) contributors(plan *reduce.Plan, from []transport.Contributor) (current []store.Contributor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range from {
		s := c.Session.(*session)
		if s.ended {
			continue
		}
		s.recordActivity(time.Now(), c.Settled-1, plan.Window)
		s.node.active[plan.Name] = s.heard
		current = append(current, store.Contributor{Producer: s.stream.Producer, Mark: c.Mark, Settled: c.Settled})
	}
	return current
}

// count merges a partial with what its windows had, and fills in the new rows.
func (r *Root) count(plan *reduce.Plan, partial *reduce.Partial, step *store.Reduction) error {
	expected, periods := r.expected(plan), partial.Split(statePeriod)
	emit := func(node string, t *metric.Table) error {
		if r.Reduced != nil {
			r.Reduced(node, t)
		}
		var kept metric.Table
		kept.CopyFrom(t)
		step.Tables[node] = append(step.Tables[node], kept)
		return nil
	}
	for _, period := range slices.Sorted(maps.Keys(periods)) {
		if time.Since(period.UTC()) > store.RevisableFor {
			step.Gaps = append(step.Gaps, metric.Gap{From: max(0, period.Add(-plan.Window)), To: period.Add(statePeriod), Reason: metric.GapTooLate})
			continue
		}
		windows, err := r.windows(plan, period)
		if err != nil {
			return err
		}
		mergeState, err := windows.Add(periods[period], expected, emit)
		if err != nil {
			return fmt.Errorf("rule %s: %w", plan.Name, err)
		}
		if mergeState != nil {
			step.MergeStates[period] = append(plan.Fingerprint(), mergeState...)
		}
	}
	return nil
}

// expected returns how many nodes should be in each of a rule's rows now. One
// that has said goodbye, or has long been silent, is not.
func (r *Root) expected(plan *reduce.Plan) func(key string) int {
	if plan.By == metric.ByNode {
		return func(string) int { return 1 }
	}
	nodes := map[string]bool{}
	r.mu.Lock()
	for name, n := range r.nodes {
		if !n.stopped && time.Since(n.active[plan.Name]) < plan.ExpectedFor() {
			nodes[name] = true
		}
	}
	r.mu.Unlock()

	counts := map[string]int{"": len(nodes)}
	if plan.By == metric.ByJob {
		for _, n := range r.store.Nodes() {
			// A row has a job only if that has the node to itself.
			if nodes[n.Name] && len(n.Jobs) == 1 {
				counts[n.Jobs[0]]++
			}
		}
	}
	return func(key string) int {
		if _, counted := counts[key]; !counted && plan.By == metric.ByGroup {
			counts[key] = 0
			for name := range nodes {
				if plan.InGroup(name, key) {
					counts[key]++
				}
			}
		}
		return counts[key]
	}
}
