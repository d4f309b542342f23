package basic

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/prometheus/procfs/blockdevice"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

// expected is another program's reading, by instance and metric.
type expected map[string]numbers

type numbers = map[string]float64

var oracles = map[string]func(t *testing.T, root string) expected{
	"cpu": cpuOracle, "meminfo": meminfoOracle, "vmstat": vmstatOracle,
	"netdev": netdevOracle, "diskstats": diskstatsOracle, "loadavg": loadavgOracle,
}

func procAt(t *testing.T, root string) procfs.FS {
	t.Helper()
	proc, err := procfs.NewFS(filepath.Join(root, "proc"))
	testenv.Check(t, err)
	return proc
}

func readText(t *testing.T, elements ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(elements...))
	testenv.Check(t, err)
	return string(content)
}

func floats(integers map[string]uint64) numbers {
	converted := numbers{}
	for name, x := range integers {
		converted[name] = float64(x)
	}
	return converted
}

func cpuOracle(t *testing.T, root string) expected {
	stat, err := procAt(t, root).Stat()
	testenv.Check(t, err)
	times := func(c procfs.CPUStat) numbers {
		row := numbers{
			"user_ms": c.User, "nice_ms": c.Nice, "system_ms": c.System, "idle_ms": c.Idle, "iowait_ms": c.Iowait,
			"irq_ms": c.IRQ, "softirq_ms": c.SoftIRQ, "steal_ms": c.Steal, "guest_ms": c.Guest, "guest_nice_ms": c.GuestNice,
		}
		for name, seconds := range row {
			row[name] = math.Round(seconds * 1000)
		}
		return row
	}
	want := expected{"all": times(stat.CPUTotal)}
	for name, x := range map[string]uint64{
		"interrupt_events": stat.IRQTotal, "softirq_events": stat.SoftIRQTotal, "context_switch_events": stat.ContextSwitches,
		"forked_tasks": stat.ProcessCreated, "runnable_tasks": stat.ProcessesRunning, "blocked_tasks": stat.ProcessesBlocked,
		"boot_time_seconds": stat.BootTime, "online_cpus": uint64(len(stat.CPU)),
	} {
		want["all"][name] = float64(x)
	}
	for id, c := range stat.CPU {
		want[fmt.Sprint("cpu", id)] = times(c)
	}
	return want
}

func meminfoOracle(t *testing.T, root string) expected {
	info, err := procAt(t, root).Meminfo()
	testenv.Check(t, err)
	renamed := values{
		"SReclaimable": "slab_reclaimable_bytes", "SUnreclaim": "slab_unreclaimable_bytes", "KReclaimable": "kernel_reclaimable_bytes",
		"Hugepagesize": "huge_page_size_bytes", "HugePagesTotal": "total_hugepages", "HugePagesFree": "free_hugepages",
		"HugePagesRsvd": "reserved_hugepages", "HugePagesSurp": "surplus_hugepages",
	}
	want := numbers{}
	// The plain reading covers the keys that procfs does not know.
	for line := range strings.Lines(readText(t, root, "proc/meminfo")) {
		var key string
		var x float64
		_, err := fmt.Sscan(line, &key, &x)
		testenv.Check(t, err)
		key = strings.TrimSuffix(key, ":")
		field := strings.NewReplacer("_", "", "(anon)", "Anon", "(file)", "File").Replace(key)
		if strings.HasSuffix(line, " kB\n") {
			x *= 1024
		}
		for _, suffix := range []string{"", "Bytes"} {
			if known := reflect.ValueOf(info).FieldByName(field + suffix); known.IsValid() && !known.IsNil() {
				x = float64(known.Elem().Uint())
			}
		}
		name, isRenamed := renamed[field]
		if !isRenamed {
			name = strings.Replace(metric.Identifier(key), "direct_map", "direct_map_", 1) + "_bytes"
		}
		want[name] = x
	}
	return expected{"": want}
}

