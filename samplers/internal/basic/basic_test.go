package basic

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

type values = map[string]string

var paths = values{
	"cpu": "proc/stat", "meminfo": "proc/meminfo", "vmstat": "proc/vmstat",
	"netdev": "proc/net/dev", "diskstats": "proc/diskstats", "loadavg": "proc/loadavg",
}

const netdevHeading = "Inter-|   Receive  |  Transmit\n face |bytes    packets|bytes    packets\n"

// run returns count numbers in a row, each after a blank.
func run(first, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, " %d", first+i)
	}
	return text.String()
}

// statFile returns a /proc/stat in which no two values are the same.
func statFile(cpus ...int) string {
	var text strings.Builder
	text.WriteString("cpu " + run(100, 10) + "\n")
	for _, id := range cpus {
		fmt.Fprintf(&text, "cpu%d%s\n", id, run(100_000_000+10*id, 10))
	}
	fmt.Fprintf(&text, "intr 1%s\nctxt 2\nbtime 3\nprocesses 4\nprocs_running 5\nprocs_blocked 6\nsoftirq%s\n",
		strings.Repeat(" 0", 28*len(cpus)), run(7, 11))
	return text.String()
}

func firstCPUs(count int) []int {
	cpus := make([]int, count)
	for i := range cpus {
		cpus[i] = i
	}
	return cpus
}

func examples() values {
	meminfo := ""
	for i, entry := range meminfoHelp {
		meminfo += fmt.Sprintf("%s: %8d", entry[0], i+1)
		if !strings.HasPrefix(entry[0], "HugePages_") {
			meminfo += " kB"
		}
		meminfo += "\n"
	}
	return values{
		"proc/stat":      statFile(0, 1),
		"proc/meminfo":   meminfo,
		"proc/vmstat":    "nr_free_pages 1\npgpgin 2\npgfault 3\n",
		"proc/net/dev":   netdevHeading + "    lo:" + run(1, 16) + "\n  eth0:" + run(21, 16) + "\neth0:1:" + run(41, 16)[1:] + "\n",
		"proc/diskstats": "   8 0 sda" + run(1, 17) + "\n 8 1 sda1" + run(21, 15) + "\n 8 16 sdb" + run(41, 11) + "\n",
		"proc/loadavg":   "0.25 1.50 128.00 4/500 6000\n",
	}
}

func definition(name string) source.Definition {
	defs := Definitions()
	return defs[slices.IndexFunc(defs, func(def source.Definition) bool { return def.Name == name })]
}

func openAt(t testing.TB, name, root string) source.Sampler {
	t.Helper()
	return sourcetest.Open(t, definition(name), source.Env{Root: root})
}

// reader returns a function that samples a given content, each time with the
// same sampler.
func reader(t *testing.T, name string) func(content string) *sourcetest.Result {
	root := sourcetest.Tree(t, values{paths[name]: ""})
	sampler := openAt(t, name, root)
	return func(content string) *sourcetest.Result {
		t.Helper()
		sourcetest.Write(t, root, values{paths[name]: content})
		r := sourcetest.Sample(t, sampler)
		sourcetest.ExpectNoAllocs(t, sampler)
		return r
	}
}

func TestDefinitions(t *testing.T) {
	for _, def := range Definitions() {
		testenv.Check(t, def.Schema().Validate())
		for _, m := range def.Metrics {
			if m.Help == "" || !strings.HasSuffix(m.Name, "_"+m.Unit) {
				t.Errorf("%s has %+v", def.Name, m)
			}
		}
		if _, err := def.Open(source.Env{Root: t.TempDir()}); !errors.Is(err, source.ErrAbsent) {
			t.Errorf("%s without its file: %v", def.Name, err)
		}
	}
}

func TestIowaitMayStepBack(t *testing.T) {
	read := reader(t, "cpu")
	var tracker metric.CounterTracker
	for tick, iowait := range []int{548282, 548281, 548282} {
		r := read(fmt.Sprintf("cpu 1 2 3 4 %d 0 0 0 0 0\n", iowait))
		tracker.Slack = r.Schema.Metrics[r.Schema.Index("iowait_ms")].Slack
		increase, ok := tracker.Observe(metric.Time(tick), r.Value("all", "iowait_ms"))
		if ok != (tick > 0) || increase.Delta != 0 {
			t.Errorf("tick %d: got %+v, %t; want neither growth nor a reset", tick, increase, ok)
		}
	}
}

