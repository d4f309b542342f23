package e2e

import (
	"strings"
	"testing"

	"strobe/internal/testenv"
)

func TestSampleFormats(t *testing.T) {
	t.Parallel()
	args := []string{"sample", "--root", fakeTree(t), "--set", "meminfo", "--format"}
	contains(t, strobe(t, append(args, "json")...),
		`{"set":"meminfo","instance":null,"metric":"mem_available_bytes","value":256000,"unit":"bytes","kind":"gauge"}`+"\n")
	contains(t, strobe(t, append(args, "csv")...), "set,instance,metric,value,unit,kind\n", "\nmeminfo,,mem_total_bytes,1024000,bytes,gauge\n")
	contains(t, strings.Join(strings.Fields(strobe(t, append(args, "table")...)), " "), "meminfo - mem_free_bytes 102400 bytes gauge")
}

func TestSampleThisHost(t *testing.T) {
	t.Parallel()
	sets := map[any]bool{}
	for _, value := range parseJSON[map[string]any](t, strobe(t, "sample", "--format", "json")) {
		sets[value["set"]] = true
		if len(value) != 6 || value["kind"] != "gauge" && value["kind"] != "counter" {
			t.Fatalf("a line is %v", value)
		}
	}
	for _, set := range []string{"cpu", "meminfo", "vmstat", "netdev", "loadavg", "host"} {
		equal(t, "has "+set, sets[set], true)
	}
}

func TestSampleWithNothingToRead(t *testing.T) {
	t.Parallel()
	empty := tempDir(t)
	fails(t, command("strobe", "sample", "--format", "json", "--root", empty, "--set", "infiniband"), 1, "infiniband", empty)
	fails(t, command("strobe", "sample", "--format", "json", "--root", empty), 1, "should hold proc/ or sys/")
	fails(t, command("strobe", "sample", "--root", empty+"/absent"), 1, "not a directory")
}

func TestSampleCaptures(t *testing.T) {
	t.Parallel()
	sample := func(capture string) string {
		return strings.Join(columns(parseCSV(t, strobe(t, "sample", "--root", testenv.Capture(t, capture), "--format", "csv")),
			"set", "instance", "metric", "value"), "\n") + "\n"
	}
	field := func(line string, index int, path ...string) float64 {
		return number(t, strings.Fields(linesWith(read(t, testenv.Capture(t, path...)), line)[0])[index])
	}
	value := func(values, name string) float64 {
		_, rest, _ := strings.Cut(values, name+" ")
		text, _, _ := strings.Cut(rest, "\n")
		return number(t, text)
	}
	values := sample("node_exporter")
	equal(t, "memory", value(values, "meminfo  mem_total_bytes"), 1024*field("MemTotal:", 1, "node_exporter/proc/meminfo"))
	equal(t, "CPU", value(values, "cpu cpu1 user_ms"), 10*field("cpu1 ", 1, "node_exporter/proc/stat"))
	equal(t, "InfiniBand", value(values, "infiniband mlx4_0/1 rx_bytes"),
		4*field("", 0, "node_exporter/sys/class/infiniband/mlx4_0/ports/1/counters/port_rcv_data"))
	contains(t, sample("lustre-ddn-2.14-client"), "lustre_client ", " write_bytes ")
	contains(t, sample("kepler-rapl"), "rapl package-0 energy_uj ")
}
