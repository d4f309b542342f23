package score

import (
	"context"
	"fmt"
	"slices"

	"strobe/internal/words"
	"strobe/score/internal/measure"
)

// verdict is the outcome of looking for one kind of finding.
type verdict struct {
	// checked means that there was enough data to look.
	checked  bool
	findings []Finding
}

func (v *verdict) add(f Finding) { v.checked, v.findings = true, append(v.findings, f) }

type check struct {
	kind string
	run  func(*scorer, context.Context) (verdict, error)
}

// checks are in the order in which findings are reported: what ends a job, what
// wastes it, and then what slows it.
func checks() []check {
	return []check{
		{"out_of_memory", (*scorer).outOfMemory},
		{"memory_growth", (*scorer).memoryGrowth},
		{"memory_pressure", (*scorer).memoryPressure},
		{"idle", (*scorer).idle},
		{"imbalance", (*scorer).imbalance},
		{"mpi_imbalance", (*scorer).mpiImbalance},
		{"bad_pinning", (*scorer).badPinning},
		{"slow_node", (*scorer).slowNode},
		{"single_node_io", (*scorer).singleNodeIO},
		{"io_stall", (*scorer).ioStall},
		{"contention", (*scorer).contention},
		{"metadata_heavy", (*scorer).metadataHeavy},
		{"small_io", (*scorer).smallIO},
		{"memory_bandwidth_bound", (*scorer).bandwidthBound},
		{"run_variation", (*scorer).runVariation},
		{"fewer_nodes", (*scorer).fewerNodes},
	}
}

// Kinds returns the kinds of finding, in the order in which they are reported.
func Kinds() []string {
	var kinds []string
	for _, c := range checks() {
		kinds = append(kinds, c.kind)
	}
	return kinds
}

func (s *scorer) runChecks(ctx context.Context) error {
	for _, c := range checks() {
		if slices.Contains(s.cfg.SkipFindings, c.kind) {
			continue
		}
		v, err := c.run(s, ctx)
		if err != nil {
			return err
		}
		if v.checked {
			s.report.Checked = append(s.report.Checked, c.kind)
		}
		for _, f := range v.findings {
			f.Kind = c.kind
			s.report.Findings = append(s.report.Findings, f)
		}
	}
	return nil
}

// evidence is a finding's figures, by names that end in their unit.
type evidence map[string]float64

// newFinding leaves out evidence that JSON cannot hold.
func newFinding(resource string, nodes []string, period measure.Period, figures evidence) Finding {
	f := Finding{Resource: resource, Nodes: append([]string{}, nodes...), From: period.From, To: period.To, Evidence: map[string]float64{}}
	for name, value := range figures {
		const digits = 6
		if rounded := round(value, digits); rounded != nil {
			f.Evidence[name] = *rounded
		}
	}
	return f
}

// findingOn is a finding about some nodes, for all the time that the job held them.
func findingOn(resource string, uses []*use, figures evidence) Finding {
	var period measure.Period
	for _, u := range uses {
		period = widen(period, u.period)
	}
	return newFinding(resource, nodesOf(uses), period, figures)
}

// findingWhileActive is findingOn for the time in which the uses were not zero.
func findingWhileActive(resource string, uses []*use, figures evidence) Finding {
	var period measure.Period
	for _, u := range uses {
		period = widen(period, u.active)
	}
	return newFinding(resource, nodesOf(uses), period, figures)
}

func (f Finding) saying(format string, args ...any) Finding {
	f.Message = fmt.Sprintf(format, args...)
	return f
}

func (f Finding) advising(format string, args ...any) Finding {
	f.Advice = fmt.Sprintf(format, args...)
	return f
}

func (s *scorer) period() measure.Period { return measure.Period{From: s.job.Start, To: s.job.End} }

func nameUses(uses []*use) string { return words.Nodes(nodesOf(uses)) }
