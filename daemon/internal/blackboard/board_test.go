package blackboard

import (
	"fmt"
	"log/slog"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"strobe/client"
	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/test/clientlib"
)

func open(t *testing.T, path string, sets ...string) *Board {
	t.Helper()
	b, err := Open(path, sets, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func awaitReader(t *testing.T, path, set, instance string, metrics ...string) (r *client.Reader) {
	t.Helper()
	testenv.Eventually(t, "the row", func() bool {
		r, _ = client.OpenReader(path, set, instance, metrics...)
		return r != nil
	})
	t.Cleanup(func() { r.Close() })
	return r
}

var netSchema = &metric.Schema{Set: "net", Metrics: []metric.Metric{
	{Name: "driver", Kind: metric.Gauge, Type: metric.Text},
	{Name: "rx_bytes", Kind: metric.Counter}, {Name: "mtu_bytes", Kind: metric.Gauge},
}}

func netTable(second int, received uint64, instances ...string) *metric.Table {
	table := &metric.Table{Schema: netSchema, Time: metric.Time(second) * 1e6, Interval: time.Hour}
	for _, instance := range instances {
		row := table.Add(instance)
		row.Job = "secret-job"
		row.SetUint(1, received)
		row.Set(0, metric.TextValue("secret-text"))
	}
	return table
}

func expect(t *testing.T, r *client.Reader, want string, status client.Status) {
	t.Helper()
	var readings [2]client.Reading
	at, got := r.Read(readings[:])
	if text := fmt.Sprint(at.Unix(), readings); text != want || got != status {
		t.Fatalf("read %s with status %d, want %s with %d", text, got, want, status)
	}
}

func awaitStatus(t *testing.T, r *client.Reader, want client.Status) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint("status ", want), func() bool {
		_, status := r.Read(make([]client.Reading, 2))
		return status == want
	})
}

func TestValuesRatesAndReplacement(t *testing.T) {
	path := filepath.Join(t.TempDir(), "board")
	b := open(t, path, "net")
	b.Observe(netTable(10, 1000, "eth0"))
	b.Observe(&metric.Table{Schema: &metric.Schema{Set: "secret-set"}})
	r := awaitReader(t, path, "net", "eth0", "rx_bytes", "mtu_bytes")
	expect(t, r, "10 [{1000 NaN} {NaN NaN}]", client.Fresh)
	b.Observe(netTable(12, 1500, "eth0"))
	expect(t, r, "12 [{1500 250} {NaN NaN}]", client.Fresh)

	b.Observe(netTable(13, 1600, "new\tone", "eth0"))
	awaitStatus(t, r, client.Replaced)
	if err := r.Reopen(); err != nil {
		t.Fatal(err)
	}
	expect(t, r, "13 [{1600 100} {NaN NaN}]", client.Fresh)
	reset := netTable(14, 5, "new\tone", "eth0")
	if allocs := testing.AllocsPerRun(10, func() { b.Observe(reset) }); allocs > 0 {
		t.Errorf("a tick allocates %v times", allocs)
	}
	if content, err := os.ReadFile(path); err != nil || strings.Contains(string(content), "secret") {
		t.Errorf("the file has %q: %v", content, err)
	}
	for want, where := range map[string][3]string{
		"no set":                     {"nfs", "eth0", "rx_bytes"},
		"no instance":                {"net", "eth1", "rx_bytes"},
		"it has rx_bytes, mtu_bytes": {"net", "eth0", "driver"},
	} {
		if _, err := client.OpenReader(path, where[0], where[1], where[2]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: the error is %v", where, err)
		}
	}

	b.Close()
	b.Observe(reset)
	if r.Reopen() == nil {
		t.Error("the file outlives the daemon")
	}
	expect(t, r, "14 [{5 NaN} {NaN NaN}]", client.Replaced)
}

func TestAKilledDaemonsFileGoesStaleAndIsReplaced(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "board")
	table := netTable(1, 1, "eth0")
	table.Interval = time.Millisecond
	killed := open(t, path, "net")
	defer killed.Close()
	killed.Observe(table)
	r := awaitReader(t, path, "net", "eth0", "rx_bytes", "mtu_bytes")
	awaitStatus(t, r, client.Stale)
	defer open(t, path, "net").Close()
	expect(t, r, "1 [{1 NaN} {NaN NaN}]", client.Replaced)
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	dir := t.TempDir()
	file, link, content := filepath.Join(dir, "file"), filepath.Join(dir, "link"), strings.Repeat("precious", 20)
	if os.WriteFile(file, []byte(content), 0o600) != nil || os.Symlink(file, link) != nil {
		t.Fatal("cannot set up")
	}
	for _, path := range []string{file, link, dir} {
		if _, err := Open(path, nil, nil); err == nil {
			t.Errorf("%s became a blackboard", path)
		}
		if _, err := client.OpenReader(path, "net", ""); err == nil {
			t.Errorf("%s was read as a blackboard", path)
		}
	}
	if after, _ := os.ReadFile(link); string(after) != content {
		t.Errorf("the file now has %q", after)
	}
}

// The writer runs flat out, and replaces the file now and then.
func TestNoReaderSeesATornRow(t *testing.T) {
	path := filepath.Join(t.TempDir(), "board")
	c := exec.Command(clientlib.Build(t, clientlib.Sanitized, "libstrobe.a").Compile(t, "cc", "testdata/torn.c"), path)
	b := open(t, path, "wide")
	defer b.Close()
	schema, names := &metric.Schema{Set: "wide"}, []string{}
	for i := range 64 {
		names = append(names, fmt.Sprint("m", i))
		schema.Metrics = append(schema.Metrics, metric.Metric{Name: names[i], Kind: metric.Counter})
	}
	done := make(chan struct{})
	var writer sync.WaitGroup
	defer writer.Wait()
	defer close(done)
	writer.Go(func() {
		for table := (metric.Table{Time: 1}); ; table.Time++ {
			table.Reset(schema)
			for _, instance := range []string{"b", "a"}[table.Time>>14&1:] {
				row := table.Add(instance)
				for i := range names {
					row.SetUint(i, uint64(table.Time)+uint64(i))
				}
			}
			select {
			case <-done:
				return
			default:
				b.Observe(&table)
			}
		}
	})

	r, readings := awaitReader(t, path, "wide", "a", names...), make([]client.Reading, len(names))
	for ticks, last := 0, math.NaN(); ticks < 2000; last = readings[0].Value {
		at, status := r.Read(readings)
		for i, reading := range readings {
			if reading.Value != float64(at.UnixMicro())+float64(i) {
				t.Fatalf("torn at tick %d: %v", at.UnixMicro(), readings)
			}
		}
		if status == client.Replaced && r.Reopen() != nil {
			t.Fatal("the row has gone")
		}
		if readings[0].Value != last {
			ticks++
		}
	}
	for _, cmd := range []*exec.Cmd{c, clientlib.Python(t, "testdata/torn.py", path)} {
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%q: %v\n%s", cmd.Args, err, output)
		}
	}
}
