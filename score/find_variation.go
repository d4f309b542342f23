package score

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/store"
)

const (
	historyLength = 90 * 24 * time.Hour
	historyRuns   = 20
)

// outcome is what is compared between runs.
type outcome struct {
	seconds float64
	digest  Digest
}

// comparison is one way in which a run may stand out.
type comparison struct {
	resource, figure, words string
	// least is the smallest difference that matters, in the figure's unit.
	least float64
}

func (s *scorer) valueOf(c *comparison, o *outcome) (float64, bool) {
	if c.resource == "" {
		return o.seconds, true
	}
	value, known := o.digest.Figures[c.resource][c.figure]
	return value, known && o.digest.CoveragePct != nil && *o.digest.CoveragePct >= 100*s.at[minCoverage]
}

func ranToEnd(job *metric.Job) bool {
	return !job.Running && (job.State == "" || job.State == "COMPLETED") && (job.ExitCode == "" || job.ExitCode == "0:0")
}

func (s *scorer) runVariation(ctx context.Context) (verdict, error) {
	var v verdict
	// That a run which failed was short is no news, but one that ran out of time may have been slow.
	if !s.isWhole() || s.job.Name == "" || s.job.User == "" || !ranToEnd(s.job) && s.job.State != "TIMEOUT" {
		return v, nil
	}
	earlier, err := s.earlierRuns(ctx)
	if err != nil {
		return v, err
	}
	this := &outcome{s.seconds(), s.report.Digest()}
	figures := evidence{"earlier_runs": float64(len(earlier))}
	var clauses []string
	for _, c := range []*comparison{
		{"", "duration_seconds", "it took", 10},
		{"cpu", "mean_pct", "its CPU use averaged", 100 * noticeableShare},
		{"gpu", "mean_pct", "its GPU use averaged", 100 * noticeableShare},
		{"memory", "peak_pct", "its memory peaked at", 100 * noticeableShare},
	} {
		var before []float64
		for _, o := range earlier {
			if value, ok := s.valueOf(c, o); ok {
				before = append(before, value)
			}
		}
		value, ok := s.valueOf(c, this)
		if !ok || float64(len(before)) < s.at[variationBaseline] || c.resource != "" && !s.mostNodes(len(s.resource(c.resource).uses)) {
			continue
		}
		v.checked = true
		usual := median(before)
		// Five times the median deviation is beyond three standard deviations, and one odd run does not widen it.
		spread := 5 * median(valuesOf(before, func(x float64) float64 { return math.Abs(x - usual) }))
		if math.Abs(value-usual) < max(spread, s.at[variationGap]*usual, c.least) {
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
		v.add(newFinding("", s.nodes, s.period(), figures).
			saying("This run stands out from %s of the same name and size: %s.", words.Count(len(earlier), "earlier run"), strings.Join(clauses, "; ")).
			advising("If the input and program were the same, set it beside an earlier run with strobe compare, and look for a slow node or a busy file system."))
	}
	return v, nil
}

// earlierRuns returns the user's latest that had the job's name and size, and ran to their end.
func (s *scorer) earlierRuns(ctx context.Context) ([]*outcome, error) {
	var runs []store.Run
	query := store.JobQuery{Users: []string{s.job.User}, Name: s.job.Name, From: max(0, s.job.Start.Add(-historyLength)), To: s.job.Start}
	for run, err := range store.LatestFirst(ctx, s.src.Runs, query) {
		if err != nil {
			return nil, fmt.Errorf("listing earlier runs: %w", err)
		}
		if run.User == s.job.User && run.Name == s.job.Name && run.Cluster == s.job.Cluster && run.Start < s.job.Start &&
			run.End <= s.job.Start && ranToEnd(&run.Job) && sameSize(&run.Job, s.job) {
			runs = append(runs, run)
			if len(runs) == historyRuns {
				break
			}
		}
	}
	outcomes := make([]*outcome, len(runs))
	for i, run := range runs {
		outcomes[i] = &outcome{seconds: run.End.Sub(run.Start).Seconds()}
		var digest Digest
		// A run whose scores are missing or unreadable still has its length.
		if run.Scored != nil && json.Unmarshal(run.Scored.Digest, &digest) == nil {
			outcomes[i].digest = digest
		}
	}
	return outcomes, nil
}

func sameSize(a, b *metric.Job) bool {
	size := func(job *metric.Job) [3]int {
		var cpus, gpus int
		for i := range job.Spans {
			cpus, gpus = max(cpus, job.Spans[i].CPUs), max(gpus, job.Spans[i].GPUs)
		}
		return [3]int{len(job.Nodes()), cpus, gpus}
	}
	return size(a) == size(b)
}
