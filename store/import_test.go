package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/metric"
)

const sampleCSV = `time,node,instance,job_id,offset_us,reads,celsius,drift,state
2026-02-01T00:00:01Z,n1,sda,7,130,18446744073709551615,41.5,-3," a, ""b"" "
2026-01-31T23:59:59Z,n1,sda,7,120,5,40,4,'=1+1
2026-02-01T00:00:00Z,n2,,,,,0.125,,
`

var sampleLines = []string{
	"2026-01-31T23:59:59.000Z|n1|sda|7|120|celsius=40|drift=4|reads=5|state==1+1",
	`2026-02-01T00:00:01.000Z|n1|sda|7|130|celsius=41.5|drift=-3|reads=18446744073709551615|state= a, "b" `,
	"2026-02-01T00:00:00.000Z|n2||||celsius=0.125",
}

func importTexts(t *testing.T, dir string, texts ...string) (ImportResult, error) {
	t.Helper()
	request, folder := CSVImport{Set: "x"}, t.TempDir()
	for i, text := range texts {
		request.Files = append(request.Files, filepath.Join(folder, fmt.Sprintf("%d.csv", i+1)))
		if err := os.WriteFile(request.Files[i], []byte(text), 0o600); err != nil {
			return ImportResult{}, err
		}
	}
	return ImportCSV(t.Context(), dir, request, quiet)
}

func fromStdin(text string) ImportFiles {
	return ImportFiles{Files: []string{"-"}, Stdin: strings.NewReader(text)}
}

func mustImport(t *testing.T, dir string, want ImportResult, texts ...string) {
	t.Helper()
	if got, err := importTexts(t, dir, texts...); err != nil || got.Added != want.Added || got.Repeated != want.Repeated {
		t.Fatalf("got %+v, %v, want %+v", got, err, want)
	}
}

func storedLines(t *testing.T, dir string) []string {
	t.Helper()
	return scanLines(t, mustRead(t, disk.OS(dir)), Query{Set: "x"})
}

func TestImportRoundTrip(t *testing.T) {
	t.Parallel()
	first, second, config := t.TempDir(), t.TempDir(), slowConfig(Parquet, CSV)
	config.CSVRoll = 24 * time.Hour
	check(t, closeWriter(mustOpen(t, disk.OS(first), config)))
	mustImport(t, first, ImportResult{Added: 3}, sampleCSV)
	wantLines(t, "rows", storedLines(t, first), sampleLines)
	var types []string
	for _, m := range mustRead(t, disk.OS(first)).Schema("x").Metrics {
		types = append(types, m.Type.String())
	}
	wantLines(t, "types", types, []string{"uint64", "float64", "int64", "text"})

	files, err := filepath.Glob(first + "/csv/x/*/000000.*.csv")
	check(t, err)
	files[0], files[1] = files[1], files[0]
	_, err = ImportCSV(t.Context(), second, CSVImport{Set: "x", ImportFiles: ImportFiles{Files: files}}, quiet)
	check(t, err)
	wantLines(t, "rows from the store's own CSV", storedLines(t, second), sampleLines)
}

func TestImportThatAddsNothingChangesNothing(t *testing.T) {
	t.Parallel()
	const header, key = "time,node,instance,", "2026-01-31T23:59:59Z,n1,sda,"
	const fresh = "2026-03-01T00:00:00Z,n9,,1\n"
	dir := t.TempDir()
	mustImport(t, dir, ImportResult{}, header+"celsius\n")
	wantLines(t, "rows of a header alone", storedLines(t, dir), nil)
	mustImport(t, dir, ImportResult{Added: 3}, sampleCSV)
	before := snapshot(t, dir)
	mustImport(t, dir, ImportResult{Repeated: 6}, sampleCSV, sampleCSV)
	mustImport(t, dir, ImportResult{Repeated: 1}, header+"celsius\n"+key+"40\n")
	mustImport(t, dir, ImportResult{}, header+"celsius\n")
	for want, text := range map[string]string{
		`has reads "6", and the store has "5"`:                  header + "reads\n" + fresh + key + "6\n",
		`has extra "6", and the store has ""`:                   header + "extra\n" + fresh + key + "6\n",
		`has job_id "8", and the store has "7"`:                 header + "job_id,reads\n" + key + "8,5\n",
		`has offset_us "1", and the store has "120"`:            header + "offset_us,reads\n" + key + "1,5\n",
		"another row in the files":                              header + "reads\n" + fresh + strings.Replace(fresh, ",1", ",2", 1),
		`1.csv:2: column reads: "#DIV/0!" is not a number`:      header + "reads\n2026-03-01T00:00:00Z,n9,,#DIV/0!\n",
		"1.csv:3: the header has 4 fields, and this row 2; is ": header + "reads\n" + fresh + "2026-03-01T00:00:01Z,n",
	} {
		_, err := importTexts(t, dir, text)
		wantError(t, err, want)
	}
	wantLines(t, "files", snapshot(t, dir), before)
}

