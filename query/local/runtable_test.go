package local_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"strobe/internal/disk"
	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/query"
	"strobe/query/access"
	"strobe/query/local"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/score/findings"
	"strobe/store"
)

var (
	quiet = slog.New(slog.DiscardHandler)
	check = testenv.Check
	// The history lasts for a few days on either side of a month's end.
	historyStart = metric.TimeOf(time.Date(2025, 1, 29, 0, 0, 0, 0, time.UTC))
)

const historyLength = 6 * 24 * time.Hour

// history is a store to which all kinds of things happen.
type history struct {
	t       *testing.T
	random  *rand.Rand
	dir     string
	records []metric.Accounting
	epochs  int
}

func newHistory(t *testing.T, seed uint64, jobs int) *history {
	h := &history{t: t, random: rand.New(rand.NewPCG(seed, 1)), dir: t.TempDir()}
	h.addJobs(jobs)
	h.score()
	h.tabulate()
	return h
}

func pick[T any](h *history, choices ...T) T { return choices[h.random.IntN(len(choices))] }

func (h *history) moment() metric.Time {
	return historyStart.Add(time.Duration(h.random.Int64N(int64(historyLength)))).Truncate(pick(h, time.Second, time.Hour))
}

func (h *history) write(config store.Config, do func(w *store.Writer)) {
	w := testenv.Must(store.OpenOn(disk.OS(h.dir), config, quiet))
	do(w)
	check(h.t, w.Close(h.t.Context()))
}

func (h *history) newRecord() metric.Accounting {
	user, start := h.random.IntN(4), h.moment()
	a := metric.Accounting{
		Job: strconv.Itoa(len(h.records)), User: []string{"ada", "bob", "zyxwv", ""}[user], UID: strconv.Itoa(1000 + user),
		Account: pick(h, "physics", "chem", ""), Partition: pick(h, "short", "gpu", ""), Name: pick(h, "lmp", "wrf"),
		State: pick(h, "COMPLETED", "FAILED"), CPUs: pick(h, 0, 8, 8), GPUs: pick(h, 0, 2), NoGPUs: true, MemoryBytes: pick[uint64](h, 1<<30, 1<<33),
		Start: start, End: start.Add(pick(h, 0, time.Second/2, time.Minute, time.Hour, 5*time.Hour, 50*time.Hour)),
		Nodes: pick(h, nil, []string{"n1"}, []string{"n2"}, []string{"n2", "n3"}, []string{"old"}),
	}
	switch h.random.IntN(12) {
	case 0:
		a.Running, a.State = true, metric.StateRunning
	case 1:
		a.Aliases = []string{"9000_" + a.Job}
	case 2:
		a.Job = strconv.Itoa(h.random.IntN(len(h.records) + 1)) // an ID is used again
	case 3:
		a.SuspendedSeconds = int(a.End.Sub(a.Start).Seconds() / 4)
	}
	return a
}

// appendJobs also has n1 report the jobs that ran on it.
func (h *history) appendJobs(w *store.Writer, records []metric.Accounting) {
	batch := &metric.Batch{First: 1, Last: 1}
	for _, a := range records {
		if slices.Contains(a.Nodes, "n1") {
			span := metric.Span{Job: a.Job, Node: "n1", From: a.Start, To: a.End, Open: a.Running, CPUs: 4, Application: pick(h, "", "python")}
			batch.Spans = append(batch.Spans, span)
			if a.SuspendedSeconds > 0 {
				span.Suspended, span.To = true, a.Start.Add(time.Duration(a.SuspendedSeconds)*time.Second)
				batch.Spans = append(batch.Spans, span)
			}
		}
	}
	h.epochs++
	producer := metric.Producer{Node: "n1", Epoch: strconv.Itoa(h.epochs), Started: historyStart + metric.Time(h.epochs)}
	check(h.t, errors.Join(w.Append(h.t.Context(), producer, batch, func(uint64) {}), w.AppendAccounting(h.t.Context(), records...)))
}

