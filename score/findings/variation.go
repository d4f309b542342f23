package findings

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/score/internal/calc"
	"strobe/score/internal/history"
	"strobe/store"
)

const historyRuns = 20

// outcome is what is compared between runs.
type outcome struct {
	seconds float64
	figures Figures
}

// comparison is one way in which a run may stand out.
type comparison struct {
	resource, figure, words string
	// least is the smallest difference that matters, in the figure's unit.
	least float64
}

func (c *comparison) valueOf(o *outcome) (float64, bool) {
	if c.resource == "" {
		return o.seconds, true
	}
	value, known := o.figures[c.resource][c.figure]
	return value, known
}

// isArrayTask is for leaving those out. The tasks of an array have one name, but each has its own input.
func isArrayTask(job *metric.Job) bool {
	task, ok := job.Task()
	return ok && !task.Heterogeneous
}

// isComparable leaves out a run that failed, since it is no news that it was short. One that ran out of time may have been slow.
func (s *examiner) isComparable() bool {
	return s.IsWhole() && s.Part.Name != "" && s.Part.User != "" && (ranToEnd(s.Part) || s.timedOut()) && !isArrayTask(s.Part) && !s.isInteractive()
}

func (s *examiner) runVariation(ctx context.Context) (verdict, error) {
	if !s.isComparable() {
		return verdict{}, nil
	}
	earlier, err := s.earlierRuns(ctx, nil)
	if err != nil {
		return verdict{}, err
	}
	v := s.compareRuns(ctx, earlier, func(resource string) bool { return s.MostNodes(len(s.Resource(resource).Uses)) })
	if len(v.findings) == 0 {
		return v, nil
	}
	this := Profile{Conditions: s.conditions}
	for _, kind := range []string{slowNode, straggler, contention} {
		other, err := s.check(ctx, kind)
		if err != nil {
			return v, err
		}
		this.Findings = append(this.Findings, other.findings...)
	}
	return v, s.explainVariation(ctx, &v.findings[0], this, earlier)
}

// explainVariation adds the cause and the cost to the finding of a run that was slower. The profile has its conditions and findings.
func (s *examiner) explainVariation(ctx context.Context, f *Finding, this Profile, earlier []*store.Run) error {
	usual := f.Evidence["usual_duration_seconds"]
	if !f.has("duration_seconds") || s.Seconds() < usual {
		return nil
	}
	this.Seconds, this.Nodes, this.Figures = s.Seconds(), s.Nodes, s.Figures
	// A profile may cost as much as scoring the run, so only those nearest to the usual length are taken.
	const mostProfiles = 3
	typical := slices.Clone(earlier)
	slices.SortStableFunc(typical, func(a, b *store.Run) int {
		return cmp.Compare(math.Abs(a.RunningSeconds()-usual), math.Abs(b.RunningSeconds()-usual))
	})
	var others []Profile
	for i := range typical {
		p := Profile{Seconds: usual, Nodes: typical[i].Nodes()}
		if i < mostProfiles && this.Figures != nil {
			measured, err := s.ProfileOf(ctx, typical[i])
			if err != nil {
				return fmt.Errorf("measuring the earlier run %s: %w", typical[i].ID, err)
			}
			p.Figures, p.Conditions = measured.Figures, measured.Conditions
		}
		others = append(others, p)
	}
	e := Explain(this, others)
	evidence(e.Evidence).addTo(f.Evidence)
	*f = f.costing(s.costOfJob(1-usual/s.Seconds())).saying("%s %s", f.Message, e.Message).
		advising("%s To see two runs side by side: strobe compare %s %s", e.Advice, typical[0].ID, s.Part.ID)
	f.OtherJobs = e.OtherJobs
	if len(e.Causes) > 0 {
		f.Causes = e.Causes
	}
	if !e.SharedNodes {
		return nil
	}
	return s.nameNeighbours(ctx, f)
}

// nameNeighbours adds the jobs that ran on the same nodes at the same time.
func (s *examiner) nameNeighbours(ctx context.Context, f *Finding) error {
	for run, err := range s.Source.Runs(ctx, store.JobQuery{Nodes: s.Nodes, From: s.Part.Start, To: s.Part.End}) {
		if err != nil {
			return fmt.Errorf("listing the other jobs: %w", err)
		}
		if len(f.OtherJobs) >= MostOtherJobs {
			break
		}
		if run.ID != s.Run.ID && !slices.Contains(f.OtherJobs, run.ID) && AreNeighbours(s.Period(), metric.Period{From: run.Start, To: run.End}) {
			f.OtherJobs = append(f.OtherJobs, run.ID)
		}
	}
	return nil
}

// MostOtherJobs is how many a finding names.
const MostOtherJobs = 10

// AreNeighbours reports whether another job on the same node ran for enough of a job's time to have slowed it.
func AreNeighbours(own, other metric.Period) bool {
	const leastShare = 0.05
	return float64(own.Overlap(other.From, other.To)) > leastShare*float64(own.To-own.From)
}

// These are among a resource's Figures if it does not go by utilisation alone.
const (
	BySMActivity    = "by_sm_activity"
	ByMixedMeasures = "by_mixed_measures"
)

