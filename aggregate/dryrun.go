package aggregate

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"strobe/aggregate/internal/policy"
	"strobe/metric"
	"strobe/store"
)

// Firing is a policy's condition having held for long enough. It is what a webhook is sent.
type Firing = policy.Firing

// DryRun returns when the named policy would have fired, without acting. It goes
// over the rows that scan gives for a query, by day and then by node.
func DryRun(ctx context.Context, config Config, name string,
	scan func(context.Context, store.Query) iter.Seq2[*metric.Series, error],
) iter.Seq2[Firing, error] {
	return func(yield func(Firing, error) bool) {
		at := slices.IndexFunc(config.Policy, func(p policy.Config) bool { return p.Name == name })
		if at < 0 {
			return
		}
		evaluator := policy.NewEvaluator(config.Policy[at])
		for s, err := range scan(ctx, store.Query{Set: config.Policy[at].Set, Metrics: evaluator.Metrics()}) {
			if err != nil {
				yield(Firing{}, err)
				return
			}
			if !evaluator.Covers(s.Node) {
				continue
			}
			row := policy.Row{Schema: s.Schema, Node: s.Node, Instance: s.Instance, Interval: s.Interval}
			for i := range s.Len() {
				row.Time, row.Offset, row.Job = s.Times[i], s.Offsets[i], s.Jobs[i]
				f, fired := evaluator.Observe(&row, func(column int) metric.Value { return s.Value(i, column) })
				if fired && !yield(f, nil) {
					return
				}
			}
		}
		if evaluator.Full {
			yield(Firing{}, fmt.Errorf("policy %s has too many series, and some were not followed; take a shorter period", name))
		}
	}
}
