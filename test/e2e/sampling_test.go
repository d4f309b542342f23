package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestBasicSetsArrive(t *testing.T) {
	t.Parallel()
	for _, tls := range []string{"false", "true"} {
		t.Run("tls="+tls, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			if tls == "true" {
				c.useNewKey()
			}
			root := c.startRoot("")
			node := c.startNode("n1", "[sampling]\ninterval = '100ms'\n"+basicSets+
				"[samplers.loadavg]\ninterval = '10ms'\n[samplers.vmstat]\ninterval = '250ms'\n")
			intervals := map[string]int64{"cpu": 100, "meminfo": 100, "netdev": 100, "diskstats": 100, "loadavg": 10, "vmstat": 250}
			for set, ms := range intervals {
				// A loaded machine misses ticks, but not every other one for ever.
				eventually(t, "two successive ticks of "+set, func() bool {
					ticks := map[int64]bool{}
					return slices.ContainsFunc(c.query(set), func(r row) bool {
						tick := instant(t, r["time"]).UnixMilli()
						ticks[tick] = true
						return ticks[tick-ms]
					})
				})
			}
			eventually(t, "rows in a CSV file", func() bool {
				files := c.files("csv", "meminfo")
				return len(files) > 0 && strings.Contains(read(t, files[0]), "Z,n1,")
			})
			node.stop()
			root.stop()

			for set, ms := range intervals {
				rows := c.query(set)
				for _, r := range rows {
					if instant(t, r["time"]).UnixMicro()%(1000*ms) != 0 || number(t, r["offset_us"]) < 0 || r["node"] != "n1" {
						t.Fatalf("%s, every %d ms, has the row %v", set, ms, r)
					}
				}
				equal(t, "rows in the CSV files of "+set, len(c.csvRows(set)), len(rows))
			}
			totalKiB := strings.Fields(read(t, "/proc/meminfo"))[1]
			equal(t, "mem_total_bytes", number(t, c.query("meminfo")[0]["mem_total_bytes"]), 1024*number(t, totalKiB))
			contains(t, strings.Join(columns(c.query("cpu"), "instance"), " "), "all", "cpu0")
			contains(t, root.stderr.String(), "tls="+tls)
			lacks(t, root.stderr.String()+node.stderr.String(), "level=ERROR")
			equal(t, "standard output", root.stdout.String()+node.stdout.String(), "")
			equal(t, "gaps", c.query("gaps"), nil)
		})
	}
}

func TestStopWithUpstreamDown(t *testing.T) {
	t.Parallel()
	node := newCluster(t).startNode("n1", onlyLoadavg)
	node.stderr.Await(t, "connection refused")
	node.stop()
	contains(t, node.stderr.String(), "undelivered rows")
	equal(t, "warnings of the outage", len(linesWith(node.stderr.String(), "cannot deliver")), 1)
}

func TestSourceThatIsAFIFO(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.tree = fakeTree(t)
	check(t, syscall.Mkfifo(filepath.Join(c.tree, "proc/vmstat"), 0o644))
	c.startRoot("")
	node := c.startNode("n1", "[sampling]\ninterval = '50ms'\nonly = ['vmstat', 'loadavg']\n")
	node.stderr.Await(t, "sampler=vmstat")
	c.awaitFreshRows("loadavg")
	node.stop()
	lacks(t, node.stderr.String(), "undelivered")
	equal(t, "log lines about vmstat", len(linesWith(node.stderr.String(), "sampler=vmstat")), 1)
}