func TestCPUsComeAndGo(t *testing.T) {
	root := sourcetest.Tree(t, examples())
	sampler := openAt(t, "cpu", root)
	// The daemon reuses its table, which is where a stale row would come from.
	var table metric.Table
	for _, cpus := range [][]int{{0, 1, 8, 9}, {0, 1, 8}, {0, 8, 9, 10}} {
		sourcetest.Write(t, root, values{"proc/stat": statFile(cpus...)})
		testenv.Check(t, sampler.Sample(&table))
		if len(table.Rows) != len(cpus)+1 || table.Rows[0].Bits[onlineColumn] != uint64(len(cpus)) {
			t.Fatalf("CPUs %v gave %+v", cpus, table.Rows)
		}
		for i, id := range cpus {
			if row := table.Rows[i+1]; row.Instance != fmt.Sprint("cpu", id) || row.Bits[0] != uint64(1_000_000_000+100*id) {
				t.Errorf("cpu%d has the row %+v", id, row)
			}
		}
	}
}

func TestDevicesComeAndGo(t *testing.T) {
	for name, line := range (values{"netdev": "%s: %d" + run(1, 15) + "\n", "diskstats": "8 0 %s %d" + run(1, 16) + "\n"}) {
		read, first := reader(t, name), definition(name).Metrics[0].Name
		for _, devices := range [][]string{{"a", "b", "c"}, {"a", "c"}, {"d", "a", "b", "c"}} {
			content := ""
			for _, device := range devices {
				content += fmt.Sprintf(line, device, device[0])
			}
			r := read(content)
			testenv.Check(t, r.Err)
			r.ExpectInstances(devices...)
			for _, device := range devices {
				r.Expect(device, values{first: fmt.Sprint(device[0])})
			}
		}
	}
}

func TestOldKernelsAndDisklessNodes(t *testing.T) {
	r := reader(t, "cpu")("cpu 1 2 3 4 5 6 7\n")
	testenv.Check(t, r.Err)
	r.Expect("all", values{"softirq_ms": "70", "steal_ms": "", "forked_tasks": "", "online_cpus": ""})
	r = reader(t, "diskstats")("")
	testenv.Check(t, r.Err)
	r.ExpectInstances()
}

func TestFilesOfManyPages(t *testing.T) {
	files := values{"proc/stat": statFile(firstCPUs(1024)...), "proc/net/dev": netdevHeading}
	for i := range 500 {
		files["proc/net/dev"] += fmt.Sprintf("veth%d:%s\n", i, run(i, 16))
		files["proc/diskstats"] += fmt.Sprintf("7 %d loop%d%s\n", i, i, run(i, 17))
		files["proc/vmstat"] += fmt.Sprintf("nr_thing%d %d\n", i, i)
	}
	root := sourcetest.Tree(t, files)
	for _, name := range []string{"cpu", "netdev", "diskstats", "vmstat"} {
		expectAgreement(t, name, root)
	}
}

