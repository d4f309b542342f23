package access

import (
	"context"
	"encoding/json"
	"iter"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/query"
	"strobe/query/local"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// scoredRun is a view of one run, with stored scores and no rows.
type scoredRun struct {
	store.View
	run store.Run
}

func (v scoredRun) Run(context.Context, string) (store.Run, error) { return v.run, nil }

func (v scoredRun) Runs(context.Context, store.JobQuery) iter.Seq2[store.Run, error] {
	return func(yield func(store.Run, error) bool) { yield(v.run, nil) }
}

func withPower(t *testing.T, length time.Duration, r score.Resource) scoredRun {
	run := store.Run{Job: metric.Job{ID: "1", End: metric.Time(0).Add(length)}}
	r.Name, r.UsageValue, r.PeakValue = power, new(100.0), new(400.0)
	scored, err := storedscore.Encode(&run, &score.Report{DurationSeconds: length.Seconds(), Resources: []score.Resource{r}}, score.Config{}, 1)
	if err != nil {
		t.Fatal(err)
	}
	run.Scored = &scored
	return scoredRun{run: run}
}

func TestStoredPeaksBelowASecondAreForAdministrators(t *testing.T) {
	for _, c := range []struct {
		role          Role
		subsecond     *bool
		shown, listed bool
	}{{Admin, new(true), true, true}, {Staff, new(true), false, false}, {Staff, nil, false, false}, {Staff, new(false), true, false}} {
		// The resolution is the coarsest, so it says nothing of a job that was sampled finely in part.
		view := withPower(t, time.Hour, score.Resource{ResolutionSeconds: new(10.0), Subsecond: c.subsecond, Limit: new(500.0), PeakPct: new(80.0), UsagePct: new(20.0)})
		source := Restrict(local.Service{View: view}, Identity{Role: c.role})
		report, err := source.Score(t.Context(), "1", score.Part{})
		if err != nil {
			t.Fatal(err)
		}
		if r := report.Resources[0]; (r.PeakValue != nil) != c.shown || (r.PeakPct != nil) != c.shown || (r.Reasons["peak_value"] == "") != c.shown || *r.UsageValue != 100 {
			t.Errorf("%+v: the scores have %+v", c, r)
		}
		page, err := source.Jobs(t.Context(), query.JobQuery{})
		if err != nil {
			t.Fatal(err)
		}
		figures := page.Jobs[0].Scores.Figures[power]
		if _, listed := figures["peak_pct"]; listed != c.listed || figures["usage_pct"] != 20 {
			t.Errorf("%+v: the list has %v", c, figures)
		}
	}
}

// With no limit, power has no percentages, and so is not in the digest.
func TestStoredPowerWithNoLimit(t *testing.T) {
	fine := score.Resource{ResolutionSeconds: new(0.1), TimelinePct: []*float64{new(25.0), nil, new(12.5)}}
	short, _ := coarseView{withPower(t, 2*time.Second, fine)}.Run(t.Context(), "1")
	if !short.Outdated || storedscore.Report(&short).Resources[0].TimelinePct[0] != nil {
		t.Error("a short job keeps its timeline, whose slices are below a second")
	}
	run, _ := coarseView{withPower(t, time.Hour, fine)}.Run(t.Context(), "1")
	if line := storedscore.Report(&run).Resources[0].TimelinePct; *line[0] != 100 || *line[2] != 50 {
		t.Errorf("a timeline of %g and %g is still relative to the peak", *line[0], *line[2])
	}
}

// A list reads a set once for several scans. But a scan of power alone gets other rows than one of power and more.
func TestListedRunsHaveTheScoresOfEachAloneWherePowerIsThinned(t *testing.T) {
	const jobs, interval = 3, 100 * time.Millisecond
	gpus := &metric.Schema{Set: "nvidia_gpu", Metrics: []metric.Metric{
		{Name: "utilization_pct", Kind: metric.Gauge, Unit: "pct"}, {Name: "power_uw", Kind: metric.Gauge, Unit: "uw"},
	}}
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	staging := testenv.Must(store.BeginImport(t.Context(), dir, log))
	for i := range jobs {
		id := strconv.Itoa(i + 1)
		testenv.Check(t, staging.AddAccounting(ranAs(id, id, "ada", "COMPLETED", 100*i, func(a *metric.Accounting) { a.GPUs = 1 })))
	}
	for at := arrayEpoch; at <= arrayEpoch+jobs*100e6; at = at.Add(interval) {
		table := metric.Table{Schema: gpus, Time: at, Interval: interval}
		row := table.Add("0000:01:00.0")
		row.SetUint(0, 90)
		row.SetUint(1, 300e6)
		testenv.Check(t, staging.AddTable("n1", &table))
	}
	testenv.Check(t, staging.Commit())
	testenv.Check(t, staging.Close())
	testenv.Check(t, store.AwaitImports(t.Context(), dir, log))
	source := Restrict(testenv.Must(local.Directory(dir, score.Config{})(t.Context())), Identity{Role: Staff})
	list := testenv.Must(source.Jobs(t.Context(), query.JobQuery{}))
	if len(list.Jobs) != jobs {
		t.Fatalf("%d jobs are listed", len(list.Jobs))
	}
	for _, listed := range list.Jobs {
		alone := testenv.Must(source.Score(t.Context(), listed.ID, score.Part{})).Digest()
		got, want := testenv.Must(json.Marshal(listed.Scores)), testenv.Must(json.Marshal(alone))
		if string(got) != string(want) || alone.EnergyJoules == nil || *alone.EnergyJoules != 30_000 {
			t.Errorf("job %s is listed with\n%s, and alone has\n%s", listed.ID, got, want)
		}
	}
}