func (h *history) addJobs(count int) {
	for range count {
		h.records = append(h.records, h.newRecord())
	}
	h.write(store.DefaultConfig(h.dir), func(w *store.Writer) { h.appendJobs(w, h.records[len(h.records)-count:]) })
}

// lateRecords end some jobs, and move the ends of others to other days.
func (h *history) lateRecords() (late []metric.Accounting) {
	for range 8 {
		a := pick(h, h.records...)
		a.Running, a.State, a.End = false, "TIMEOUT", a.End.Add(pick(h, time.Minute, 30*time.Hour))
		late = append(late, a)
	}
	return late
}

// score scores most of the runs that lack scores, and a few others again.
func (h *history) score() {
	var records []metric.Scored
	for run, err := range testenv.Must(store.OpenReader(h.dir)).Runs(h.t.Context(), store.JobQuery{}) {
		check(h.t, err)
		if isScored := storedscore.Listed(&run) != nil; run.Running || isScored != (h.random.IntN(15) == 0) {
			continue
		}
		figure := func() *float64 {
			return pick(h, nil, new(50.0), new(100*h.random.Float64()), new(100*h.random.Float64()))
		}
		report := &score.Report{
			Job: score.Summarize(run.Job), DurationSeconds: run.RunningSeconds(),
			WastedNodeHours: figure(), EnergyJoules: figure(), CoveragePct: figure(),
			EnergyBasis: score.EnergyBasis{EnergyLacks: pick(h, nil, []string{score.LacksGPUs})},
			Findings:    pick(h, nil, []findings.Finding{{Kind: "idle"}}),
		}
		for _, name := range []string{"cpu", "memory", "gpu", "power"} {
			report.Resources = append(report.Resources, score.Resource{
				Name: name, CoveragePct: report.CoveragePct, MeanPct: figure(), PeakPct: figure(), Shared: h.random.IntN(5) == 0,
			})
		}
		records = append(records, testenv.Must(storedscore.Encode(&run, report, score.Config{}, metric.TimeOf(time.Now()))))
	}
	h.write(store.DefaultConfig(h.dir), func(w *store.Writer) { check(h.t, w.AppendScored(h.t.Context(), records...)) })
}

func (h *history) tabulate() { check(h.t, store.UpdateRunTable(h.t.Context(), h.dir, local.Figurer())) }

func (h *history) tableFiles() []string {
	return testenv.Must(filepath.Glob(filepath.Join(h.dir, "jobs/runs/*")))
}

// shareFromTable returns the part of all runs that a listing does not read from the log.
func (h *history) shareFromTable() float64 {
	var rows, all float64
	for row, err := range store.RunRows(h.t.Context(), testenv.Must(store.OpenReader(h.dir)), store.JobQuery{}, store.RunColumns{}) {
		check(h.t, err)
		all++
		if row.Run == nil {
			rows++
		}
	}
	return rows / all
}

func (h *history) filters() (q store.JobQuery) {
	if h.random.IntN(3) == 0 {
		q.From = h.moment()
		q.To = pick(h, 0, q.From.Add(time.Hour), q.From.Add(60*time.Hour))
	}
	switch h.random.IntN(14) {
	case 0:
		q.Users = []string{"ada", "1003"}
	case 1:
		q.Accounts, q.Name = []string{"physics"}, "lmp"
	case 2:
		q.Partitions, q.States = []string{"gpu"}, "FAILED,RUNNING"
	case 3:
		q.Search = pick(h, "9000_", "pyth")
	case 4:
		q.Nodes = []string{"n3", "old"}
	case 5:
		q.Running = new(h.random.IntN(2) == 0)
	}
	return q
}

// logOnly hides all of a view but its interface.
type logOnly struct{ store.View }

