package store

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/store/internal/journal"
	"strobe/store/internal/nodenames"
	"strobe/store/internal/statefile"
)

// journalReads counts the bytes that are read from the journal's segments.
type journalReads struct {
	disk.Dir
	bytes *atomic.Int64
}

type countedFile struct {
	disk.File
	bytes *atomic.Int64
}

func (d journalReads) Open(name string) (disk.File, error) {
	file, err := d.Dir.Open(name)
	if err != nil || !strings.HasPrefix(name, "journal/") || !strings.HasSuffix(name, ".log") {
		return file, err
	}
	return countedFile{file, d.bytes}, nil
}

func (f countedFile) ReadAt(data []byte, offset int64) (int, error) {
	f.bytes.Add(int64(len(data)))
	return f.File.ReadAt(data, offset)
}

// busyRoot returns the disk of a root whose 100 nodes have sent until it saved a directory, and the rows of n7, which runs job 1.
func busyRoot(t *testing.T) (d *disktest.Disk, w *Writer, rows []string) {
	const nodes = 100
	wide := gauges("wide")
	for i := range 100 {
		wide.Metrics = append(wide.Metrics, metric.Metric{Name: fmt.Sprint("m", i), Kind: metric.Gauge})
	}
	d, random := disktest.New(), seeded(1)
	w = mustOpen(t, d, slowConfig())
	for seq := uint64(1); w.progress.current().size < leastBetweenDirectories; seq++ {
		acknowledged := make(chan uint64, nodes)
		for i := range nodes {
			node, table := fmt.Sprint("n", i), metric.Table{Schema: wide, Time: at(int(seq)), Offset: metric.NoOffset, Interval: time.Second}
			row := table.Add("")
			for column := range wide.Metrics {
				row.SetUint(column, random.Uint64())
			}
			b := &metric.Batch{First: seq, Last: seq, Tables: []metric.Table{table}}
			if i == 7 {
				rows = append(rows, tableLines(node, &table)...)
				b.Spans = []metric.Span{{Job: "1", Node: node, From: at(1), To: at(1), Open: true}}
			}
			check(t, w.Append(t.Context(), producer(node, "e", 0), b, func(seq uint64) { acknowledged <- seq }))
		}
		for range nodes {
			<-acknowledged
		}
	}
	eventually(t, "the directory is saved", func() bool { return journal.Resume(journal.NewFile(d, 1)).Size > 0 })
	return d, w, rows
}

func TestACommandBesideARootReadsLittleOfItsJournal(t *testing.T) {
	t.Parallel()
	d, w, rows := busyRoot(t)
	size, counted := testenv.Must(disk.Size(d, journal.Name(1))), journalReads{d, new(atomic.Int64)}
	r := mustRead(t, counted)
	if read := counted.bytes.Swap(0); read > size/5 {
		t.Errorf("opening read %d bytes of %d", read, size)
	}
	wantLines(t, "rows", scanLines(t, r, Query{Set: "wide", Nodes: []string{"n7"}}), rows)
	if run, err := r.Run(t.Context(), "1"); err != nil || !run.Running || run.End != at(len(rows)) {
		t.Errorf("got %+v, %v; want a job that is running at %s", run, err, at(len(rows)))
	}
	if read := counted.bytes.Load(); read > size/50 {
		t.Errorf("a node in 100 and a job took %d bytes of %d", read, size)
	}
	check(t, closeWriter(w))
	if left := d.Files("journal/"); len(left) > 0 {
		t.Errorf("%q are left", slices.Collect(maps.Keys(left)))
	}
	wantLines(t, "rows, once archived", scanLines(t, r, Query{Set: "wide", Nodes: []string{"n7"}}), rows)
}

func TestAWatcherFindsDamageBehindADirectoryAndThenItsRepair(t *testing.T) {
	t.Parallel()
	live, w, rows := busyRoot(t)
	files := live.Files("")
	check(t, closeWriter(w))
	data := []byte(files[journal.Name(1)])
	data[len(data)/2] ^= 1
	files[journal.Name(1)] = string(data)
	d := diskOf(t, files)
	watcher := &Watcher{dir: d}
	for _, want := range []string{"a record before byte", "and sound ones follow it"} {
		_, err := scanAndError(testenv.Must(watcher.Reader()), Query{Set: "wide"})
		wantError(t, err, journal.Name(1), want, "strobe store repair")
	}
	testenv.Must(repair(t.Context(), d, RepairOptions{Tell: func(string) {}}))
	wantLines(t, "rows", scanLines(t, testenv.Must(watcher.Reader()), Query{Set: "wide", Nodes: []string{"n7"}}), rows)
}

