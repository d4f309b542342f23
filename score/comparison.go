package score

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/score/findings"
	"strobe/score/internal/calc"
	"strobe/store"
)

// Comparison says why one run took longer than others.
type Comparison struct {
	// Slower is the run, and Than has the others, by the names that users know.
	Slower *Report `json:"-"`
	// Than has the runs that this one was slower than.
	Than []string `json:"than"`
	// Seconds is this run's length.
	Seconds float64 `json:"duration_seconds"`
	// UsualSeconds is the median of their lengths.
	UsualSeconds float64 `json:"usual_duration_seconds"`
	findings.Explanation
}

// Compare explains the latest of some runs that was slower than the rest, or returns nil if none was. It
// leaves out runs that failed or are running. One that met its time limit can only be the slower.
func Compare(reports []*Report) *Comparison {
	ended := slices.Clone(reports)
	slices.SortStableFunc(ended, func(a, b *Report) int { return cmp.Compare(a.Job.Start, b.Job.Start) })
	for _, r := range slices.Backward(ended) {
		if c := CompareWith(r, ended); c != nil {
			return c
		}
	}
	return nil
}

// CompareWith is Compare for one run. It may be among the others.
func CompareWith(r *Report, others []*Report) *Comparison {
	others = calc.Filter(others, func(other *Report) bool { return other != r && other.Job.RanToEnd() })
	timedOut := slices.ContainsFunc(r.Findings, func(f findings.Finding) bool { return f.Kind == "timeout" })
	if len(others) == 0 || !r.Job.RanToEnd() && !timedOut {
		return nil
	}
	// Of an even number it takes the shorter median, so that two slow runs beside one fast one are still slow.
	usual := -calc.Median(calc.Values(others, func(other *Report) float64 { return -other.DurationSeconds }))
	const slower, leastSeconds = 1.1, 1
	isFaster := func(seconds float64) bool { return r.DurationSeconds >= max(slower*seconds, seconds+leastSeconds) }
	if !isFaster(usual) {
		return nil
	}
	c := &Comparison{Slower: r, Seconds: r.DurationSeconds}
	var profiles []findings.Profile
	for _, other := range others {
		if isFaster(other.DurationSeconds) {
			c.Than, profiles = append(c.Than, other.Job.Label()), append(profiles, other.profile())
		}
	}
	c.UsualSeconds = calc.Median(calc.Values(profiles, func(p findings.Profile) float64 { return p.Seconds }))
	c.Explanation = findings.Explain(r.profile(), profiles)
	return c
}

// Headline is a sentence on which run was slower, and by how much.
func (c *Comparison) Headline() string {
	return fmt.Sprintf("Job %s took %s, against %s for %s.", c.Slower.Job.Label(), units.FormatSeconds(c.Seconds), units.FormatSeconds(c.UsualSeconds), words.Join(c.Than))
}

// RanToEnd reports whether the run is over, and is not known to have failed or been stopped.
func (j *JobSummary) RanToEnd() bool {
	isOr := func(text *string, want string) bool { return text == nil || *text == want }
	return !j.Running && isOr(j.State, "COMPLETED") && isOr(j.ExitCode, "0:0")
}

func (r *Report) profile() findings.Profile {
	p := findings.Profile{Seconds: r.DurationSeconds, Nodes: r.Job.Nodes, NodeCount: r.Job.CountNodes(), Conditions: r.Conditions, Findings: r.Findings}
	// A run has conditions only if enough of it was measured.
	if r.Conditions != nil {
		p.Figures = r.Digest().Figures
	}
	for _, resource := range r.Resources {
		if resource.Name == "cpu" && resource.Limit != nil {
			p.CPUs = *resource.Limit * float64(p.NodeCount)
		}
	}
	return p
}

// profileOf takes an earlier run's stored scores, or else reads its rows, as it must in a store that no root has scored.
func (s *scorer) profileOf(ctx context.Context, run *store.Run) (findings.Profile, error) {
	if d := cacheOf(ctx).storedDigest(run); d.Conditions != nil {
		return findings.Profile{Figures: d.Figures, Conditions: d.Conditions}, nil
	}
	src := s.Source
	if watch, ok := src.(*energyWatch); ok {
		src = watch.Source // how finely another run was sampled says nothing of this one
	}
	// A run from a list may not say where it shared a node.
	if view, ok := src.(store.View); ok {
		whole, err := view.Run(ctx, run.Reference())
		if err == nil && whole.Cluster == run.Cluster {
			run = &whole
		}
	}
	cfg := s.cfg
	cfg.SkipFindings = findings.Kinds()
	report, err := Compute(ctx, src, run.Job, cfg)
	if err != nil {
		return findings.Profile{}, err
	}
	return report.profile(), nil
}
