package local

import (
	"context"
	"fmt"
	"iter"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"strobe/metric"
	"strobe/query"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/score/findings"
	"strobe/store"
)

// scoredRuns is a store whose rows have all expired.
type scoredRuns []store.Run

func (scoredRuns) Sets() []string               { return nil }
func (scoredRuns) Schema(string) *metric.Schema { return nil }

func (scoredRuns) NodeNames(context.Context) (*store.NodeNames, error) {
	return &store.NodeNames{}, nil
}

func (scoredRuns) Scan(context.Context, store.Query) iter.Seq2[*metric.Series, error] {
	return func(func(*metric.Series, error) bool) {}
}

func (s scoredRuns) Run(_ context.Context, reference string) (store.Run, error) {
	id, _, _ := strings.Cut(reference, "@")
	i, err := strconv.Atoi(id)
	return s[i], err
}

func (s scoredRuns) Runs(context.Context, store.JobQuery) iter.Seq2[store.Run, error] {
	return func(yield func(store.Run, error) bool) {
		for _, run := range s {
			if !yield(run, nil) {
				return
			}
		}
	}
}

const jobHour metric.Time = 3600e6

// runsWasting returns a run of an hour for each amount. Those that waste more than 0.5 were found idle.
func runsWasting(t *testing.T, amounts ...float64) (runs scoredRuns) {
	for i, wasted := range amounts {
		start := metric.Time(i) * jobHour
		run := store.Run{Job: metric.Job{ID: strconv.Itoa(i), User: "ada", Start: start, End: start + jobHour}}
		run.Spans = []metric.Span{{Node: "n1", From: run.Start, To: run.End}}
		report := &score.Report{
			Job: score.Summarize(run.Job), DurationSeconds: 3600, WastedNodeHours: &wasted, CoveragePct: new(100.0),
			Resources: []score.Resource{{Name: "cpu", CoveragePct: new(100.0)}},
		}
		if wasted > 0.5 {
			report.Findings = []findings.Finding{{Kind: "idle"}}
		}
		scored, err := storedscore.Encode(&run, report, score.Config{FairShare: "rank"}, 1)
		if err != nil {
			t.Fatal(err)
		}
		run.Scored = &scored
		runs = append(runs, run)
	}
	return runs
}

func TestPagesFollowOneAnother(t *testing.T) {
	l := Service{View: runsWasting(t, 0.3, 0.9, 0.1, 0.7, 0.7, 0.2, 0.8, 0.4, 0.6)}
	hideSix := func(job *metric.Job) bool { return job.ID != "6" }
	for want, q := range map[string]query.JobQuery{
		"2 5 0 7 8 3 4 6 1": {Sort: "wasted_node_hours"},
		"1 4 3 8":           {Sort: "wasted_node_hours", Descending: true, Finding: "idle", Visible: hideSix},
		"0 7 8 3 4":         {Sort: "wasted_node_hours", AtLeast: new(0.3), AtMost: new(0.7)},
		"8 7 6 5 4 3 2 1 0": {Descending: true},
	} {
		var ids []string
		for q.Limit = 2; q.Offset < 12; q.Offset += q.Limit {
			page, err := l.Jobs(t.Context(), q)
			if err != nil || page.Total != len(strings.Fields(want)) {
				t.Fatalf("%+v: a total of %d, and the error %v", q, page.Total, err)
			}
			for _, job := range page.Jobs {
				ids = append(ids, job.ID)
			}
		}
		if got := strings.Join(ids, " "); got != want {
			t.Errorf("%+v: got %s, want %s", q, got, want)
		}
	}
}

func TestStoredScoresStandUnlessOverridden(t *testing.T) {
	l := Service{View: runsWasting(t, 0.25)}
	if report, err := l.Score(t.Context(), "0", score.Part{}); err != nil || orZero(report.WastedNodeHours) != 0.25 {
		t.Errorf("Score gave %+v, %v", report, err)
	}
	l.Rescore = true
	if report, err := l.Score(t.Context(), "0", score.Part{}); err != nil || report.WastedNodeHours != nil {
		t.Errorf("Rescore gave %+v, %v", report, err)
	}
}