// vmstatOracle reads plainly, as procfs has no parser for the file. It finds
// each key's column by position, and checks that the name fits.
func vmstatOracle(t *testing.T, root string) expected {
	metrics := sourcetest.MustSample(t, openAt(t, "vmstat", root)).Schema.Metrics
	words, want := strings.Fields(readText(t, root, "proc/vmstat")), numbers{}
	if len(words) != 2*len(metrics) {
		t.Fatalf("%d columns for %d lines", len(metrics), len(words)/2)
	}
	for i, m := range metrics {
		x, err := strconv.ParseFloat(words[2*i+1], 64)
		testenv.Check(t, err)
		if !strings.HasPrefix(m.Name, words[2*i]) {
			t.Errorf("%s is named %s", words[2*i], m.Name)
		}
		if m.Unit == "bytes" && words[2*i] != "nr_indirectly_reclaimable" {
			x *= 1024
		}
		want[m.Name] = x
	}
	return expected{"": want}
}

func netdevOracle(t *testing.T, root string) expected {
	devices, err := procAt(t, root).NetDev()
	testenv.Check(t, err)
	want := expected{}
	for name, d := range devices {
		want[name] = floats(map[string]uint64{
			"rx_bytes": d.RxBytes, "rx_packets": d.RxPackets, "rx_errors": d.RxErrors, "rx_dropped_packets": d.RxDropped,
			"rx_fifo_errors": d.RxFIFO, "rx_frame_errors": d.RxFrame, "rx_compressed_packets": d.RxCompressed, "rx_multicast_packets": d.RxMulticast,
			"tx_bytes": d.TxBytes, "tx_packets": d.TxPackets, "tx_errors": d.TxErrors, "tx_dropped_packets": d.TxDropped,
			"tx_fifo_errors": d.TxFIFO, "tx_collision_events": d.TxCollisions, "tx_carrier_errors": d.TxCarrier, "tx_compressed_packets": d.TxCompressed,
		})
	}
	return want
}

func diskstatsOracle(t *testing.T, root string) expected {
	fs, err := blockdevice.NewFS(filepath.Join(root, "proc"), root)
	testenv.Check(t, err)
	disks, err := fs.ProcDiskstats()
	testenv.Check(t, err)
	want := expected{}
	for _, d := range disks {
		row := map[string]uint64{
			"read_ops": d.ReadIOs, "read_merged_ops": d.ReadMerges, "read_bytes": d.ReadSectors * 512, "read_time_us": d.ReadTicks * 1000,
			"write_ops": d.WriteIOs, "write_merged_ops": d.WriteMerges, "write_bytes": d.WriteSectors * 512, "write_time_us": d.WriteTicks * 1000,
			"in_flight_ops": d.IOsInProgress, "busy_ms": d.IOsTotalTicks, "weighted_busy_ms": d.WeightedIOTicks,
		}
		if d.IoStatsCount >= 18 {
			row["discard_ops"], row["discard_merged_ops"] = d.DiscardIOs, d.DiscardMerges
			row["discard_bytes"], row["discard_time_us"] = d.DiscardSectors*512, d.DiscardTicks*1000
		}
		if d.IoStatsCount >= 20 {
			row["flush_ops"], row["flush_time_us"] = d.FlushRequestsCompleted, d.TimeSpentFlushing*1000
		}
		want[d.DeviceName] = floats(row)
	}
	return want
}

func loadavgOracle(t *testing.T, root string) expected {
	load, err := procAt(t, root).LoadAvg()
	testenv.Check(t, err)
	var skipped, runnable, total, last float64
	_, err = fmt.Sscanf(readText(t, root, "proc/loadavg"), "%f %f %f %f/%f %f", &skipped, &skipped, &skipped, &runnable, &total, &last)
	testenv.Check(t, err)
	return expected{"": {
		"load1_tasks": load.Load1, "load5_tasks": load.Load5, "load15_tasks": load.Load15,
		"runnable_tasks": runnable, "total_tasks": total, "last_pid": last,
	}}
}

