package score

import (
	"encoding/csv"
	"encoding/json"
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"strobe/internal/csvtext"
	"strobe/metric"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// sampleJob computes in two phases, each followed by a checkpoint that one node writes.
func sampleJob() (*memorySource, metric.Job, Config) {
	const minutes, gib = 40, 1 << 30
	nodes := []string{"n001", "n002", "n003", "n004"}
	src := sourceOf()
	for n, node := range nodes {
		byMinute := func(computing, writing float64) []float64 {
			steps := repeat(computing*60*(1-float64(n)/50), minutes)
			for _, minute := range []int{16, 17, 18, 19, 36, 37, 38, 39} {
				steps[minute] = writing * 60
			}
			return rising(steps...)
		}
		level := func(value float64) []float64 { return repeat(value, minutes+1) }
		available, written := level(0), 0.0
		for i := range available {
			available[i] = (230 - 4*float64(i)) * gib
		}
		if n == 0 {
			written = 6e9
		}
		// The energy counter is lost for some minutes, and then starts over.
		energy := byMinute(520e6, 210e6)
		energy = slices.Concat(energy[:23], repeat(skip, 6), restarted(energy[29:]))
		for _, s := range []series{
			rowsOf("cpu", "all", columns{"user_ms": byMinute(122e3, 9e3), "online_cpus": level(128)}),
			rowsOf("meminfo", "", columns{"mem_total_bytes": level(256 * gib), "mem_available_bytes": available}),
			rowsOf("infiniband", "mlx5_0/1", columns{
				"rx_bytes": byMinute(3e9, 1e6), "tx_bytes": byMinute(3e9, written), "link_rate_bytes_per_second": level(25e9),
			}),
			rowsOf("lustre_client", "scratch", columns{"read_bytes": byMinute(0, 0), "write_bytes": byMinute(0, written)}),
			rowsOf("memory_bandwidth", "socket0", columns{"total_bytes": byMinute(180e9, 20e9)}),
			rowsOf("rapl", "all", columns{"energy_uj": energy, "power_limit_uw": level(700e6)}),
		} {
			s.node, s.interval = node, time.Minute
			src.series = append(src.series, s)
		}
	}
	job := jobOn(0, minutes*60, nodes...)
	job.ID, job.Name, job.User, job.Cluster = "4211", "lmp", "u1", "alpha"
	return src, job, Config{LustreBandwidth: map[string]bandwidth{"scratch": 80e9}}
}

func restarted(readings []float64) []float64 {
	fresh := slices.Clone(readings)
	for i := range fresh {
		fresh[i] -= readings[0]
	}
	return fresh
}

func tableOf(t tester, r *Report, style Style) string {
	var out strings.Builder
	if err := r.WriteTable(&out, style); err != nil {
		t.Fatalf("WriteTable: %v", err)
	}
	return out.String()
}

func csvOf(t tester, r *Report) string {
	var out strings.Builder
	if err := r.WriteCSV(&out); err != nil {
		t.Fatalf("WriteCSV: %v", err)
	}
	return out.String()
}

func jsonOf(t *testing.T, value any) string {
	out, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := "testdata/" + name
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s differs; -update rewrites it (-want +got):\n%s", path, diff)
	}
}

func TestTable(t *testing.T) {
	src, job, cfg := sampleJob()
	report := compute(t, src, job, cfg)
	plain, colored := tableOf(t, report, Style{}), tableOf(t, report, Style{Color: true})
	golden(t, "table.txt", plain)
	if colored == plain || regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(colored, "") != plain {
		t.Errorf("colour must add escape sequences and change nothing else:\n%q", colored)
	}
}

func sparseReport(t *testing.T) *Report {
	s := shared(span("a", 0, 3))
	s.Open = true
	return compute(t, sourceOf(cpuOn("a", rising(0, 2500, 10000)...)), jobOf(s), Config{})
}

func TestSparseReport(t *testing.T) {
	report := sparseReport(t)
	golden(t, "sparse.txt", tableOf(t, report, Style{}))
	golden(t, "sparse.csv", csvOf(t, report))
	golden(t, "sparse.json", jsonOf(t, report)+"\n")
}