func TestSummarySharesOutStoredTotalsWhereRowsAreGone(t *testing.T) {
	var q query.SummaryQuery
	q.From, q.To = jobHour/2, 2*jobHour
	summary, err := Service{View: runsWasting(t, 0.8, 0.3, 0.9)}.Summary(t.Context(), q)
	if err != nil || len(summary.Rows) != 1 {
		t.Fatalf("got %+v, %v", summary, err)
	}
	if row := summary.Rows[0]; row.Jobs != 2 || *row.NodeHours != 1.5 || math.Abs(*row.WastedNodeHours-0.7) > 1e-9 || row.CoreHours != nil || *row.CoveragePct != 100 {
		t.Errorf("got %+v, wasting %g", row, *row.WastedNodeHours)
	}
}

func TestAListByStartStopsCounting(t *testing.T) {
	l := Service{View: runsWasting(t, make([]float64, 1010)...)}
	for want, q := range map[string]query.JobQuery{
		"1007 1004 true":  {Descending: true, Offset: 2, Limit: 2},
		"2 1004 true":     {Offset: 2, Limit: 2},
		"1001 1010 false": {Descending: true, Offset: 8, Limit: 2},
		"0 1010 false":    {Sort: "nodes", Limit: 2},
		"1009 3 true":     {Descending: true, Limit: 2, NoTotal: true},
	} {
		page, err := l.Jobs(t.Context(), q)
		if got := fmt.Sprint(page.Jobs[0].ID, " ", page.Total, page.More); err != nil || got != want {
			t.Errorf("got %s and %v, want %s", got, err, want)
		}
	}
}

func TestFullCoverageIsExactly100(t *testing.T) {
	for seconds := range 50 {
		var group totals
		job := metric.Job{End: metric.Time(seconds+1) * 1e6}
		job.Spans = []metric.Span{{Node: "n1", To: job.End}}
		group.add(new(termsOf(&job, metric.Period{To: metric.MaxTime}, &score.Digest{CoveragePct: new(100.0)})))
		if got := *group.row("").CoveragePct; got != 100 {
			t.Errorf("%d s are covered to %v%%", seconds+1, got)
		}
	}
}

func TestSummaryCountsTheJobsThatLackEnergy(t *testing.T) {
	var group totals
	whole := score.Report{EnergyJoules: new(10.0)}
	partial := score.Report{EnergyJoules: new(5.0), EnergyBasis: score.EnergyBasis{EnergyLacks: []string{score.LacksGPUs}}}
	for _, scores := range []*score.Digest{new(whole.Digest()), new(partial.Digest()), {}, nil} {
		group.add(new(termsOf(&metric.Job{}, metric.Period{To: metric.MaxTime}, scores)))
	}
	if row := group.row(""); *row.EnergyJoules != 15 || row.JobsLackingEnergy != 3 {
		t.Errorf("%g J, and %d jobs lack some", *row.EnergyJoules, row.JobsLackingEnergy)
	}
}

// Suggestions are made anew for a reader who may see only some runs.
func TestAProvisionalLineHasNoPrematureAdviceForAnyReader(t *testing.T) {
	end := metric.TimeOf(time.Now())
	run := store.Run{Job: metric.Job{ID: "0", User: "ada", Start: end - jobHour, End: end, TimeLimitSeconds: 86400}}
	report := &score.Report{
		Job: score.Summarize(run.Job), Findings: []findings.Finding{{Kind: "idle"}, {Kind: "time_overrequest"}},
		Requests: []score.Request{{
			Resource: score.RequestTime, Requested: new(86400.0), Used: new(3600.0), Suggested: new(5400.0), Directive: new("less"),
			Basis: score.Basis{Needed: 3600, EarlierRuns: 1},
		}},
	}
	scored, err := storedscore.Encode(&run, report, score.Config{}, end)
	if err != nil {
		t.Fatal(err)
	}
	run.Scored = &scored
	for _, comparable := range []func(*metric.Job) bool{nil, func(*metric.Job) bool { return false }} {
		l := Service{View: scoredRuns{run}, Comparable: comparable, Reopen: func(context.Context) (Service, error) { return Service{}, nil }}
		list, err := l.Jobs(t.Context(), query.JobQuery{})
		if err != nil {
			t.Fatal(err)
		}
		if job := list.Jobs[0]; !job.Provisional || len(job.Scores.Findings) > 0 || job.Scores.Requests[0].Directive != nil {
			t.Errorf("provisional is %t, with %+v", job.Provisional, job.Scores)
		}
	}
}