func TestFailedImportLeavesNoTrace(t *testing.T) {
	dir, scratch := filepath.Join(t.TempDir(), "new"), t.TempDir()
	t.Setenv("TMPDIR", scratch)
	wide := func(prefix string) string {
		text := "time,node"
		for i := range metric.MaxMetrics {
			text += fmt.Sprint(",", prefix, i)
		}
		return text + "\n1769904000," + prefix + strings.Repeat(",", metric.MaxMetrics) + "\n"
	}
	for want, texts := range map[string][]string{
		"2.csv: no header":         {sampleCSV, "a,b\n"},
		"another row in the files": {sampleCSV, strings.Replace(sampleCSV, "41.5", "42.5", 1)},
		"8192 metrics":             {wide("a"), wide("b")},
	} {
		_, err := importTexts(t, dir, texts...)
		wantError(t, err, want)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := ImportCSV(ended, dir, CSVImport{Set: "x", ImportFiles: fromStdin(sampleCSV)}, quiet); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it cancelled", err)
	}
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the store's directory was made: %v", err)
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestRepeatsInFilesCompleteEachOther(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	mustImport(t, dir, ImportResult{Added: 1, Repeated: 2},
		"time,node,a,b\n1769904000,n1,1,\n1769904000,n1,,2\n", "time,node,job_id,offset_us,a\n1769904000,n1,7,9,1\n")
	wantLines(t, "rows", storedLines(t, dir), []string{"2026-02-01T00:00:00.000Z|n1||7|9|a=1|b=2"})
}

func TestImportDescribesColumns(t *testing.T) {
	t.Parallel()
	dir, declared := t.TempDir(), metric.Metric{Name: "a", Kind: metric.Gauge, Type: metric.Float, Unit: "W"}
	_, err := ImportCSV(t.Context(), dir, CSVImport{
		Set: "x", ImportFiles: fromStdin("time,node,a,b,c\n1769904000,n1,1,2,007\n"),
		Counters: []string{"b"}, Texts: []string{"c"},
		Describe: func(_, name string) (metric.Metric, bool) { return declared, name == "a" },
	}, quiet)
	check(t, err)
	mustImport(t, dir, ImportResult{Added: 1}, "time,node,c,b\n1769904001,n1,008,3\n")
	wantLines(t, "rows", storedLines(t, dir), []string{"2026-02-01T00:00:00.000Z|n1||||a=1|b=2|c=007", "2026-02-01T00:00:01.000Z|n1||||b=3|c=008"})
	if got := mustRead(t, disk.OS(dir)).Schema("x").Metrics; got[0] != declared || got[1].Kind != metric.Counter {
		t.Errorf("got %+v", got)
	}
}

func TestImportsAtOnce(t *testing.T) {
	t.Parallel()
	for _, live := range []bool{false, true} {
		dir := filepath.Join(t.TempDir(), "new")
		var w *Writer
		if live {
			w = mustOpen(t, disk.OS(dir), slowConfig())
			put(t, w, producer("n1", "a", 0), tick(1, 1))
		}
		var group sync.WaitGroup
		results, failures := make([]ImportResult, 3), make([]error, 3)
		for i := range results {
			group.Go(func() { results[i], failures[i] = importTexts(t, dir, sampleCSV) })
		}
		group.Wait()
		check(t, errors.Join(failures...))
		if added := results[0].Added + results[1].Added + results[2].Added; added != 3 {
			t.Errorf("got %+v, want three rows added in all", results)
		}
		wantLines(t, "rows", storedLines(t, dir), sampleLines)
		if live {
			put(t, w, producer("n1", "a", 0), tick(2, 2))
			check(t, closeWriter(w))
			wantLines(t, "rows after Close", storedLines(t, dir), sampleLines)
			if got := scanLines(t, mustRead(t, disk.OS(dir)), Query{Set: "load"}); len(got) != 2 {
				t.Errorf("got %q, want the node's two rows", got)
			}
		}
	}
}

func TestInterruptedImportsAreSettled(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, closeWriter(mustOpen(t, disk.OS(dir), slowConfig())))
	committed, unfinished := stager{dir: disk.OS(dir)}, stager{dir: disk.OS(dir), finished: 5}
	check(t, errors.Join(committed.addTable("n1", &tick(1, 1).Tables[0]), committed.commit()))
	check(t, errors.Join(unfinished.addTable("n1", &tick(2, 2).Tables[0]), unfinished.finishSegment()))
	got, err := ImportCSV(t.Context(), dir, CSVImport{
		Set: "load", ImportFiles: fromStdin("time,node,value\n1769904001,n1,1\n1769904003,n1,3\n"),
	}, quiet)
	if err != nil || got.Added != 1 || got.Repeated != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
	wantLines(t, "rows", scanLines(t, mustRead(t, disk.OS(dir)), Query{Set: "load"}),
		[]string{"2026-02-01T00:00:01.000Z|n1||||value=1", "2026-02-01T00:00:03.000Z|n1||||value=3"})
}