// describe returns all that a Reader may take over from an earlier one.
func describe(t *testing.T, r *Reader, nodes []string) (lines []string) {
	for run, err := range r.Runs(t.Context(), JobQuery{}) {
		check(t, err)
		lines = append(lines, fmt.Sprint(run.ID, run.Start, run.End, run.Running, run.Spans))
	}
	names, progress := testenv.Must(r.NodeNames(t.Context())), r.Progress()
	for _, name := range nodes {
		heard, _ := progress.Node(name)
		lines = append(lines, fmt.Sprint(name, names.OfRows(name), names.Counts(name), names.Bounds(name), heard))
	}
	return append(lines, fmt.Sprint(r.RecentJobs(), names.Facts()))
}

func TestAWatchersReadersAnswerAsNewOnesDo(t *testing.T) {
	t.Parallel()
	d, random, nodes := disktest.New(), seeded(3), []string{"n1", "n2", "n3", "n3.example.org", "n4"}
	config := slowConfig()
	config.noCompaction = true
	watcher, sent := &Watcher{dir: d}, map[string]uint64{}
	for life := range 3 {
		w := mustOpen(t, d, config)
		for step := range 12 {
			second := 40000*life + step
			node := nodes[random.IntN(len(nodes)-2+life)]
			sent[node]++
			b, job := tick(sent[node], second), random.IntN(4)
			b.Spans = []metric.Span{{Job: fmt.Sprint(job + 1), Node: node, From: at(-job), To: at(second), Open: random.IntN(3) > 0}}
			put(t, w, producer(node, "e", -10), b)
			if step == 6 {
				check(t, w.AppendAccounting(t.Context(), metric.Accounting{Job: "9", Nodes: []string{fmt.Sprint("m", life)}, Start: at(0), End: at(1)}))
			}
			r := testenv.Must(watcher.Reader())
			wantLines(t, fmt.Sprint("second ", second), describe(t, r, nodes), describe(t, mustRead(t, d), nodes))
			w.mu.Lock()
			open := journal.UnpackSpans(w.ledger.OpenSpans())
			w.mu.Unlock()
			running := map[string]uint64{}
			for _, span := range open {
				running[span.Job] = 1
				if run, err := r.Run(t.Context(), span.Job); err != nil || run.End < span.To {
					t.Errorf("second %d: job %s ends at %s, %v; want %s", second, span.Job, run.End, err, span.To)
				}
			}
			for job, state := range r.RecentJobs() {
				if state&1 != running[job] {
					t.Errorf("second %d: job %s has the state %#x, and the writer has %v open", second, job, state, running)
				}
			}
		}
		check(t, closeWriter(w))
	}
}

// overNFS fails to read a file that has been removed, even while it is open.
type overNFS struct{ disk.Dir }

type nfsFile struct {
	disk.File
	dir  disk.Dir
	name string
}

func (d overNFS) Open(name string) (disk.File, error) {
	file, err := d.Dir.Open(name)
	return nfsFile{file, d.Dir, name}, err
}

func (f nfsFile) ReadAt(data []byte, offset int64) (int, error) {
	if exists, _ := disk.Exists(f.dir, f.name); !exists {
		return 0, syscall.ESTALE
	}
	return f.File.ReadAt(data, offset)
}

func TestAScanOverNFSOutlastsItsSegment(t *testing.T) {
	t.Parallel()
	// Each node has too much to be fetched with another.
	const nodes, ticks, instances = 3, 60, 100
	texts := &metric.Schema{Set: "texts", Metrics: []metric.Metric{{Name: "text", Kind: metric.Gauge, Type: metric.Text}}}
	d := disktest.New()
	check(t, closeWriter(mustOpen(t, d, slowConfig())))
	var e journal.Encoder
	for i := range nodes * ticks {
		table := metric.Table{Schema: texts, Time: at(i / nodes), Interval: time.Second}
		for instance := range instances {
			table.Add(fmt.Sprint(instance)).Set(0, metric.TextValue(fmt.Sprint(i, strings.Repeat("x", 800))))
		}
		check(t, e.AddTable(fmt.Sprint("n", i%nodes), &table))
	}
	record, _ := e.TakeRecord(nil)
	check(t, disk.WriteFile(d, journal.Name(1), record))

	r, rows := mustRead(t, overNFS{d}), map[string]int{}
	for series, err := range r.Scan(t.Context(), Query{Set: "texts"}) {
		check(t, err)
		if len(rows) == 0 {
			check(t, closeWriter(mustOpen(t, d, slowConfig())))
		}
		rows[series.Node] += series.Len()
	}
	if want := (map[string]int{"n0": ticks * instances, "n1": ticks * instances, "n2": ticks * instances}); !maps.Equal(rows, want) || len(d.Files("journal/")) > 0 {
		t.Errorf("got the rows %v, want %v with the segment gone", rows, want)
	}
}