// comparable reports whether two runs have a resource by one measure. The same work has a higher utilisation than SM activity.
func (f Figures) comparable(other Figures, resource string) bool {
	a, b := f[resource], other[resource]
	return a[BySMActivity] == b[BySMActivity] && a[ByMixedMeasures]+b[ByMixedMeasures] == 0
}

// compareRuns goes by the run's length, and by the resources that are well measured.
func (s *examiner) compareRuns(ctx context.Context, runs []*store.Run, wellMeasured func(resource string) bool) verdict {
	var v verdict
	earlier := s.outcomes(ctx, runs)
	this := &outcome{s.Seconds(), s.Figures}
	figures := evidence{"earlier_runs": float64(len(earlier))}
	var clauses []string
	for _, c := range []*comparison{
		{"", "duration_seconds", "it took", 10},
		{"cpu", "mean_pct", "its CPU use averaged", 100 * noticeableShare},
		{"gpu", "mean_pct", "its GPU use averaged", 100 * noticeableShare},
		{"memory", "peak_pct", "its memory peaked at", 100 * noticeableShare},
	} {
		value, ok := c.valueOf(this)
		if !ok {
			continue
		}
		before := make([]float64, 0, len(earlier))
		for i := range earlier {
			if value, ok := c.valueOf(&earlier[i]); ok && s.Figures.comparable(earlier[i].figures, c.resource) {
				before = append(before, value)
			}
		}
		if float64(len(before)) < s.at.of(variationBaseline) || c.resource != "" && !wellMeasured(c.resource) {
			continue
		}
		v.checked = true
		usual := calc.Median(before)
		// Five times the median deviation is beyond three standard deviations, and one odd run does not widen it.
		spread := 5 * calc.Median(calc.Values(before, func(x float64) float64 { return math.Abs(x - usual) }))
		// A run that was stopped has shown only that it needs at least as long.
		cutShort := c.resource == "" && value < usual && s.timedOut()
		if cutShort || math.Abs(value-usual) < max(spread, s.at.of(variationGap)*usual, c.least) {
			continue
		}
		name, format := c.figure, units.FormatSeconds
		if c.resource != "" {
			name, format = c.resource+"_"+c.figure, units.FormatPercent
		}
		figures[name], figures["usual_"+name] = value, usual
		clauses = append(clauses, fmt.Sprintf("%s %s against the usual %s", c.words, format(value), format(usual)))
	}
	if len(clauses) > 0 {
		f := newFinding("", s.Nodes, s.Period(), figures)
		for i := range runs {
			f.EarlierRuns = append(f.EarlierRuns, runs[i].ID)
		}
		v.add(f.saying("This run stands out from %s of the same name and size (%s): %s.",
			words.Count(len(earlier), "earlier run"), nameRuns(f.EarlierRuns), strings.Join(clauses, "; ")).
			advising("If the input and program were the same, check that it did the same work. To see two runs side by side: strobe compare %s %s", runs[0].ID, s.Part.ID))
	}
	return v
}

func nameRuns(ids []string) string {
	const mostNamed = 3
	if len(ids) > mostNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(ids[:mostNamed], ", "), len(ids)-mostNamed)
	}
	return words.Join(ids)
}

// earlierRuns returns the user's latest that had the job's name and size, and ran to their end. visible may be nil.
func (s *examiner) earlierRuns(ctx context.Context, visible func(*metric.Job) bool) ([]*store.Run, error) {
	var runs []*store.Run
	period := metric.Period{From: max(0, s.Part.Start.Add(-history.Length)), To: s.Part.Start}
	size := sizeOf(s.Part)
	for run, err := range s.LatestRuns(ctx, history.Query{Owner: s.Part.User, Name: s.Part.Name, Period: period}) {
		if err != nil {
			return nil, fmt.Errorf("listing earlier runs: %w", err)
		}
		if visible != nil && !visible(&run.Job) {
			continue
		}
		// Texts are compared last, as fetching them from memory is most of the cost.
		if run.Start < s.Part.Start && run.End <= s.Part.Start && sizeOf(&run.Job) == size &&
			ranToEnd(&run.Job) && run.User == s.Part.User && run.Name == s.Part.Name && run.Cluster == s.Part.Cluster && !isArrayTask(&run.Job) {
			runs = append(runs, run)
			if len(runs) == historyRuns {
				break
			}
		}
	}
	return runs, nil
}

func (s *examiner) outcomes(ctx context.Context, runs []*store.Run) []outcome {
	outcomes := make([]outcome, len(runs))
	for i, run := range runs {
		// A run whose scores are missing or unreadable still has its length.
		outcomes[i] = outcome{run.RunningSeconds(), s.StoredFigures(ctx, run)}
	}
	return outcomes
}

// size is a job's number of nodes, and the most that it had of one.
type size struct{ nodes, cpus, gpus int }

func sizeOf(job *metric.Job) (of size) {
	for i := range job.Spans {
		span := &job.Spans[i]
		if i == 0 || span.Node != job.Spans[i-1].Node {
			of.nodes++
		}
		of.cpus, of.gpus = max(of.cpus, span.CPUs), max(of.gpus, span.GPUs)
	}
	return of
}
