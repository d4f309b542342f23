package store

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/internal/rowcodec"
	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/metric/appset"
	"strobe/metric/eventset"
	"strobe/metric/jobset"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
	"strobe/store/internal/parquetfile"
)

// marked matches the name and UID of the user who is forgotten, and all that they have named.
var marked = regexp.MustCompile(`zelda|\b54321\b|secret`)

type person struct{ user, uid, word string }

var zelda, bob = person{"zelda", "54321", "secret"}, person{"bob", "1001", "public"}

var (
	lustreJobs = gauges(metric.LustreJobsSet, "value")
	reducedApp = &metric.Schema{Set: "app_by_job", Metrics: gauges("", "value_mean").Metrics, Reduces: metric.Reduction{Set: "app", By: metric.ByJob}}
	mounts     = gauges("nfs", "value")
	scripts    = gauges("exec", "value")
	jobInfo    = &metric.Schema{Set: "jobinfo", Metrics: []metric.Metric{
		{Name: "uid", Kind: metric.Gauge}, {Name: "job_name", Kind: metric.Gauge, Type: metric.Text}, {Name: "value", Kind: metric.Gauge, Type: metric.Int},
	}}
)

// tables returns what a node samples of a job at one second.
func (p person) tables(job string, second int) (tables []metric.Table) {
	add := func(schema *metric.Schema, instance, tag string) *metric.Row {
		tables = append(tables, metric.Table{Schema: schema, Time: at(second), Offset: metric.NoOffset, Interval: 10 * time.Second})
		row := tables[len(tables)-1].Add(instance)
		row.Job = tag
		return row
	}
	row := add(jobset.TopProcesses, job+"/77", job)
	row.Set(jobset.Command, metric.TextValue(p.word+"_process"))
	row.SetUint(jobset.ProcessCPU, uint64(second))
	row = add(appset.Schema, appset.Instance(p.word+"_series", map[string]string{"rank": "0", "_owner": p.uid + "/" + job, p.word: p.word}), job)
	row.Set(appset.User, metric.TextValue(p.user))
	row.Set(appset.Value, metric.FloatValue(-1.5))
	add(reducedApp, p.word+"_series", job).Set(0, metric.UintValue(3))
	add(lustreJobs, "scratch-OST0000/"+job+"."+p.uid, "").SetUint(0, 1)
	tables[len(tables)-1].Add("scratch-OST0000/"+p.word+"_copy."+p.uid).SetUint(0, 2)
	tables[len(tables)-1].Add("scratch-OST0000/dd.0").SetUint(0, 3)
	add(mounts, "/home/"+p.user, job).SetUint(0, 4)
	add(scripts, "fs=scratch,user="+p.user, job).SetUint(0, 5)
	add(eventset.Schema, "stalled/"+p.word+"_series", job).Set(eventset.Message, metric.TextValue(`It was "`+p.word+`_process", again.`))
	row = add(jobInfo, "", job)
	row.SetUint(0, map[string]uint64{zelda.uid: 54321, bob.uid: 1001}[p.uid])
	row.Set(1, metric.TextValue(p.word+"_job"))
	row.Set(2, metric.IntValue(-7))
	add(load, "", job).SetUint(0, uint64(second))
	return tables
}

func (p person) spans(job, node string, from, to int, open bool) []metric.Span {
	return []metric.Span{
		{Job: job, Node: node, From: at(from), To: at(to), Open: open, UID: p.uid, Name: p.word + "_job", Application: p.word + "_process", CPUs: 4},
		{Job: job, Node: node, Step: "0", From: at(from), To: at(to), Open: open, Name: p.word + "_step"},
	}
}

func (p person) accounting(job, node string, from, to int) metric.Accounting {
	return metric.Accounting{
		Job: job, User: p.user, UID: p.uid, Account: "physics", Partition: "gpu", Name: p.word + "_job", State: "COMPLETED", Start: at(from), End: at(to),
		Nodes: []string{node}, CPUs: 4, Steps: []metric.Step{{ID: "0", Name: p.word + "_step", Start: at(from), End: at(to)}},
	}
}