func TestDevicesAndCPUsComeAndGo(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.tree = fakeTree(t)
	install := func(cpus, interfaces string) {
		stat, dev := "cpu  40 0 0 80 0 0 0 0 0 0\n", ""
		for cpu := range strings.FieldsSeq(cpus) {
			stat += cpu + " 10 0 0 20 0 0 0 0 0 0\n"
		}
		for name := range strings.FieldsSeq(interfaces) {
			dev += name + ":" + strings.Repeat(" 7", 16) + "\n"
		}
		write(t, c.tree, "proc/stat", stat)
		write(t, c.tree, "proc/net/dev", dev)
	}
	awaitLatest := func(set, want string) {
		eventually(t, set+" to have "+want, func() bool {
			instances, latest := map[string][]string{}, ""
			for _, r := range c.query(set) {
				instances[r["time"]], latest = append(instances[r["time"]], r["instance"]), max(latest, r["time"])
			}
			return strings.Join(instances[latest], " ") == want
		})
	}
	c.startRoot("")
	for i, step := range [][2]string{{"cpu0 cpu1 cpu8 cpu9", "eth0 lo"}, {"cpu0 cpu1 cpu8", "ib0 lo"}, {"cpu0 cpu2 cpu9", "eth0 ib0 lo"}} {
		install(step[0], step[1])
		if i == 0 {
			c.startNode("n1", "[sampling]\ninterval = '50ms'\nonly = ['cpu', 'netdev']\n")
		}
		awaitLatest("cpu", "all "+step[0])
		awaitLatest("netdev", step[1])
	}
	equal(t, "user_ms of cpu9", slices.Compact(columns(c.query("cpu", "--instance", "cpu9"), "user_ms")), []string{"100"})
}

func TestFailingSourceGivesNulls(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.tree = fakeTree(t)
	c.startRoot("")
	node := c.startNode("n1", "[sampling]\ninterval = '50ms'\nonly = ['loadavg', 'meminfo']\n")
	c.awaitFreshRows("loadavg")
	write(t, c.tree, "proc/loadavg", "garbage\n")
	c.awaitFreshRows("loadavg")
	write(t, c.tree, "proc/loadavg", "2.50 1.00 0.25 2/300 4000\n")
	c.awaitFreshRows("loadavg")
	node.stop()
	equal(t, "load1_tasks", slices.Compact(columns(c.query("loadavg"), "load1_tasks")), []string{"1.5", "", "2.5"})
	equal(t, "the other set", slices.Compact(columns(c.query("meminfo"), "mem_available_bytes")), []string{"256000"})
	equal(t, "warnings", len(linesWith(node.stderr.String(), "sampler failed")), 1)
}

func TestDaemonOutlivesItsLogReader(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	root := command("strobe", "aggregate", "--config", c.rootConfig(""))
	node := command("strobed", "--config", c.nodeConfig("n1", onlyLoadavg))
	root.Stderr, node.Stderr = brokenPipe(t), brokenPipe(t)
	programs := []*process{start(t, node), start(t, root)}
	eventually(t, "a CSV file", func() bool {
		return len(c.files("csv", "loadavg")) > 0 || !programs[0].running() || !programs[1].running()
	})
	for _, p := range programs {
		p.stop()
	}
}

// brokenPipe returns a pipe whose reader has gone.
func brokenPipe(t *testing.T) *os.File {
	reader, writer, err := os.Pipe()
	check(t, err)
	check(t, reader.Close())
	t.Cleanup(func() { writer.Close() })
	return writer
}

func TestFilesRollAndNoneIsEmpty(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	root := c.startRoot("csv_roll = '1s'\nflush_interval = '1s'\n")
	node := c.startNode("n1", "[sampling]\ninterval = '50ms'\nonly = ['loadavg', 'meminfo']\n[samplers.meminfo]\ninterval = '2s'\n")
	eventually(t, "files to roll", func() bool { return len(c.files("csv", "meminfo")) > 1 && len(c.files("parquet", "loadavg")) > 1 })
	node.stop()
	root.stop()
	for _, path := range append(c.files("csv", "loadavg"), c.files("csv", "meminfo")...) {
		seconds := map[time.Time]bool{}
		for _, r := range parseCSV(t, read(t, path)) {
			seconds[instant(t, r["time"]).Truncate(time.Second)] = true
		}
		equal(t, "seconds in "+path, len(seconds), 1)
		contains(t, path, ".v1.csv")
	}
}
