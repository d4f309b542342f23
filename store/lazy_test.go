package store

// These tests change a store between the making of a Reader or a Watcher and its use.

import (
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/store/internal/journal"
)

// recordsOf returns a segment with a record for each batch of a node.
func recordsOf(t *testing.T, node string, batches ...*metric.Batch) (records [][]byte, rows []string) {
	var e journal.Encoder
	for _, b := range batches {
		check(t, e.AddTable(node, &b.Tables[0]))
		for _, span := range b.Spans {
			e.AddSpan(span)
		}
		record, _ := e.TakeRecord(nil)
		records, rows = append(records, record), append(rows, tableLines(node, &b.Tables[0])...)
	}
	return records, rows
}

func emptyStore(t *testing.T) *disktest.Disk {
	d := disktest.New()
	check(t, closeWriter(mustOpen(t, d, slowConfig())))
	return d
}

func TestAWatcherSeesThatARestoredRootHasUsedASegmentsNumberAgain(t *testing.T) {
	t.Parallel()
	d := emptyStore(t)
	watcher := &Watcher{dir: d}
	before, rows := recordsOf(t, "n1", tick(1, 1), tick(2, 2))
	check(t, disk.WriteFile(d, journal.Name(1), before[0]))
	wantLines(t, "before", scanLines(t, testenv.Must(watcher.Reader()), Query{Set: "load"}), rows[:1])
	check(t, disk.WriteFile(d, journal.Name(1), slices.Concat(before...)))

	after, rows := recordsOf(t, "n2", tick(1, 1), tick(3, 2))
	check(t, disk.Replace(d, journal.Name(1), slices.Concat(after...)))
	wantLines(t, "after", scanLines(t, testenv.Must(watcher.Reader()), Query{Set: "load"}), rows)
}

// segmentFiles counts the journal's segments that are open, and can make reading them fail.
type segmentFiles struct {
	disk.Dir
	open    atomic.Int64
	failing atomic.Bool
}

type segmentFile struct {
	disk.File
	dir *segmentFiles
}

func (d *segmentFiles) Open(name string) (disk.File, error) {
	file, err := d.Dir.Open(name)
	if err != nil || !strings.HasPrefix(name, "journal/") || !strings.HasSuffix(name, ".log") {
		return file, err
	}
	d.open.Add(1)
	return segmentFile{file, d}, nil
}

func (f segmentFile) ReadAt(data []byte, offset int64) (int, error) {
	if f.dir.failing.Load() {
		return 0, &fs.PathError{Op: "read", Err: syscall.ETIMEDOUT}
	}
	return f.File.ReadAt(data, offset)
}

func (f segmentFile) Close() error {
	f.dir.open.Add(-1)
	return f.File.Close()
}

// storeWithADirectory has job 1 in its index, and a second run of it behind the directory of a live segment.
func storeWithADirectory(t *testing.T) *disktest.Disk {
	d, first, second := disktest.New(), tick(1, 1), tick(2, 9000)
	first.Spans = []metric.Span{{Job: "1", Node: "n1", From: at(0), To: at(1), Attempt: 1}}
	second.Spans = []metric.Span{{Job: "1", Node: "n1", From: at(8000), To: at(9000), Attempt: 2}}
	w := mustOpen(t, d, slowConfig())
	put(t, w, producer("n1", "e", 0), first)
	check(t, closeWriter(w))
	records, _ := recordsOf(t, "n1", second)
	check(t, disk.WriteFile(d, journal.Name(2), records[0]))
	check(t, disk.WriteFile(d, journal.DirectoryName(2), testenv.Must(readSegment(d, 2, true)).Directory(nil)))
	return d
}

func wantNoAnswerOfJobs(t *testing.T, r *Reader, want error) {
	t.Helper()
	if run, err := r.Run(t.Context(), "1"); !errors.Is(err, want) {
		t.Errorf("got the run of %s and error %v, want %v", run.Start, err, want)
	}
	var errs []error
	for _, err := range r.Runs(t.Context(), JobQuery{}) {
		errs = append(errs, err)
	}
	for _, err := range r.RunRows(t.Context(), JobQuery{}, RunColumns{}) {
		errs = append(errs, err)
	}
	if len(errs) != 2 || !errors.Is(errs[0], want) || !errors.Is(errs[1], want) {
		t.Errorf("the lists gave %v, want %v of each", errs, want)
	}
}

func TestJobsThatCannotBeReadBehindADirectoryAreNotLeftOut(t *testing.T) {
	t.Parallel()
	d := storeWithADirectory(t)
	files := &segmentFiles{Dir: d}
	watcher := &Watcher{dir: files}
	r := testenv.Must(watcher.Reader())
	files.failing.Store(true)
	wantNoAnswerOfJobs(t, r, syscall.ETIMEDOUT)
	files.failing.Store(false)
	if run, err := testenv.Must(watcher.Reader()).Run(t.Context(), "1"); err != nil || run.Start != at(8000) || run.Damaged {
		t.Errorf("once the disk answers again, got %+v, %v", run, err)
	}

	r = mustRead(t, overNFS{d})
	check(t, closeWriter(mustOpen(t, d, slowConfig())))
	wantNoAnswerOfJobs(t, r, errStale)
}

