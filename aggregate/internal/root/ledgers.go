package root

import (
	"bytes"
	"fmt"
	"slices"

	"strobe/aggregate/internal/reduce"
	"strobe/metric"
)

const (
	// keptPeriods is how many of a rule's ledgers stay in memory. The rest are
	// rebuilt from the store's notes when late data comes.
	keptPeriods = 4
	keptRules   = 1024
)

// ledgers caches each rule's plan and latest ledgers, by its definition.
type ledgers map[string]*ruleState

type ruleState struct {
	plan *reduce.Plan
	// recent has the one used last at its end.
	recent []periodLedger
}

type periodLedger struct {
	period metric.Time
	ledger *reduce.Ledger
}

func (l *ledgers) plan(definition []byte) (*reduce.Plan, error) {
	if state := (*l)[string(definition)]; state != nil {
		return state.plan, nil
	}
	plan, err := reduce.ParseDefinition(definition)
	if err != nil {
		return nil, err
	}
	if *l == nil || len(*l) >= keptRules {
		*l = ledgers{}
	}
	(*l)[string(plan.Definition())] = &ruleState{plan: plan}
	return plan, nil
}

func (r *Root) ledger(plan *reduce.Plan, period metric.Time) (*reduce.Ledger, error) {
	state := r.ledgers[string(plan.Definition())]
	found := periodLedger{period: period}
	if at := slices.IndexFunc(state.recent, func(p periodLedger) bool { return p.period == period }); at >= 0 {
		found = state.recent[at]
		state.recent = slices.Delete(state.recent, at, at+1)
	} else {
		notes, err := r.store.MergeStates(plan.Name, period)
		if err != nil {
			return nil, err
		}
		found.ledger = plan.NewLedger()
		found.ledger.WithSummaries = r.WithSummaries
		for _, note := range notes {
			if note, ours := bytes.CutPrefix(note, plan.Fingerprint()); !ours {
				r.log.Warn("a rule has had two definitions for the same minute, whose rows do not merge; give it the same on every aggregator", "rule", plan.Name)
			} else if err := found.ledger.Restore(note); err != nil {
				return nil, fmt.Errorf("the notes of rule %s for %s: %w", plan.Name, period, err)
			}
		}
	}
	state.recent = append(slices.Delete(state.recent, 0, max(0, len(state.recent)-keptPeriods+1)), found)
	return found.ledger, nil
}
