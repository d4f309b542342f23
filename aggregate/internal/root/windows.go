package root

import (
	"bytes"
	"fmt"
	"slices"

	"strobe/aggregate/internal/reduce"
	"strobe/metric"
)

const (
	// keptPeriods is how many periods of a rule's windows stay in memory. The rest
	// are rebuilt from the store's merge states when late data comes.
	keptPeriods = 4
	keptRules   = 1024
)

// windowCache holds each rule's plan and latest windows, by its definition.
type windowCache map[string]*ruleState

type ruleState struct {
	plan *reduce.Plan
	// recent has the one used last at its end.
	recent []periodWindows
}

type periodWindows struct {
	period  metric.Time
	windows *reduce.Windows
}

func (c *windowCache) plan(definition []byte) (*reduce.Plan, error) {
	if state := (*c)[string(definition)]; state != nil {
		return state.plan, nil
	}
	plan, err := reduce.ParseDefinition(definition)
	if err != nil {
		return nil, err
	}
	if *c == nil || len(*c) >= keptRules {
		*c = windowCache{}
	}
	(*c)[string(plan.Definition())] = &ruleState{plan: plan}
	return plan, nil
}

func (r *Root) windows(plan *reduce.Plan, period metric.Time) (*reduce.Windows, error) {
	state := r.windowCache[string(plan.Definition())]
	found := periodWindows{period: period}
	if at := slices.IndexFunc(state.recent, func(p periodWindows) bool { return p.period == period }); at >= 0 {
		found = state.recent[at]
		state.recent = slices.Delete(state.recent, at, at+1)
	} else {
		mergeStates, err := r.store.MergeStates(plan.Name, period)
		if err != nil {
			return nil, err
		}
		found.windows = plan.NewWindows()
		found.windows.WithSummaries = r.WithSummaries
		for _, mergeState := range mergeStates {
			if mergeState, ours := bytes.CutPrefix(mergeState, plan.Fingerprint()); !ours {
				r.log.Warn("a rule has had two definitions for the same minute, whose rows do not merge; give it the same on every aggregator", "rule", plan.Name)
			} else if err := found.windows.Restore(mergeState); err != nil {
				return nil, fmt.Errorf("the merge states of rule %s for %s: %w", plan.Name, period, err)
			}
		}
	}
	state.recent = append(slices.Delete(state.recent, 0, max(0, len(state.recent)-keptPeriods+1)), found)
	return found.windows, nil
}
