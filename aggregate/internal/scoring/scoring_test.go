package scoring

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"strobe/importer"
	"strobe/internal/disk"
	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/quantity"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

var meminfo = &metric.Schema{Set: "meminfo", Metrics: []metric.Metric{
	{Name: "mem_total_bytes", Kind: metric.Gauge}, {Name: "mem_available_bytes", Kind: metric.Gauge},
}}

// root is a store with its scorer, and job 7 of an hour ago.
type root struct {
	*testing.T
	dir    string
	start  metric.Time
	writer *store.Writer
	sent   map[string]uint64
	log    testenv.Log
	stop   func()
	// available is how much of their 1000 bytes of memory the nodes send as such.
	available uint64
}

func newRoot(t *testing.T) *root {
	t.Parallel()
	r := &root{T: t, dir: t.TempDir(), start: metric.TimeOf(time.Now().Add(-time.Hour)).Truncate(time.Second), sent: map[string]uint64{}, available: 500}
	t.Cleanup(func() { r.stop() })
	return r
}

func (r *root) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *root) open(config *score.Config) {
	var err error
	r.writer, err = store.Open(quantity.StoreConfig(r.dir), r.log.Logger())
	r.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		if config != nil {
			Run(ctx, Options{
				Config: *config, Dir: disk.OS(r.dir), Writer: r.writer, Log: r.log.Logger(), settle: 50 * time.Millisecond,
				UserName: func(_ context.Context, uid string) string { return "user" + uid },
			})
		}
		close(done)
	}()
	r.stop = func() {
		cancel()
		<-done
		r.must(r.writer.Close(context.Background()))
	}
}

// send stores a node's rows for some seconds of the job.
func (r *root) send(node string, from, to int, spans ...metric.Span) {
	r.sent[node]++
	batch := &metric.Batch{First: r.sent[node], Last: r.sent[node], Spans: spans}
	for second := from; second <= to; second++ {
		table := metric.Table{Schema: meminfo, Time: r.at(second), Interval: time.Second}
		row := table.Add("")
		row.SetUint(0, 1000)
		row.SetUint(1, r.available)
		batch.Tables = append(batch.Tables, table)
	}
	durable := make(chan struct{})
	r.must(r.writer.Append(r.Context(), metric.Producer{Node: node, Epoch: "a"}, batch, func(uint64) { close(durable) }))
	<-durable
}

func (r *root) at(second int) metric.Time { return r.start + metric.Time(second)*1e6 }

func (r *root) span(node string) metric.Span {
	return metric.Span{Job: "7", Node: node, From: r.start, To: r.at(100), UID: "1000"}
}

// await returns once the stored scores stand for config, and have the given coverage.
func (r *root) await(config score.Config, coverage float64) (run store.Run) {
	r.Helper()
	testenv.Eventually(r, "the stored scores", func() bool {
		reader, err := store.OpenReader(r.dir)
		r.must(err)
		// Commands that read the store get the same configuration.
		saved, err := storedscore.LoadConfig(disk.OS(r.dir))
		r.must(err)
		if storedscore.ConfigDigest(saved) != storedscore.ConfigDigest(config) {
			return false
		}
		var digest score.Digest
		run, err = reader.Run(r.Context(), "7")
		return err == nil && storedscore.Stands(&run, &config) && json.Unmarshal(run.Scored.Digest, &digest) == nil &&
			digest.CoveragePct != nil && *digest.CoveragePct == coverage
	})
	return run
}

func TestScoresFollowWhatArrives(t *testing.T) {
	r := newRoot(t)
	r.open(&score.Config{})
	r.send("n1", 1, 50, r.span("n1"))
	if run := r.await(score.Config{}, 50); run.User != "user1000" {
		t.Errorf("the user is %q", run.User)
	}
	r.send("n1", 51, 100)
	r.await(score.Config{}, 100)
	r.send("n2", 1, 50, r.span("n2"))
	r.await(score.Config{}, 75)
	r.must(r.writer.AppendAccounting(r.Context(), metric.Accounting{Job: "7", Start: r.start, End: r.at(100), Nodes: []string{"n1", "n2", "n3"}}))
	r.await(score.Config{}, 50)
}

func TestScoresCatchUpAfterARestart(t *testing.T) {
	r := newRoot(t)
	r.open(nil)
	r.send("n1", 1, 50, r.span("n1"))
	r.stop()
	r.open(&score.Config{})
	r.await(score.Config{}, 50)
	r.stop()

	rows := "time,node,mem_total_bytes,mem_available_bytes\n"
	for second := 51; second <= 100; second++ {
		rows += r.at(second).String() + ",n1,1000,500\n"
	}
	r.must(importRows(r, rows))
	r.open(&score.Config{})
	r.await(score.Config{}, 100)
	r.stop()

	changed := score.Config{FairShare: "rank"}
	r.open(&changed)
	r.await(changed, 100)
}