func TestRunningSpansAndSendersAreReadAsTheyWereSaved(t *testing.T) {
	m, senders := newManifest(), map[string]nodenames.Sender{"bare": {}}
	// Some texts look like the JSON around them.
	jobs := []string{"1", "10", `a"job":"b\`, "{<é"}
	var spans []journal.Span
	for i := range 6 * len(jobs) {
		node := fmt.Sprint("n", 10+i)
		spans = append(spans, journal.PackSpan(metric.Span{
			Cluster: []string{"", "c"}[i/12], Job: jobs[i/6], Node: node, From: at(40 - i), To: at(50 + i%3), Open: true, CPUs: i / 4, Name: `},{"job":`,
		}))
		senders[node] = nodenames.Sender{Rows: metric.Periods{{From: 1, To: 2}, {From: at(i), To: at(99)}}, Unread: metric.Periods{{To: at(-i)}}, LastTick: at(i)}
	}
	m.Running = encodeRunning(slices.Clone(spans))
	// A set may have the name of the member that is split off.
	for _, m.Late = range []imports{nil, {"a": nil, "running": {{}}}} {
		d := disktest.New()
		check(t, errors.Join(m.save(d), statefile.Save(d, inventoryName, savedInventory{Packed: nodenames.PackSenders(senders)})))
		got := testenv.Must(readManifest(d))
		if open := testenv.Must(got.openSpans(d)); !slices.Equal(open, spans) || len(got.Late) != len(m.Late) {
			t.Errorf("got %+v with %+v, want %+v", got, open, m)
		}
		for i, job := range jobs {
			run, err := mustRead(t, d).Run(t.Context(), job)
			if err != nil || len(run.Spans) != 6 || run.Spans[0].Node != spans[6*i].Node || run.Start != spans[6*i+5].From {
				t.Errorf("job %s is %+v, %v", job, run, err)
			}
		}
		if got := loadInventory(d, m, false); !reflect.DeepEqual(got.whole().Senders, senders) || !slices.Equal(got.senders, slices.Sorted(maps.Keys(senders))) {
			t.Errorf("got %v and %v, want %v", got.senders, got.whole(), senders)
		}
	}
}

func TestAQuestionAboutOneJobDecodesNoOtherJobsSpans(t *testing.T) {
	d, m := disktest.New(), newManifest()
	const span = `{"job":"%d","node":"n1","from":"2026-02-01T00:00:01.000Z","to":%s,"open":true}`
	m.Running = fmt.Appendf(nil, "["+span+","+span+"]", 7, `"2026-02-01T00:00:05.000Z"`, 8, "false")
	check(t, m.save(d))
	r := mustRead(t, d)
	if run, err := r.Run(t.Context(), "7"); err != nil || run.End != at(5) || r.memo.spansDamage.Load() != nil {
		t.Errorf("got %+v, %v", run, err)
	}
	_, err := r.Run(t.Context(), "8")
	wantError(t, err, manifestName+" is damaged")
}

func TestTheFirstReleasesRunningSpansAreRead(t *testing.T) {
	const span = `{"job":"7","node":"%s","from":"2026-02-01T00:00:01.000Z","to":"2026-02-01T00:00:05.000Z","open":true,"user":"ana"}`
	text := `{"format":1,"id":"a","formats":["parquet"],"archived":0,"sets":{},"job_files":{},"running":[` + span + "," + span + "]}"
	d := diskOf(t, map[string]string{manifestName: fmt.Sprintf(text, "n2", "n1")})
	for _, when := range []string{"as it was", "once upgraded"} {
		run, err := mustRead(t, d).Run(t.Context(), "7")
		if err != nil || !run.Running || run.User != "ana" || run.Start != at(1) || run.End != at(5) || !slices.Equal(run.Nodes(), []string{"n1", "n2"}) {
			t.Errorf("%s: got %+v, %v", when, run, err)
		}
		check(t, closeWriter(mustOpen(t, d, slowConfig())))
	}
}