// compare asks some questions with the table and without it.
func (h *history) compare(after string) {
	h.t.Helper()
	reader, ctx := testenv.Must(store.OpenReader(h.dir)), h.t.Context()
	ask := func(question any, id access.Identity, answer func(query.Service) (any, error)) {
		h.t.Helper()
		got, gotErr := answer(access.Restrict(local.Service{View: reader}, id))
		want, wantErr := answer(access.Restrict(local.Service{View: logOnly{reader}}, id))
		check(h.t, errors.Join(gotErr, wantErr))
		if text, wanted := testenv.Must(json.Marshal(got)), testenv.Must(json.Marshal(want)); !bytes.Equal(text, wanted) {
			h.t.Fatalf("after %s, %+v as %s (-log +table):\n%s", after, question, id.Role, cmp.Diff(string(wanted), string(text)))
		}
	}
	for range 2 {
		id := access.Identity{User: "bob", Accounts: []string{"chem"}, Role: pick(h, access.Admin, access.Admin, access.Staff, access.Lead)}
		summary := query.SummaryQuery{JobQuery: h.filters(), By: pick(h, "user", "account", "partition", "application")}
		ask(summary, id, func(s query.Service) (any, error) { return s.Summary(ctx, summary) })

		list := query.JobQuery{
			JobQuery: h.filters(), Descending: h.random.IntN(2) == 0, Limit: pick(h, 3, 10), Offset: pick(h, 0, 0, 4), Finding: pick(h, "", "", "idle"),
			Sort: pick(h, "start", "end", "duration", "nodes", "wasted_node_hours", "energy_joules", "cpu.mean_pct", "power.peak_pct"),
		}
		if query.IsFigure(list.Sort) {
			list.AtLeast = pick(h, nil, new(50.0))
		}
		ask(list, id, func(s query.Service) (any, error) { return s.Jobs(ctx, list) })
	}
	use := query.UsageQuery{From: h.moment(), To: historyStart.Add(2 * historyLength), By: pick(h, query.ByNode, query.ByPartition), Overview: true}
	ask(use, access.Identity{Role: access.Staff}, func(s query.Service) (any, error) { return s.Usage(ctx, use) })
}

func rowAt(moment metric.Time) *metric.Table {
	table := &metric.Table{Schema: &metric.Schema{Set: "load", Metrics: []metric.Metric{metric.NewGauge("load1_tasks", "tasks", "")}}, Time: moment}
	table.Add("").SetUint(0, 1)
	return table
}

// importRows puts the scores of some runs out of date.
func (h *history) importRows() {
	in := testenv.Must(store.BeginImport(h.t.Context(), h.dir, quiet))
	check(h.t, errors.Join(in.AddTable("n2", rowAt(h.moment())), in.Commit(), in.Close(), store.AwaitImports(h.t.Context(), h.dir, quiet)))
}

func TestTheRunTableGivesTheAnswersOfTheLog(t *testing.T) {
	h := newHistory(t, 1, 80)
	// Each change is seen first beside the old table, and then in the new one.
	for _, change := range []struct {
		name  string
		apply func()
	}{
		{"the loss of the table", func() { check(t, os.RemoveAll(filepath.Join(h.dir, "jobs/runs"))) }},
		{"new jobs", func() { h.addJobs(10) }},
		{"late records", func() {
			h.write(store.DefaultConfig(h.dir), func(w *store.Writer) {
				h.appendJobs(w, h.lateRecords())
				h.compare("records in the journal")
			})
		}},
		{"scoring again", h.score},
		{"an import", h.importRows},
		{"a rename", func() { check(t, store.RenameNode(t.Context(), h.dir, "old", "n3")) }},
	} {
		change.apply()
		h.compare(change.name)
		h.tabulate()
		h.compare(change.name + " and an update")
		if share := h.shareFromTable(); share < 0.7 {
			t.Errorf("after %s, the table gives only %.2f of the runs", change.name, share)
		}
	}
}

