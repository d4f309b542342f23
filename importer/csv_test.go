package importer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/store"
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

func importTexts(t *testing.T, dir string, texts ...string) (Result, error) {
	t.Helper()
	request, folder := CSV{Set: "x"}, t.TempDir()
	for i, text := range texts {
		request.Names = append(request.Names, filepath.Join(folder, fmt.Sprintf("%d.csv", i+1)))
		if err := os.WriteFile(request.Names[i], []byte(text), 0o600); err != nil {
			return Result{}, err
		}
	}
	return request.Import(t.Context(), dir, quiet)
}

func fromStdin(text string) Files {
	return Files{Names: []string{"-"}, Stdin: strings.NewReader(text)}
}

func mustImport(t *testing.T, dir string, want Result, texts ...string) {
	t.Helper()
	if got, err := importTexts(t, dir, texts...); err != nil || got.Added != want.Added || got.Repeated != want.Repeated {
		t.Fatalf("got %+v, %v, want %+v", got, err, want)
	}
}

func storedLines(t *testing.T, dir string) []string {
	t.Helper()
	return scanLines(t, mustRead(t, dir), store.Query{Set: "x"})
}

func TestImportRoundTrip(t *testing.T) {
	t.Parallel()
	first, second, config := t.TempDir(), t.TempDir(), slowConfig(store.Parquet, store.CSV)
	config.CSVRoll = 24 * time.Hour
	check(t, closeWriter(mustOpen(t, first, config)))
	mustImport(t, first, Result{Added: 3}, sampleCSV)
	wantLines(t, "rows", storedLines(t, first), sampleLines)
	var types []string
	for _, m := range mustRead(t, first).Schema("x").Metrics {
		types = append(types, m.Type.String())
	}
	wantLines(t, "types", types, []string{"uint64", "float64", "int64", "text"})

	files, err := filepath.Glob(first + "/csv/x/*/000000.*.csv")
	check(t, err)
	files[0], files[1] = files[1], files[0]
	_, err = CSV{Set: "x", Files: Files{Names: files}}.Import(t.Context(), second, quiet)
	check(t, err)
	wantLines(t, "rows from the store's own CSV", storedLines(t, second), sampleLines)
}

func TestImportThatAddsNothingChangesNothing(t *testing.T) {
	t.Parallel()
	const header, key = "time,node,instance,", "2026-01-31T23:59:59Z,n1,sda,"
	const fresh = "2026-03-01T00:00:00Z,n9,,1\n"
	dir := t.TempDir()
	mustImport(t, dir, Result{}, header+"celsius\n")
	wantLines(t, "rows of a header alone", storedLines(t, dir), nil)
	mustImport(t, dir, Result{Added: 3}, sampleCSV)
	before := snapshot(t, dir)
	mustImport(t, dir, Result{Repeated: 6}, sampleCSV, sampleCSV)
	mustImport(t, dir, Result{Repeated: 1}, header+"celsius\n"+key+"40\n")
	mustImport(t, dir, Result{}, header+"celsius\n")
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
	if _, err := (CSV{Set: "x", Files: fromStdin(sampleCSV)}).Import(ended, dir, quiet); !errors.Is(err, context.Canceled) {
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
	mustImport(t, dir, Result{Added: 1, Repeated: 2},
		"time,node,a,b\n1769904000,n1,1,\n1769904000,n1,,2\n", "time,node,job_id,offset_us,a\n1769904000,n1,7,9,1\n")
	wantLines(t, "rows", storedLines(t, dir), []string{"2026-02-01T00:00:00.000Z|n1||7|9|a=1|b=2"})
}

func TestImportDescribesColumns(t *testing.T) {
	t.Parallel()
	dir, set, declared := t.TempDir(), jobset.Jobs.Set, jobset.Jobs.Metrics[0]
	for _, request := range []CSV{
		{Set: set, Files: fromStdin("time,node," + declared.Name + ",B (x),c\n1769904000,n1,1,2,007\n"), Counters: []string{"B (x)"}, Texts: []string{"C"}},
		{Set: set, Files: fromStdin("time,node,c,b_x\n1769904001,n1,008,3\n")},
	} {
		_, err := request.Import(t.Context(), dir, quiet)
		check(t, err)
	}
	wantLines(t, "rows", scanLines(t, mustRead(t, dir), store.Query{Set: set}),
		[]string{"2026-02-01T00:00:00.000Z|n1||||b_x=2|c=007|" + declared.Name + "=1", "2026-02-01T00:00:01.000Z|n1||||b_x=3|c=008"})
	if got := mustRead(t, dir).Schema(set).Metrics; got[0] != declared || got[1].Kind != metric.Counter {
		t.Errorf("got %+v", got)
	}
}

func TestImportsAtOnce(t *testing.T) {
	t.Parallel()
	for _, live := range []bool{false, true} {
		dir := filepath.Join(t.TempDir(), "new")
		var w *store.Writer
		if live {
			w = mustOpen(t, dir, slowConfig())
			put(t, w, producer("n1", "a", 0), tick(1, 1))
		}
		var group sync.WaitGroup
		results, failures := make([]Result, 3), make([]error, 3)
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
			if got := scanLines(t, mustRead(t, dir), store.Query{Set: "load"}); len(got) != 2 {
				t.Errorf("got %q, want the node's two rows", got)
			}
		}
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
	mustImport(t, dir, Result{Added: 9}, rows("-60 n1,a,7", "0 n1,a,", "300 n1,a,7", "-30 n1,b,7", "10 n2,a,7", "200 n2,a,7",
		"400 n1,a,8", "3600 n2,b,7", "5400 n2,b,7"))
	mustImport(t, dir, Result{Added: 1}, rows("5460 n2,b,7"))
	wantLines(t, "jobs", jobLines(t, mustRead(t, dir)),
		[]string{"7 -60..300 n1:-60..300 n2:10..200", "8 400..400 n1:400..400", "7 3600..5460 n2:3600..5460"})
}

func TestImportSortsShuffledRows(t *testing.T) {
	t.Parallel()
	const rows = 6000
	var text strings.Builder
	var want []string
	text.WriteString("time,node,instance,v\n")
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(rows) {
		when, node, instance := at(i/30*1000), fmt.Sprint("n", i%10), fmt.Sprint("cpu", i/10%3)
		fmt.Fprintf(&text, "%s,%s,%s,%d\n", when, node, instance, i)
		want = append(want, line(when, node, instance, "", "", map[string]string{"v": fmt.Sprint(i)}))
	}
	dir := t.TempDir()
	mustImport(t, dir, Result{Added: rows}, text.String())
	wantLines(t, "rows", sorted(scanLines(t, mustRead(t, dir), store.Query{Set: "x"})), sorted(want))
}