func TestGarbageCostsOnlyItsOwnValues(t *testing.T) {
	for _, c := range []struct {
		name, good, bad, instance string
		want                      values
	}{
		{"cpu", " 101 ", " 1x1 ", "all", values{"user_ms": "1000", "nice_ms": "", "system_ms": "1020"}},
		{"cpu", " 101 ", " 18446744073709551615 ", "all", values{"nice_ms": ""}},
		{"cpu", "ctxt 2", "ctxt", "all", values{"context_switch_events": "", "forked_tasks": "4"}},
		{"cpu", "ctxt 2", "cpus 1 2 3 4\ncpu 1 2 3 4", "all", values{"user_ms": "1000", "online_cpus": "2"}},
		{"meminfo", "       2 kB", " -2 kB", "", values{"mem_total_bytes": "1024", "mem_free_bytes": "", "buffers_bytes": "4096"}},
		{"meminfo", "MemFree:        2 kB", "\x00\xff", "", values{"mem_free_bytes": "", "mem_available_bytes": "3072"}},
		{"vmstat", "pgpgin 2", "pgpgin", "", values{"pgpgin_bytes": "", "pgfault_events": "3"}},
		{"netdev", " 22 ", " -22 ", "eth0", values{"rx_bytes": "21", "rx_packets": "", "tx_bytes": "29"}},
		{"netdev", " 22 ", " ", "eth0", values{"rx_packets": "", "tx_bytes": ""}},
		{"netdev", "  eth0:", "garbage\n: 1\n  eth0:", "eth0", values{"rx_bytes": "21"}},
		{"diskstats", " 43 ", " 1e3 ", "sdb", values{"read_ops": "41", "read_bytes": "", "write_ops": "45"}},
		{"diskstats", run(45, 7), "", "sdb", values{"read_ops": "", "read_merged_ops": ""}},
		{"diskstats", " 8 16", "1 disk failed\n 8 16", "sdb", values{"read_ops": "41"}},
		{"loadavg", "1.50", "NaN", "", values{"load1_tasks": "0.25", "load5_tasks": "", "total_tasks": "500"}},
		{"loadavg", "/500 6000", "", "", values{"runnable_tasks": "4", "total_tasks": "", "last_pid": ""}},
	} {
		read, good := reader(t, c.name), examples()[paths[c.name]]
		before := read(good)
		r := read(strings.Replace(good, c.good, c.bad, 1))
		if !errors.Is(r.Err, source.ErrMalformed) {
			t.Errorf("%s with %q: got %v", c.name, c.bad, r.Err)
		}
		r.Expect(c.instance, c.want)
		r.ExpectInstances(before.Instances()...)
		if after := read(good); after.Err != nil || fmt.Sprint(after.Rows) != fmt.Sprint(before.Rows) {
			t.Errorf("%s did not recover from %q: %v", c.name, c.bad, after.Err)
		}
	}
}

func TestFileVanishesAndReturns(t *testing.T) {
	for name, path := range paths {
		root := sourcetest.Tree(t, examples())
		sampler := openAt(t, name, root)
		before := sourcetest.MustSample(t, sampler)
		testenv.Check(t, os.Remove(filepath.Join(root, path)))
		r := sourcetest.Sample(t, sampler)
		if !errors.Is(r.Err, os.ErrNotExist) || slices.ContainsFunc(r.Rows, func(row metric.Row) bool { return slices.Contains(row.Known, true) }) {
			t.Errorf("%s: got %v, %v", name, r.Rows, r.Err)
		}
		sourcetest.ExpectNoAllocs(t, sampler)
		sourcetest.Write(t, root, examples())
		if after := sourcetest.MustSample(t, sampler); after.Schema != before.Schema || fmt.Sprint(after.Rows) != fmt.Sprint(before.Rows) {
			t.Errorf("%s came back as %v", name, after.Rows)
		}
	}
}

func TestFilter(t *testing.T) {
	root := sourcetest.Tree(t, examples())
	sample := func(name string, include source.Pattern) *sourcetest.Result {
		env := source.Env{Root: root, Filter: source.Filter{Include: []source.Pattern{include}}}
		sampler := sourcetest.Open(t, definition(name), env)
		sourcetest.ExpectNoAllocs(t, sampler)
		return sourcetest.MustSample(t, sampler)
	}
	sample("cpu", "all").Expect("all", values{"online_cpus": "2"})
	for name, instance := range (values{"cpu": "cpu1", "netdev": "eth0", "diskstats": "sda1"}) {
		sample(name, source.Pattern(instance)).ExpectInstances(instance)
	}
	for name, want := range map[string][2]string{
		"meminfo": {"cached_bytes", "5120"}, "vmstat": {"pgfault_events", "3"}, "loadavg": {"load5_tasks", "1.5"},
	} {
		r := sample(name, source.Pattern(want[0]))
		r.Expect("", values{want[0]: want[1]})
		if len(r.Schema.Metrics) != 1 {
			t.Errorf("%s has %d metrics", name, len(r.Schema.Metrics))
		}
		sample(name, "nothing").ExpectInstances()
	}
}