func (p person) scored(job string, from, to int) metric.Scored {
	report := fmt.Sprintf(`{"job":{"id":%q,"user":%q,"name":"%[3]s_job","application":"%[3]s_process"},"energy_joules":12345678901234567890,`+
		`"findings":[{"message":"It was \"%[3]s_process\" (process 77)."}],"app_metrics":[{"name":"%[3]s_series{%[3]s=%[3]s}"}]}`, job, p.user, p.word)
	return metric.Scored{Job: job, Start: at(from), End: at(to), At: at(to + 5), Digest: []byte(`{"wasted_node_hours":1}`), Report: []byte(report)}
}

func send(t tester, w *Writer, node string, b metric.Batch) {
	p := producer(node, "e", 0)
	b.First = w.Durable(p) + 1
	b.Last = b.First
	put(t, w, p, &b)
}

// run sends all that is said of a job which has ended.
func (p person) run(t tester, w *Writer, job, node string, from, to int) {
	batch := metric.Batch{Spans: p.spans(job, node, from, to, false)}
	for second := from; second < to; second += 10 {
		batch.Tables = append(batch.Tables, p.tables(job, second)...)
	}
	send(t, w, node, batch)
	check(t, w.AppendAccounting(context.Background(), p.accounting(job, node, from, to)))
	check(t, w.AppendScored(context.Background(), p.scored(job, from, to)))
}

func forgetConfig() Config {
	config := hastyConfig(Parquet, CSV)
	config.Sets = map[string]SetConfig{scripts.Set: {Formats: []Format{CSV}}}
	config.noCompaction = true
	return config
}

// markedStore has zelda's names in every kind of file. Bob has job 7's ID just before and just after her.
func markedStore(t *testing.T) map[string]string {
	d := disktest.New()
	w := mustOpen(t, d, forgetConfig())
	bob.run(t, w, "7", "n1", 0, 60)
	zelda.run(t, w, "7", "n2", 180, 240)
	bob.run(t, w, "7", "n1", 360, 420)
	check(t, w.seal(t.Context(), archiveOutput))
	w.compactor.thorough = true
	check(t, w.compactor.rescan())
	_, err := w.compactor.compactOnce(t.Context())
	check(t, err)
	send(t, w, "n3", metric.Batch{Spans: zelda.spans("8", "n3", 500, 510, true), Tables: zelda.tables("8", 510)})
	check(t, closeWriter(w))
	check(t, disk.WriteFile(d, partName+"3", []byte("zelda")))
	return d.Files("")
}

// decoded returns the text of every file, and of all that is compressed in it.
func decoded(t tester, d *disktest.Disk) map[string]string {
	texts := d.Files("")
	for name := range maps.Clone(texts) {
		var lines []string
		if file, isParquet := parquetfile.Parse(strings.TrimPrefix(name, parquetfile.RetiredDir+"/")); isParquet {
			rows := parquetfile.Read(d, file, merge.All(testenv.Must(parquetfile.Schema(d, file))))
			check(t, merge.Each(context.Background(), rows, func(s *metric.Series) error {
				for i := range s.Len() {
					lines = append(lines, seriesLine(s, i))
				}
				return nil
			}))
		}
		texts[name] += strings.Join(lines, "\n")
	}
	for _, number := range testenv.Must(journal.List(d)) {
		decoders := map[*journal.Stream]*rowcodec.Decoder{}
		size := testenv.Must(disk.Size(d, journal.Name(number)))
		check(t, new(journal.Segment).Feed(d, number, size, func(s *journal.Stream, encoded []byte) error {
			if decoders[s] == nil {
				decoders[s] = rowcodec.NewDecoder(s.Schema, s.Interval)
			}
			table, err := decoders[s].Decode(new(rowcodec.NewReader(encoded)))
			texts[journal.Name(number)] += strings.Join(tableLines(s.Node, table), "\n")
			return err
		}))
	}
	for _, run := range wholeRuns(t, d) {
		if run.Scored != nil {
			texts["reports"] += string(run.Scored.Report)
		}
	}
	return texts
}

