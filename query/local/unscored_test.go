package local

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/query"
	"strobe/score"
	"strobe/store"
)

// randomRecord is of a job that shares its owner, name and nodes with many others, and may end in any way.
func randomRecord(random *rand.Rand, id int, start metric.Time) metric.Accounting {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	a := metric.Accounting{
		Job: strconv.Itoa(id), User: pick("ada", "bob"), Name: pick("a", "b"), Submit: start - 5e6, Start: start,
		End:   start.Add(time.Duration(20+random.IntN(2)*random.IntN(100)) * time.Second),
		State: pick("COMPLETED", "COMPLETED", "COMPLETED", "COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "CANCELLED"),
		Nodes: []string{pick("n1", "n2", "n3")}, CPUs: 4, MemoryBytes: 8 << 30, TimeLimitSeconds: 7200,
	}
	switch random.IntN(12) {
	case 0:
		a.Aliases = []string{fmt.Sprint("7_", id)}
	case 1:
		a.Nodes, a.GPUs = append(a.Nodes, "n4"), 2
	case 2:
		a.Nodes, a.NodeCount = nil, 2
	case 3:
		a.SuspendedSeconds = 10
	case 4:
		a.Use = metric.AccountedUse{CPUSeconds: 30, MemoryBytes: 1 << 30}
	}
	return a
}

// importJobs makes a store of two days. Only the jobs of the second have rows.
func importJobs(t *testing.T, eachDay int) Service {
	dir, log, random := t.TempDir(), slog.New(slog.DiscardHandler), rand.New(rand.NewPCG(1, 2))
	staging, err := store.BeginImport(t.Context(), dir, log)
	testenv.Check(t, err)
	for i := range 2 * eachDay {
		a := randomRecord(random, 100+i, metric.Time(1000+i/eachDay)*24*jobHour+metric.Time(i%eachDay)*12e6)
		testenv.Check(t, staging.AddAccounting(a))
		for at := a.Start; i >= eachDay && at <= a.End && len(a.Nodes) > 0; at += 5e6 {
			table := metric.Table{Schema: jobset.Jobs, Time: at, Interval: 5 * time.Second}
			row := table.Add(a.Job)
			row.Job = a.Job
			row.SetUint(jobset.CPU, uint64(at-a.Start)*uint64(1+i%3))
			row.SetUint(jobset.Memory, uint64(1+i%5)<<28)
			row.SetUint(jobset.UsedPeak, uint64(1+i%5)<<28)
			testenv.Check(t, staging.AddTable(a.Nodes[0], &table))
		}
	}
	testenv.Check(t, staging.Commit())
	testenv.Check(t, staging.Close())
	testenv.Check(t, store.AwaitImports(t.Context(), dir, log))
	l, err := Directory(dir, score.Config{})(t.Context())
	testenv.Check(t, err)
	return l
}

func TestRunsThatAreScoredTogetherGetTheScoresOfEachAlone(t *testing.T) {
	const eachDay = 45
	l := importJobs(t, eachDay)
	alone := map[string]string{}
	for run, err := range l.View.Runs(t.Context(), store.JobQuery{}) {
		testenv.Check(t, err)
		run, err = l.View.Run(t.Context(), run.Reference())
		testenv.Check(t, err)
		report, err := score.Compute(t.Context(), l.View, run.Job, l.Config)
		testenv.Check(t, err)
		digest, _ := json.Marshal(report.Digest())
		alone[run.ID] = string(digest)
	}
	second := 1001 * 24 * jobHour
	seen := map[string]bool{}
	for period, count := range map[metric.Period]int{{To: second - 1}: eachDay, {From: second}: eachDay, {}: 2 * eachDay} {
		list, err := l.Jobs(t.Context(), query.JobQuery{JobQuery: store.JobQuery{From: period.From, To: period.To}})
		if err != nil || len(list.Damage) > 0 || len(list.Jobs) != count {
			t.Fatalf("%d jobs are listed: %v, %v", len(list.Jobs), err, list.Damage)
		}
		for _, listed := range list.Jobs {
			if got, _ := json.Marshal(listed.Scores); string(got) != alone[listed.ID] {
				t.Errorf("job %s is listed with\n%s, and alone has\n%s", listed.ID, got, alone[listed.ID])
			}
			for _, kind := range listed.Scores.Findings {
				seen[kind] = true
			}
		}
	}
	for _, kind := range []string{"failed", "timeout", "out_of_memory", "node_fault", "run_variation", "time_overrequest", "idle"} {
		if !seen[kind] {
			t.Errorf("no job has the finding %s", kind)
		}
	}
}

type arrayCounter struct {
	store.View
	lists int
}

func (v *arrayCounter) Runs(ctx context.Context, q store.JobQuery) iter.Seq2[store.Run, error] {
	if q.IDs != "" {
		v.lists++
	}
	return v.View.Runs(ctx, q)
}

func TestAnArrayIsScoredFromOneList(t *testing.T) {
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	staging, err := store.BeginImport(t.Context(), dir, log)
	testenv.Check(t, err)
	for i, state := range []string{"COMPLETED", "FAILED", "COMPLETED"} {
		testenv.Check(t, staging.AddAccounting(metric.Accounting{
			Job: strconv.Itoa(9 - i), Aliases: []string{fmt.Sprint("7_", i)}, User: "ada", State: state,
			Start: jobHour, End: 2 * jobHour, Nodes: []string{"n1"},
		}))
	}
	testenv.Check(t, staging.Commit())
	testenv.Check(t, staging.Close())
	testenv.Check(t, store.AwaitImports(t.Context(), dir, log))
	l := testenv.Must(Directory(dir, score.Config{})(t.Context()))
	view := &arrayCounter{View: l.View}
	report := testenv.Must(l.in(view).Score(t.Context(), "7", score.Part{}))
	if a := report.Array; view.lists != 1 || a.Tasks != 3 || len(a.Listed) != 1 || a.Listed[0].Scores.Findings[0] != "failed" {
		t.Errorf("%d lists give the array %+v", view.lists, a)
	}
}