func TestManyCutRunsAddUpAsEachDoesAlone(t *testing.T) {
	const jobs = 150
	h := &history{t: t, random: rand.New(rand.NewPCG(2, 1)), dir: t.TempDir()}
	for i := range jobs {
		a := h.newRecord()
		a.Job, a.Account, a.Start, a.End = strconv.Itoa(100+i), strconv.Itoa(100+i), historyStart.Add(time.Duration(i)*time.Second), historyStart.Add(time.Hour)
		a.Partition = "all"
		if i%3 == 0 {
			a.End = a.Start.Add(time.Minute) // which is not cut
		}
		h.records = append(h.records, a)
	}
	h.write(store.DefaultConfig(h.dir), func(w *store.Writer) { h.appendJobs(w, h.records) })
	h.score()
	h.tabulate()
	reader := testenv.Must(store.OpenReader(h.dir))
	q := query.SummaryQuery{JobQuery: store.JobQuery{To: historyStart.Add(20 * time.Minute)}, By: "account", Sort: "account"}
	all, withEnergy := testenv.Must(local.Service{View: reader}.Summary(t.Context(), q)), 0
	var nodeHours float64
	for _, row := range all.Rows {
		if row.NodeHours != nil {
			nodeHours += *row.NodeHours
		}
		q.Job = *row.Key
		alone := testenv.Must(local.Service{View: logOnly{reader}}.Summary(t.Context(), q))
		if diff := cmp.Diff(alone.Rows, []query.SummaryRow{row}); diff != "" {
			t.Fatalf("job %s (-alone +together):\n%s", q.Job, diff)
		}
		if row.EnergyJoules != nil {
			withEnergy++
		}
	}
	if len(all.Rows) != jobs || withEnergy < jobs/5 {
		t.Errorf("there are %d jobs, and %d have a share of their energy", len(all.Rows), withEnergy)
	}
	// The last digits are those of adding up in the order of starts.
	q.Job, q.By, q.Sort = "", "partition", ""
	if total := *testenv.Must(local.Service{View: reader}.Summary(t.Context(), q)).Rows[0].NodeHours; total != nodeHours {
		t.Errorf("the total is %v node-hours, not %v", total, nodeHours)
	}
}

// namesIn returns the files that hold a text.
func namesIn(t *testing.T, dir, text string) (files []string) {
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && bytes.Contains(testenv.Must(os.ReadFile(path)), []byte(text)) {
			files = append(files, path)
		}
		return err
	}))
	return files
}

func TestTheRunTableKeepsNoForgottenName(t *testing.T) {
	h := newHistory(t, 3, 40)
	if len(namesIn(t, filepath.Join(h.dir, "jobs/runs"), "zyxwv")) == 0 {
		t.Fatal("the table never had the name")
	}
	testenv.Must(store.Forget(t.Context(), h.dir, testenv.Must(store.PlanForget(t.Context(), h.dir, "zyxwv")), quiet))
	for _, when := range []string{"forgetting", "forgetting and an update"} {
		if files := namesIn(t, h.dir, "zyxwv"); len(files) > 0 {
			t.Errorf("after %s, the name is in %q", when, files)
		}
		h.compare(when)
		h.tabulate()
	}
}

func TestARootMakesTheRunTableAgainAfterForgetting(t *testing.T) {
	h := newHistory(t, 7, 350)
	config := store.DefaultConfig(h.dir)
	config.FlushInterval, config.Figurer = 20*time.Millisecond, local.Figurer()
	h.write(config, func(*store.Writer) {
		testenv.Must(store.Forget(t.Context(), h.dir, testenv.Must(store.PlanForget(t.Context(), h.dir, "zyxwv")), quiet))
		testenv.Eventually(t, "a new table", func() bool { return slices.Contains(h.tableFiles(), filepath.Join(h.dir, "jobs/runs/catalog")) })
	})
	if files := namesIn(t, h.dir, "zyxwv"); len(files) > 0 || h.shareFromTable() < 0.7 {
		t.Errorf("the name is in %q, and the table gives %.2f of the runs", files, h.shareFromTable())
	}
}