func wholeRuns(t tester, d disk.Dir) (runs []Run) {
	r := mustRead(t, d)
	for listed, err := range r.Runs(context.Background(), JobQuery{Damaged: func(err error) { check(t, err) }}) {
		check(t, err)
		runs = append(runs, testenv.Must(r.Run(context.Background(), listed.Reference())))
	}
	return runs
}

// filesWithNames returns the top directories of the files that name zelda.
func filesWithNames(t tester, d *disktest.Disk) (places []string) {
	for name, text := range decoded(t, d) {
		if marked.MatchString(text) {
			top, _, _ := strings.Cut(name, "/")
			places = append(places, top)
		}
	}
	return slices.Compact(sorted(places))
}

var figure = regexp.MustCompile(`\b(?:value|value_mean|cpu_us)=[^|]+`)

// unchanging returns what forgetting zelda must leave as it is: all of bob's, and every figure.
func unchanging(t tester, d *disktest.Disk) (lines []string) {
	for _, run := range wholeRuns(t, d) {
		hours := run.HoursWithin(metric.Period{To: metric.MaxTime})
		summary := []any{run.Reference(), run.End, run.Account, run.Partition, run.Nodes(), hours, len(run.Steps)}
		if run.Scored != nil {
			summary = append(summary, run.Scored.Digest, strings.Contains(string(run.Scored.Report), "12345678901234567890"))
		}
		if run.User == bob.user {
			summary = append(summary, run)
		}
		lines = append(lines, string(testenv.Must(json.Marshal(summary))))
	}
	r := mustRead(t, d)
	for set := range r.manifest.Sets {
		rows := csvLines(t, d, set)
		for _, resolution := range []time.Duration{0, time.Minute} {
			rows = append(rows, scanLines(t, r, Query{Set: set, Resolution: resolution})...)
		}
		for _, row := range rows {
			if !strings.Contains(row, "n1") {
				row = fmt.Sprint(strings.Split(row, "|")[0], figure.FindAllString(row, -1))
			}
			lines = append(lines, set+" "+row)
		}
	}
	return sorted(lines)
}

func requestToForget(t tester, d disk.Dir, user string) string {
	plan, err := mustRead(t, d).planForget(context.Background(), user, nil)
	check(t, err)
	return testenv.Must(plan.request(d))
}

// isErased reports whether a request has been carried out, and fails the test if that has been given up.
func isErased(t tester, d disk.Dir, request string) bool {
	if waiting, _ := disk.Exists(d, request); waiting {
		return false
	}
	state, err := readForgotten(d, "")
	check(t, err)
	finished, err := state.outcome()
	check(t, err)
	return finished
}

func wantForgotten(t *testing.T, d *disktest.Disk, want []string) {
	t.Helper()
	wantLines(t, "files with names", filesWithNames(t, d), nil)
	wantLines(t, "figures, and other users", unchanging(t, d), want)
	check(t, faultsOf(d)...)
}

func TestForgettingSurvivesACrash(t *testing.T) {
	t.Parallel()
	files := markedStore(t)
	want := unchanging(t, diskOf(t, files))
	wantLines(t, "files with names before", filesWithNames(t, diskOf(t, files)),
		[]string{"csv", "jobs", "journal", "manifest.json", "parquet", "reports", "retired", "rollups", "spare", "state"})
	// There are some hundreds of steps, and all of them take a minute.
	stride := 17
	if os.Getenv("STROBE_EVERY_STEP") != "" {
		stride = 1
	}
	for steps, finished := 0, false; !finished; steps += stride {
		d := diskOf(t, files)
		w := mustOpen(t, d, forgetConfig())
		request := requestToForget(t, d, zelda.user)
		d.FailAfter(steps, syscall.EIO)
		eventually(t, "the crash, or the end", func() bool {
			finished = !d.Failing() && isErased(t, d, request)
			return finished || d.Failing()
		})
		d = abandon(w, d)
		check(t, faultsOf(d)...)
		w = mustOpen(t, d, forgetConfig())
		eventually(t, "the erasure", func() bool { return isErased(t, d, request) })
		check(t, closeWriter(w))
		wantForgotten(t, d, want)
	}
}