func TestImportIsAdoptedWholeAcrossPowerCut(t *testing.T) {
	t.Parallel()
	for changes := range 30 {
		d := disktest.New()
		check(t, closeWriter(mustOpen(t, d, slowConfig())))
		staging := stager{dir: d}
		var want []string
		for i := range 3 {
			table := &tick(uint64(i), i).Tables[0]
			check(t, errors.Join(staging.addTable("n1", table), staging.finishSegment()))
			want = append(want, tableLines("n1", table)...)
		}
		check(t, staging.commit())
		w := mustOpen(t, d, slowConfig())
		d.FailAfter(changes, errors.New("power cut"))
		_ = closeWriter(w)
		d = d.PowerCut(seeded(uint64(changes)))
		check(t, closeWriter(mustOpen(t, d, slowConfig())))
		wantLines(t, "Parquet", parquetLines(t, d, "load"), want)
	}
}

func TestImportInfersSpans(t *testing.T) {
	t.Parallel()
	rows := func(rows ...string) string {
		text := "time,node,instance,job_id,v\n"
		for _, row := range rows {
			second, rest := 0, ""
			_, err := fmt.Sscan(row, &second, &rest)
			check(t, err)
			text += fmt.Sprintf("%s,%s,1\n", at(second), rest)
		}
		return text
	}
	dir := t.TempDir()
	mustImport(t, dir, ImportResult{Added: 9}, rows("-60 n1,a,7", "0 n1,a,", "300 n1,a,7", "-30 n1,b,7", "10 n2,a,7", "200 n2,a,7",
		"400 n1,a,8", "3600 n2,b,7", "5400 n2,b,7"))
	mustImport(t, dir, ImportResult{Added: 1}, rows("5460 n2,b,7"))
	wantLines(t, "jobs", jobLines(t, mustRead(t, disk.OS(dir))),
		[]string{"7 -60..300 n1:-60..300 n2:10..200", "8 400..400 n1:400..400", "7 3600..5460 n2:3600..5460"})
}

func TestImportSortsShuffledRows(t *testing.T) {
	t.Parallel()
	const rows = 6000
	var text strings.Builder
	var want []string
	text.WriteString("time,node,instance,v\n")
	for _, i := range seeded(1).Perm(rows) {
		when, node, instance := at(i/30*1000), fmt.Sprint("n", i%10), fmt.Sprint("cpu", i/10%3)
		fmt.Fprintf(&text, "%s,%s,%s,%d\n", when, node, instance, i)
		want = append(want, line(when, node, instance, "", "", map[string]string{"v": fmt.Sprint(i)}))
	}
	dir := t.TempDir()
	mustImport(t, dir, ImportResult{Added: rows}, text.String())
	wantLines(t, "rows", orderedScan(t, mustRead(t, disk.OS(dir)), Query{Set: "x"}), sorted(want))
}

func TestStagerBoundsItsMemory(t *testing.T) {
	t.Parallel()
	schema := gauges("x")
	for i := range 1000 {
		schema.Metrics = append(schema.Metrics, gauges("x", fmt.Sprint("m", i)).Metrics...)
	}
	staging, table := stager{dir: disktest.New()}, metric.Table{Schema: schema}
	table.Add("")
	for node := range 10000 { // a few bytes each in the segment, but 9 kB in its encoder
		check(t, staging.addTable(fmt.Sprint("n", node), &table))
	}
	if staging.finished != 1 {
		t.Errorf("%d segments were finished, want 1", staging.finished)
	}
}