func TestARootKeepsTheRunTableThroughExpiry(t *testing.T) {
	h := newHistory(t, 4, 350)
	count := func() int {
		return testenv.Must(local.Service{View: testenv.Must(store.OpenReader(h.dir))}.Jobs(t.Context(), query.JobQuery{Sort: "end", Limit: 1})).Total
	}
	// Ages count from the latest tick of a node.
	h.write(store.DefaultConfig(h.dir), func(w *store.Writer) {
		batch, table := &metric.Batch{First: 1, Last: 1}, rowAt(metric.TimeOf(time.Now()).Truncate(time.Second))
		table.Interval = time.Second
		batch.AddTable(table)
		check(t, w.Append(t.Context(), metric.Producer{Node: "n9", Epoch: "only", Started: table.Time}, batch, func(uint64) {}))
	})
	files := h.tableFiles()
	lastDay := files[len(files)-2] // before the catalog
	wasWritten := testenv.Must(os.Stat(lastDay)).ModTime()
	before, config := count(), store.DefaultConfig(h.dir)
	config.FlushInterval, config.Figurer = 20*time.Millisecond, local.Figurer()
	config.Retention.Jobs = store.Age(time.Since(historyStart.UTC()) - 24*time.Hour)
	h.write(config, func(*store.Writer) {
		testenv.Eventually(t, "a table without the expired jobs", func() bool {
			time.Sleep(100 * time.Millisecond) // each look reads the log
			return count() < before && h.shareFromTable() > 0
		})
	})
	h.compare("expiry")
	if !testenv.Must(os.Stat(lastDay)).ModTime().Equal(wasWritten) {
		t.Errorf("%s was written again", lastDay)
	}
}

func TestARunTableIsOfNoUseToARestoredLog(t *testing.T) {
	h := newHistory(t, 5, 40)
	backup := filepath.Join(t.TempDir(), "backup")
	check(t, store.Backup(t.Context(), h.dir, backup))
	h.addJobs(10)
	h.tabulate()
	// The restored store has the later table, and its log then grows past that with other jobs.
	check(t, os.CopyFS(filepath.Join(backup, "jobs/runs"), os.DirFS(filepath.Join(h.dir, "jobs/runs"))))
	h.dir = backup
	for _, when := range []string{"a restore", "a restore and new jobs"} {
		if share := h.shareFromTable(); share != 0 {
			t.Errorf("after %s, the table gives %.2f of the runs", when, share)
		}
		h.addJobs(30)
	}
	h.tabulate()
	h.compare("a restore and an update")
}

func TestADamagedRunTableChangesNoAnswer(t *testing.T) {
	h := newHistory(t, 6, 40)
	verify := func() error {
		_, err := store.Verify(t.Context(), h.dir, false, func(error) {})
		return err
	}
	sound := h.shareFromTable()
	for i, name := range []string{h.tableFiles()[1], h.tableFiles()[2], filepath.Join(h.dir, "jobs/runs/catalog")} {
		data := testenv.Must(os.ReadFile(name))
		if i == 0 {
			data = data[:len(data)/3]
		}
		for at := len(data) / 4; at < len(data) && i > 0; at += 7 {
			data[at] ^= 1
		}
		check(t, os.WriteFile(name, data, 0o600))
		h.compare(fmt.Sprint("damage to ", name))
		testenv.WantError(t, verify(), "repair")
		if i == 1 {
			testenv.Must(store.Repair(t.Context(), h.dir, store.RepairOptions{Tell: func(string) {}}))
			check(t, verify())
		}
		h.tabulate()
		if share := h.shareFromTable(); share != sound || verify() != nil {
			t.Errorf("after an update, the table gives %.2f of the runs, not %.2f; %v", share, sound, verify())
		}
	}
}