// The roll-up of a window in which a node ran several jobs names no job.
func TestNamesGoFromRollUpsOfSeveralJobs(t *testing.T) {
	t.Parallel()
	d := disktest.New()
	w := mustOpen(t, d, forgetConfig())
	bob.run(t, w, "1", "n1", 10, 60)
	bob.run(t, w, "2", "n1", 130, 180)
	zelda.run(t, w, "3", "n2", 10, 60)
	zelda.run(t, w, "4", "n2", 130, 180)
	check(t, w.seal(t.Context(), archiveOutput))
	check(t, w.compact(t.Context()))
	want := unchanging(t, d)
	hourly := func() []string {
		return scanLines(t, mustRead(t, d), Query{Set: eventset.Schema.Set, Nodes: []string{"n1"}, Resolution: time.Hour})
	}
	bobs := hourly()
	request := requestToForget(t, d, zelda.user)
	eventually(t, "the erasure", func() bool { return isErased(t, d, request) })
	check(t, closeWriter(w))
	wantForgotten(t, d, want)
	wantLines(t, "another user's events", hourly(), bobs)
}

func TestForgottenNamesDoNotComeBack(t *testing.T) {
	t.Parallel()
	d := diskOf(t, markedStore(t))
	config := forgetConfig()
	config.noCompaction = false
	down := &stuck{}
	w, err := OpenOn(d, config, quiet, down.output(1<<30))
	check(t, err)
	zelda.run(t, w, "9", "n2", 600, 660)
	request := requestToForget(t, d, zelda.uid)
	second := 700
	eventually(t, "the erasure, while rows arrive", func() bool {
		second += 10
		send(t, w, "n1", metric.Batch{Tables: bob.tables("10", second)})
		// The eraser waits for the archive to catch up, which on a slow machine it otherwise never would.
		check(t, w.seal(t.Context(), w.ownConsumers()...))
		return isErased(t, d, request)
	})
	check(t, closeWriter(w))
	wantLines(t, "files with names", filesWithNames(t, d), nil)

	w, err = OpenOn(d, forgetConfig(), quiet, down.output(1<<30))
	check(t, err)
	// The scheduler and the scorer repeat themselves, the running job goes on for hours, and a node delivers a job from its spool.
	check(t, w.AppendAccounting(t.Context(), zelda.accounting("7", "n2", 180, 240)), w.AppendScored(t.Context(), zelda.scored("7", 180, 240)))
	send(t, w, "n3", metric.Batch{Spans: zelda.spans("8", "n3", 500, 20000, false), Tables: zelda.tables("8", 19990)})
	send(t, w, "n4", metric.Batch{Tables: zelda.tables("11", 100)})
	send(t, w, "n4", metric.Batch{Spans: zelda.spans("11", "n4", 90, 120, false)})
	eventually(t, "a second round", func() bool { return testenv.Must(readForgotten(d, "")).Done[ownFiles] == 2 })
	down.mended.Store(true)
	eventually(t, "the output", func() bool { return w.Stats().Outputs["far"].Behind == 0 })
	check(t, closeWriter(w))
	wantLines(t, "files with names", filesWithNames(t, d), nil)
	check(t, faultsOf(d)...)
	wantLines(t, "rows in CSV", sorted(csvLines(t, d, "app")), sorted(scanLines(t, mustRead(t, d), Query{Set: "app"})))

	// A job that begins afterwards is recorded as usual.
	w = mustOpen(t, d, forgetConfig())
	later := int((metric.TimeOf(time.Now())-midnight)/1e6) + 60
	zelda.run(t, w, "12", "n2", later, later+20)
	check(t, closeWriter(w))
	if run := testenv.Must(mustRead(t, d).Run(t.Context(), "12")); run.User != zelda.user || run.Name != "secret_job" {
		t.Errorf("a later job is of %q, and called %q", run.User, run.Name)
	}
}