func TestJSONKeepsWhatTheOtherFormatsNeed(t *testing.T) {
	src, job, cfg := sampleJob()
	for _, report := range []*Report{compute(t, src, job, cfg), sparseReport(t)} {
		var decoded Report
		if err := json.Unmarshal([]byte(jsonOf(t, report)), &decoded); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(*report, decoded); diff != "" {
			t.Errorf("(-before +after):\n%s", diff)
		}
	}
}

func TestSummarize(t *testing.T) {
	job := jobOf(span("a", 0, 1), span("a", 2, 3), span("b", 0, 2.5))
	job.User = "u1"
	const want = `{"id":"7","cluster":null,"user":"u1","name":null,"start":"2024-10-04T00:00:00.000Z",` +
		`"end":"2024-10-04T00:00:03.000Z","nodes":["a","b"],"running":false,` +
		`"aliases":[],"account":null,"partition":null,"application":null,"state":null,"exit_code":null}`
	if got := jsonOf(t, Summarize(job)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOutsideTextStaysText(t *testing.T) {
	job := jobOn(0, 1, "a")
	job.Name, job.User = "=1+1,\"\n\x1b[2J"+strings.Repeat("x", 300), "@u\a"
	fileSystem := "-\x1b]0;" + strings.Repeat("y", 300)
	report := compute(t, sourceOf(rowsOf("lustre_client", fileSystem, columns{"read_bytes": rising(5)})), job, Config{})

	for line := range strings.SplitSeq(tableOf(t, report, Style{}), "\n") {
		if strings.ContainsFunc(line, unicode.IsControl) || utf8.RuneCountInString(line) > 100 {
			t.Errorf("the table has the line %q", line)
		}
	}
	records, err := csv.NewReader(strings.NewReader(csvOf(t, report))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for column, text := range map[string]string{"name": job.Name, "user": job.User, "instance": fileSystem} {
		if field := records[len(records)-1][slices.Index(records[0], column)]; field == text || csvtext.Unguard(field) != text {
			t.Errorf("the CSV has the %s %q", column, field)
		}
	}
}

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{formatPercent(0.01), "<0.1%"}, {formatPercent(9.99), "9.9%"}, {formatPercent(99.97), "99%"}, {formatPercent(2262.7), "2262%"},
		{formatSeconds(0), "0 s"}, {formatSeconds(0.0204), "20.4 ms"}, {formatSeconds(0.9999), "1 s"}, {formatSeconds(59.7), "1 min 0 s"},
		{formatSeconds(3720), "1 h 2 min"}, {formatSeconds(180000), "2 d 2 h"},
		{formatAmount(1, unitCPUs), "1 CPU"}, {formatAmount(1024, unitCPUs), "1024 CPUs"}, {formatAmount(0.25, unitCPUs), "0.25 CPUs"},
	} {
		if got, want := c[0], c[1]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCSVHasTotalsAndFindings(t *testing.T) {
	report := compute(t, sourceOf(rows(busy("a", steady(0)), filled("a", steady(10)))...), sceneOn("a"), Config{})
	records, err := csv.NewReader(strings.NewReader(csvOf(t, report))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	field := func(line int, name string) string { return records[line][slices.Index(records[0], name)] }
	if field(2, "job_wasted_node_hours") != "0.025" || field(2, "job_coverage_pct") != "100" || field(2, "job_findings") != "idle" ||
		!strings.HasPrefix(field(1, "findings"), "idle: The job did next to nothing on a") || field(2, "findings") != "" {
		t.Errorf("the CSV is %q", records)
	}
}

func TestUsageIsShownWithoutItsPeak(t *testing.T) {
	report := Report{Resources: []Resource{{Name: "power", Unit: unitWatts, UsageValue: new(228.0)}}}
	if table := strings.Join(strings.Fields(tableOf(t, &report, Style{})), " "); !strings.Contains(table, "228 W -") {
		t.Errorf("the table is: %s", table)
	}
}