// fuzz checks that no content spoils the reading of a good file after it.
func fuzz(f *testing.F, name string, newParser func() source.Parser) {
	good := examples()[paths[name]]
	f.Add([]byte(good))
	f.Add([]byte(good[:len(good)/2]))
	var want metric.Table
	newParser()([]byte(good), &want)
	f.Fuzz(func(t *testing.T, data []byte) {
		parse := newParser()
		var table metric.Table
		parse([]byte(good), &table)
		parse(data, &table)
		testenv.Check(t, table.Schema.Validate())
		if !parse([]byte(good), &table) || len(table.Rows) != len(want.Rows) {
			t.Fatalf("then a good file gave %v", table.Rows)
		}
		for i, row := range want.Rows {
			for column, m := range want.Schema.Metrics {
				if got := table.Rows[i].Get(column, m.Type); got != row.Get(column, m.Type) {
					t.Errorf("then %s was %v", m.Name, got)
				}
			}
		}
	})
}

func fuzzRows(f *testing.F, name string, newParser func(*metric.Schema, source.Filter) source.Parser) {
	def := definition(name)
	fuzz(f, name, func() source.Parser { return newParser(def.Schema(), source.Filter{}) })
}

func fuzzKeyed(f *testing.F, name string, describe describer) { fuzzRows(f, name, describe.newParser) }

func FuzzCPU(f *testing.F)       { fuzzRows(f, "cpu", cpuParser) }
func FuzzNetdev(f *testing.F)    { fuzzRows(f, "netdev", netdevParser) }
func FuzzDiskstats(f *testing.F) { fuzzRows(f, "diskstats", diskstatsParser) }
func FuzzMeminfo(f *testing.F)   { fuzzKeyed(f, "meminfo", describeMeminfo) }
func FuzzVmstat(f *testing.F)    { fuzzKeyed(f, "vmstat", describeVmstat) }

func FuzzLoadavg(f *testing.F) {
	fuzz(f, "loadavg", func() source.Parser {
		return loadavgParser(&metric.Schema{Set: "loadavg", Metrics: loadavg().Metrics}, source.Filter{})
	})
}

func benchmark(b *testing.B, sampler source.Sampler) {
	var table metric.Table
	testenv.Check(b, sampler.Sample(&table))
	b.ReportAllocs()
	for b.Loop() {
		if err := sampler.Sample(&table); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkSample(b *testing.B) {
	for _, def := range Definitions() {
		b.Run(def.Name, func(b *testing.B) { benchmark(b, openAt(b, def.Name, "/")) })
	}
}

// BenchmarkCPUScaling reads an ordinary file, so it leaves out the time that
// the kernel takes to print one. Growth is linear if ns/cpu stays level.
func BenchmarkCPUScaling(b *testing.B) {
	for cpus := 16; cpus <= 1024; cpus *= 4 {
		b.Run(fmt.Sprint("cpus=", cpus), func(b *testing.B) {
			benchmark(b, openAt(b, "cpu", sourcetest.Tree(b, values{"proc/stat": statFile(firstCPUs(cpus)...)})))
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*cpus), "ns/cpu")
		})
	}
}

// The kernel ends a read before a record that does not fit in its page. A disk with many partitions is such a record.
func TestDiskstatsIsReadToItsEnd(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	counters, err := source.OpenTableFile("/proc/thread-self/io")
	if err != nil {
		t.Skip("this kernel does not count reads:", err)
	}
	defer counters.Close()
	reads := func() (count int) {
		_, after, _ := strings.Cut(string(testenv.Must(counters.Read())), "syscr:")
		testenv.Must(fmt.Sscan(after, &count))
		return count
	}
	// Any short file of the kernel's will do, also on a host without disks.
	root := t.TempDir()
	testenv.Check(t, os.Mkdir(filepath.Join(root, "proc"), 0o755))
	testenv.Check(t, os.Symlink("/proc/loadavg", filepath.Join(root, paths["diskstats"])))
	file := testenv.Must(diskstats().Open(source.Env{Root: root})).(*source.FileSampler).File
	defer file.Close()
	var made int
	for range 2 { // the first time, the buffers grow
		before := reads()
		testenv.Must(file.Read())
		made = reads() - before - 1
	}
	if made != 2 {
		t.Errorf("it took %d reads, and so none that found the end", made)
	}
}