func TestForgettingSparesTheNextHolderOfAUID(t *testing.T) {
	t.Parallel()
	d := disktest.New()
	w := mustOpen(t, d, forgetConfig())
	heir := person{"heir", zelda.uid, "public"}
	zelda.run(t, w, "1", "n2", 0, 20)
	send(t, w, "n2", metric.Batch{Spans: zelda.spans("2", "n2", 100, 120, false)})
	heir.run(t, w, "3", "n1", 9000, 9020)
	_, err := mustRead(t, d).planForget(t.Context(), zelda.uid, nil)
	wantError(t, err, "zelda and heir")
	request := requestToForget(t, d, zelda.user)
	eventually(t, "the erasure", func() bool { return isErased(t, d, request) })
	check(t, closeWriter(w))
	var got []string
	for _, run := range wholeRuns(t, d) {
		got = append(got, strings.Join([]string{run.ID, run.User, run.UID, run.Application}, ","))
	}
	wantLines(t, "runs", got, []string{"1,(forgotten),,", "2,(forgotten),,", "3,heir,54321,public_process"})
}

func TestForgettingNamesADamagedFile(t *testing.T) {
	t.Parallel()
	files := markedStore(t)
	broken := sorted(slices.Collect(maps.Keys(diskOf(t, files).Files("parquet/app/"))))[0]
	files[broken] = files[broken][:100]
	d := diskOf(t, files)
	w := mustOpen(t, d, forgetConfig())
	requestToForget(t, d, zelda.user)
	var state forgotten
	eventually(t, "the failure", func() bool {
		state = testenv.Must(readForgotten(d, ""))
		return len(state.Failed) > 0
	})
	check(t, w.Err(), closeWriter(w))
	_, err := state.outcome()
	wantError(t, err, broken, "strobe store repair")
}

func TestJobsExpire(t *testing.T) {
	t.Parallel()
	const day = 86400
	d := disktest.New()
	w := mustOpen(t, d, forgetConfig())
	zelda.run(t, w, "7", "n1", 0, 20)
	zelda.run(t, w, "8", "n1", 100, 120)
	// Job 9 is requeued at the limit, and ID 7 is used again.
	bob.run(t, w, "9", "n1", 2*day-60, 2*day-40)
	bob.run(t, w, "9", "n1", 2*day+40, 2*day+60)
	bob.run(t, w, "7", "n1", 3*day-10, 3*day+10)
	check(t, closeWriter(w))
	files, want := d.Files(""), wholeRuns(t, d)[2:]
	before := testenv.Must(readManifest(d)).JobFiles
	_, caughtUp := mustRead(t, d).JobUpdatesSince(0, 1000)
	config := forgetConfig()
	config.Retention.Jobs = Age(24 * time.Hour)
	for steps, finished := 0, false; !finished; steps++ {
		d := diskOf(t, files)
		isDone := func() bool { return !maps.Equal(testenv.Must(readManifest(d)).JobFiles, before) }
		d.FailAfter(steps, syscall.EIO)
		w, err := OpenOn(d, config, quiet)
		if err != nil {
			continue
		}
		eventually(t, "the crash, or the end", func() bool {
			finished = isDone()
			return finished || d.Failing()
		})
		d = abandon(w, d)
		check(t, faultsOf(d)...)
		w = mustOpen(t, d, config)
		eventually(t, "the expiry", isDone)
		check(t, closeWriter(w))
		// The old files stay a while for queries, or until the next start.
		check(t, closeWriter(mustOpen(t, d, config)))
		wantLines(t, "names in the index", marked.FindAllString(fmt.Sprint(d.Files("jobs/")), -1), nil)
		check(t, faultsOf(d)...)
		wantLines(t, "runs", []string{string(testenv.Must(json.Marshal(wholeRuns(t, d))))}, []string{string(testenv.Must(json.Marshal(want)))})
		if updates, _ := mustRead(t, d).JobUpdatesSince(caughtUp, 1000); len(updates) > 0 {
			t.Fatalf("the jobs that stay would be scored again: %v", updates)
		}
	}
}