func TestAnIdleWatcherClosesItsSegments(t *testing.T) {
	t.Parallel()
	files := &segmentFiles{Dir: storeWithADirectory(t)}
	watcher := &Watcher{dir: files, idleLimit: time.Millisecond}
	for range 2 {
		if run, err := testenv.Must(watcher.Reader()).Run(t.Context(), "1"); err != nil || run.Start != at(8000) {
			t.Errorf("got %+v, %v", run, err)
		}
		eventually(t, "no segment is open", func() bool {
			runtime.GC()
			return files.open.Load() == 0
		})
	}
	runtime.KeepAlive(watcher)
}

func TestProgressDoesNotRunAheadOfAReadersRows(t *testing.T) {
	t.Parallel()
	d := disktest.New()
	send := func(seq uint64, second int) {
		w := mustOpen(t, d, slowConfig())
		put(t, w, producer("n1", "e", 0), tick(seq, second))
		check(t, closeWriter(w))
	}
	send(1, 10)
	early := mustRead(t, d)
	send(2, 20)
	if got, heard := early.Progress().Nodes("n1"); !heard || got.LastTick > at(10) {
		t.Errorf("a Reader with rows until %s has the progress %+v, %t", at(10), got, heard)
	}
	if got, _ := mustRead(t, d).Progress().Nodes("n1"); got.LastTick != at(20) {
		t.Errorf("a new Reader has the progress %+v", got)
	}
	check(t, disk.WriteFile(d, positionsName, []byte("{")))
	if got, heard := mustRead(t, d).Progress().Nodes("n1"); !heard || got.LastTick != 0 {
		t.Errorf("damaged positions gave %+v, %t; want a node whose rows are due", got, heard)
	}
}

// slowDirectories makes the saving of a directory wait until its segment has been archived and removed.
type slowDirectories struct {
	disk.Dir
	t      *testing.T
	saving chan struct{}
}

func (d slowDirectories) Create(name string) (disk.File, error) {
	if name == journal.DirectoryName(1) {
		close(d.saving)
		eventually(d.t, "the segment is removed", func() bool { return !testenv.Must(disk.Exists(d, journal.Name(1))) })
	}
	return d.Dir.Create(name)
}

func TestADirectoryThatIsSavedLateIsRemoved(t *testing.T) {
	t.Parallel()
	d, saving := disktest.New(), make(chan struct{})
	w := mustOpen(t, slowDirectories{d, t, saving}, slowConfig())
	texts := &metric.Schema{Set: "texts", Metrics: []metric.Metric{{Name: "text", Kind: metric.Gauge, Type: metric.Text}}}
	table := metric.Table{Schema: texts, Time: at(1), Offset: metric.NoOffset, Interval: time.Second}
	for i := range leastBetweenDirectories / 800 {
		table.Add(strconv.Itoa(i)).Set(0, metric.TextValue(strings.Repeat("x", 800)))
	}
	put(t, w, producer("n1", "e", 0), &metric.Batch{First: 1, Last: 1, Tables: []metric.Table{table}})
	<-saving
	check(t, closeWriter(w))
	for name := range d.Files("journal/") {
		t.Errorf("%s is left", name)
	}
}

func TestReadersThatShareAWatcherEachSeeOneMoment(t *testing.T) {
	t.Parallel()
	const batches = 40
	d := disktest.New()
	config := hastyConfig()
	config.FlushInterval, config.noCompaction = 30*time.Millisecond, true
	w := mustOpen(t, d, config)
	var readers sync.WaitGroup
	for _, watcher := range slices.Repeat([]*Watcher{w.watcher, {dir: d, idleLimit: time.Millisecond}}, 2) {
		readers.Go(func() {
			for rows := 0; rows < batches && !t.Failed(); time.Sleep(2 * time.Millisecond) {
				r := testenv.Must(watcher.Reader())
				lines, err := scanAndError(r, Query{Set: "load"})
				rows = len(lines)
				// The n-th batch has the n-th row, and begins job n.
				run, runErr := r.Run(t.Context(), strconv.Itoa(rows))
				_, nextErr := r.Run(t.Context(), strconv.Itoa(rows+1))
				progress, _ := r.Progress().Nodes("n1")
				if err != nil || rows > 0 && (runErr != nil || run.End != at(rows)) || !errors.Is(nextErr, fs.ErrNotExist) || progress.LastTick > at(rows) {
					t.Errorf("%d rows, %v; their job ends at %s, %v; the next gives %v; heard until %s", rows, err, run.End, runErr, nextErr, progress.LastTick)
				}
			}
		})
	}
	for second := 1; second <= batches; second++ {
		b := tick(uint64(second), second)
		b.Spans = []metric.Span{{Job: strconv.Itoa(second), Node: "n1", From: at(second), To: at(second), Open: true}}
		put(t, w, producer("n1", "e", 0), b)
	}
	readers.Wait()
	check(t, closeWriter(w))
}