func importRows(r *root, rows string) error {
	files := importer.Files{Names: []string{"-"}, Stdin: strings.NewReader(rows)}
	_, err := importer.CSV{Set: "meminfo", Files: files}.Import(r.Context(), r.dir, r.log.Logger())
	return err
}

// dropRows leaves a sound store that has none of its rows, as retention does in the end.
func (r *root) dropRows() {
	r.must(os.RemoveAll(filepath.Join(r.dir, "parquet")))
	_, err := store.Repair(r.Context(), r.dir, store.RepairOptions{Tell: func(string) {}})
	r.must(err)
}

func TestScoresOutliveTheirRows(t *testing.T) {
	r := newRoot(t)
	r.open(&score.Config{})
	r.send("n1", 1, 100, r.span("n1"))
	r.await(score.Config{}, 100)
	r.stop()
	r.dropRows()

	changed := score.Config{FairShare: "rank"}
	r.open(&changed)
	r.must(r.writer.AppendAccounting(r.Context(), metric.Accounting{Job: "7", Name: "lmp", State: "COMPLETED", Start: r.start, End: r.at(100)}))
	run := r.await(changed, 100)
	if name := storedscore.Report(&run).Job.Name; name == nil || *name != "lmp" {
		t.Errorf("the report has the name %v", name)
	}
}

// asFirstRelease gives the stopped root's score of job 7 and its state the form that they had before the rules had a version.
func (r *root) asFirstRelease(run store.Run, change func(*score.Report)) {
	r.Helper()
	withoutVersion := func(text string) string { return text[strings.IndexByte(text, '.')+1:] }
	report := storedscore.Report(&run)
	change(report)
	scored, err := storedscore.Encode(&run, report, score.Config{}, run.Scored.At)
	r.must(err)
	scored.Basis = withoutVersion(scored.Basis)
	r.open(nil)
	r.must(r.writer.AppendScored(r.Context(), scored))
	r.stop()
	var saved state
	r.must(disk.ReadState(disk.OS(r.dir), stateName, &saved))
	saved.Config, saved.Tasks = withoutVersion(saved.Config), nil
	r.must(disk.ReplaceJSON(disk.OS(r.dir), stateName, saved))
}

func TestScoresOfEarlierRulesAreRedoneWhereRowsRemain(t *testing.T) {
	for name, c := range map[string]struct {
		expired  bool
		coverage float64
	}{"the rows remain": {false, 50}, "the rows have expired": {true, 100}} {
		t.Run(name, func(t *testing.T) {
			r := newRoot(t)
			r.open(&score.Config{})
			r.send("n1", 1, 50, r.span("n1"))
			run := r.await(score.Config{}, 50)
			r.stop()
			// The wrong score covers more than the right one will.
			r.asFirstRelease(run, func(report *score.Report) {
				report.CoveragePct, report.Resources[1].CoveragePct = new(100.0), new(100.0)
			})
			if c.expired {
				r.dropRows()
			}
			r.open(&score.Config{})
			r.await(score.Config{}, c.coverage)
		})
	}
}

func TestASuspensionThatComesToLight(t *testing.T) {
	for name, expired := range map[string]bool{"the rows remain": false, "the rows have expired": true} {
		t.Run(name, func(t *testing.T) {
			r := newRoot(t)
			r.open(&score.Config{})
			r.send("n1", 1, 100, r.span("n1"))
			run := r.await(score.Config{}, 100)
			r.stop()
			if expired {
				r.dropRows()
			}
			r.open(nil)
			reader, err := r.writer.Reader()
			r.must(err)
			run.UndatedSuspendedSeconds = 80
			report, kept, err := storedscore.Refresh(t.Context(), reader, &run, score.Config{})
			r.must(err)
			if known := report.Resources[1].MeanPct != nil; kept != expired || known != expired {
				t.Errorf("the stored score is kept: %t; the mean of memory is known: %t", kept, known)
			}
		})
	}
}