// disagreements lists, by instance and metric, the values that do not lie
// between two readings of an oracle, and those that only one side has.
func disagreements(r *sourcetest.Result, before, after expected) map[[2]string]string {
	found := map[[2]string]string{}
	for instance, row := range before {
		for name := range row {
			found[[2]string{instance, name}] = "is missing"
		}
	}
	for _, row := range r.Rows {
		for column, m := range r.Schema.Metrics {
			got, known := row.Get(column, m.Type).Float()
			if !known {
				continue
			}
			id := [2]string{row.Instance, m.Name}
			a, wanted := before[row.Instance][m.Name]
			b := after[row.Instance][m.Name]
			delete(found, id)
			if !wanted || got < min(a, b) || got > max(a, b) {
				found[id] = fmt.Sprintf("is %v; the oracle has it (%t) at %v, then %v", got, wanted, a, b)
			}
		}
	}
	return found
}

func expectAgreement(t *testing.T, name, root string) {
	t.Helper()
	sampler, want := openAt(t, name, root), oracles[name](t, root)
	r := sourcetest.MustSample(t, sampler)
	if len(want) == 0 || len(r.Rows) != len(want) {
		t.Errorf("%s: %d rows, want %d", name, len(r.Rows), len(want))
	}
	for id, problem := range disagreements(r, want, want) {
		t.Errorf("%s: %s %s", name, id, problem)
	}
	sourcetest.ExpectNoAllocs(t, sampler)
}

func TestAgreesWithOracleOnCaptures(t *testing.T) {
	for capture, lacks := range (values{"procfs": "vmstat", "node_exporter": "netdev"}) {
		for name := range oracles {
			if name != lacks {
				t.Run(capture+"/"+name, func(t *testing.T) { expectAgreement(t, name, testenv.Capture(t, capture)) })
			}
		}
	}
}

// Real files are mostly zeros, among which two swapped columns would pass.
func TestAgreesWithOracleOnDistinctValues(t *testing.T) {
	root := sourcetest.Tree(t, examples())
	for name := range oracles {
		expectAgreement(t, name, root)
	}
}

func TestAgreesWithOracleOnLiveHost(t *testing.T) {
	for name, oracle := range oracles {
		t.Run(name, func(t *testing.T) {
			sampler := openAt(t, name, "/")
			// A gauge may leave and come back between the oracle's readings, so
			// a value is wrong only if it is never within them.
			var wrong map[[2]string]string
			for try := 0; try == 0 || try < 200 && len(wrong) > 0; try++ {
				before := oracle(t, "/")
				r := sourcetest.MustSample(t, sampler)
				now := disagreements(r, before, oracle(t, "/"))
				if try == 0 {
					wrong = now
				}
				for id := range wrong {
					if now[id] == "" {
						delete(wrong, id)
					}
				}
			}
			for id, problem := range wrong {
				t.Errorf("%s %s", id, problem)
			}
			sourcetest.ExpectNoAllocs(t, sampler)
		})
	}
}

func TestVmstatAgreesWithNodeExporter(t *testing.T) {
	root := testenv.Capture(t, "node_exporter")
	r := sourcetest.MustSample(t, openAt(t, "vmstat", root))
	published := readText(t, root, "expected/e2e-output.txt")
	for name, scale := range (numbers{
		"oom_kill_events": 1, "pgfault_events": 1, "pgmajfault_events": 1,
		"pgpgin_bytes": 1024, "pgpgout_bytes": 1024, "pswpin_pages": 1, "pswpout_pages": 1,
	}) {
		key, _ := source.CutUnit(name)
		_, rest, _ := strings.Cut(published, "\nnode_vmstat_"+key+" ")
		var want float64
		_, err := fmt.Sscan(rest, &want)
		testenv.Check(t, err)
		r.Expect("", values{name: fmt.Sprint(uint64(want * scale))})
	}
}