func TestJobsOfOneBatchAreComparedWithEachOthersScores(t *testing.T) {
	const jobs, seconds = 12, 20
	r := newRoot(t)
	r.open(nil)
	var spans []metric.Span
	for i := range jobs {
		spans = append(spans, metric.Span{Job: strconv.Itoa(1 + i), Node: "n1", From: r.at(i * seconds), To: r.at((i + 1) * seconds), UID: "1000", Name: "lmp"})
	}
	r.send("n1", 0, (jobs-1)*seconds, spans...)
	r.available = 100
	r.send("n1", (jobs-1)*seconds+1, jobs*seconds)
	r.stop()
	r.open(&score.Config{})
	var reader *store.Reader
	testenv.Eventually(r, "the last job's scores", func() bool {
		reader = testenv.Must(store.OpenReader(r.dir))
		return testenv.Must(reader.Run(t.Context(), strconv.Itoa(jobs))).Scored != nil
	})
	for i, span := range spans {
		run := testenv.Must(reader.Run(t.Context(), span.Job))
		alone := testenv.Must(score.Compute(t.Context(), reader, run.Job, score.Config{}))
		if want := testenv.Must(json.Marshal(alone)); run.Scored == nil || string(run.Scored.Report) != string(want) {
			t.Fatalf("job %s has the stored scores %+v, and should have %s", run.ID, storedscore.Report(&run), want)
		}
		if standsOut := slices.Contains(alone.Digest().Findings, "run_variation"); standsOut != (i == jobs-1) {
			t.Errorf("job %s stands out: %t", run.ID, standsOut)
		}
	}
}

// scorerOf returns one that is not running, and has a task for each of some jobs, which followed each other on a node.
func (r *root) scorerOf(jobs int) (s *scorer, keys []string) {
	r.open(nil)
	var spans []metric.Span
	s = &scorer{
		Options:  Options{Writer: r.writer, Log: r.log.Logger(), settle: time.Minute},
		state:    state{Tasks: map[string]task{}},
		arrivals: &arrivals{}, cache: &score.Cache{},
	}
	for i := range jobs {
		id := strconv.Itoa(1 + i)
		spans = append(spans, metric.Span{Job: id, Node: "n1", From: r.at(10 * i), To: r.at(10 * (i + 1)), User: "ada"})
		keys, s.state.Tasks[id] = append(keys, id), task{Job: id}
	}
	r.send("n1", 0, 10*jobs, spans...)
	return s, keys
}

func TestABatchThatTakesLongStoresWhatItHas(t *testing.T) {
	r := newRoot(t)
	s, keys := r.scorerOf(3)
	s.settle = 0
	done, err := s.do(t.Context(), testenv.Must(r.writer.Reader()), keys, metric.TimeOf(time.Now()))
	r.must(err)
	first := testenv.Must(testenv.Must(r.writer.Reader()).Run(t.Context(), "1"))
	if left := s.due(0); done != 1 || first.Scored == nil || !slices.Equal(left, keys[1:]) {
		t.Errorf("%d tasks are done and %v are left; the first job has the scores %v", done, left, first.Scored)
	}
}

func TestABatchThatPanicsKeepsItsTasks(t *testing.T) {
	r := newRoot(t)
	s, keys := r.scorerOf(3)
	r.send("n1", 31, 31, metric.Span{Job: "2", Node: "n1", From: r.at(2000), To: r.at(2001), UID: "1000"})
	s.UserName = func(context.Context, string) string { panic("no directory") }
	_, err := s.do(t.Context(), testenv.Must(r.writer.Reader()), keys, metric.TimeOf(time.Now()))
	if left := s.due(0); err == nil || !slices.Equal(left, keys) {
		t.Errorf("the tasks %v are left, with the error %v", left, err)
	}
}

func TestWideJobsAreTakenFewAtATime(t *testing.T) {
	const nodes = 12_000
	r := newRoot(t)
	r.open(nil)
	wide := metric.Accounting{User: "ada", State: "COMPLETED"}
	for i := range nodes {
		wide.Nodes = append(wide.Nodes, "n"+strconv.Itoa(i))
	}
	jobs := []string{"1", "2", "3"}
	for i, job := range jobs {
		wide.Job, wide.Start, wide.End = job, r.at(10*i), r.at(10*i+5)
		r.must(r.writer.AppendAccounting(t.Context(), wide))
	}
	reader := testenv.Must(r.writer.Reader())
	if taken := len(testenv.Must(reader.WholeRuns(jobs))); taken != 2 {
		t.Errorf("%d jobs of %d nodes are held at once", taken, nodes)
	}
	s := &scorer{state: state{Tasks: map[string]task{}}, cache: &score.Cache{}}
	r.must(s.review(reader, jobs, 0))
	if due := s.due(0); !slices.Equal(due, jobs) {
		t.Errorf("the jobs %v have tasks", due)
	}
}

func TestAJobIsReviewedAgainOnlyForRecordsThatItsReviewLacked(t *testing.T) {
	var reviewed reviewedJobs
	for _, step := range []struct {
		jobs        string
		before, end int64
		want        string
	}{{"1 2 1", 10, 30, "1 2"}, {"2 3", 30, 50, "3"}, {"1 3", 40, 50, "1 3"}, {"3 4", 50, 50, "4"}, {"4", 60, 60, "4"}} {
		if got := reviewed.takeNew(strings.Fields(step.jobs), step.before, step.end); strings.Join(got, " ") != step.want {
			t.Errorf("%+v gives %v", step, got)
		}
	}
}
