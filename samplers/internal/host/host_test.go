package host

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/metrics"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

type values = map[string]string

const (
	x86Record = "processor\t: %d\nvendor_id\t: AuthenticAMD\nmodel\t\t: 1\nmodel name\t: AMD EPYC 7763 64-Core Processor\n" +
		"stepping\t: 1\nphysical id\t: SOCKET\nflags\t\t: fpu vme\n\n"
	armRecord   = "processor\t: %d\nBogoMIPS\t: 2000.00\nCPU implementer\t: 0x41\nCPU part\t: 0xd4f\nCPU revision\t: 0\n\n"
	powerRecord = "processor\t: %d\ncpu\t\t: POWER9, altivec supported\nclock\t\t: 3800.000000MHz\nrevision\t: 2.2 (pvr 004e 1202)\n\n"
)

// machine returns the files of a node with two sockets, and two threads a core.
func machine(record string, cpus int) values {
	files := values{
		"proc/meminfo":                   "MemTotal: 1000 kB\nMemAvailable: 10 kB\n",
		"proc/sys/kernel/osrelease":      "4.18.0-553.el8_10\n",
		"proc/sys/kernel/random/boot_id": "0a-1b\n",
		"sys/devices/system/cpu/online":  fmt.Sprintf("0-%d\n", cpus-1),
		"sys/devices/system/node/online": "0,8\n", "sys/devices/system/node/node0/cpulist": "", "sys/devices/system/node/node8/cpulist": "",
		"usr/lib/os-release": "NAME=Rocky\nPRETTY_NAME=\"Rocky Linux 8.10\"\n",
	}
	for cpu := range cpus {
		socket, topology := fmt.Sprint(cpu*2/cpus*8), fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/", cpu)
		files["proc/cpuinfo"] += strings.Replace(fmt.Sprintf(record, cpu), "SOCKET", socket, 1)
		files[topology+"physical_package_id"] = socket + "\n"
		files[topology+"thread_siblings_list"] = fmt.Sprintf("%d-%d\n", cpu&^1, cpu|1)
	}
	return files
}

func openAt(t testing.TB, root string) source.Sampler {
	t.Helper()
	def := Definitions()[0]
	return sourcetest.Open(t, def, sourcetest.Env(def, root))
}

// expectOnly checks the given values, and that all others are null.
func expectOnly(r *sourcetest.Result, want values) {
	all := values{}
	for _, m := range r.Schema.Metrics {
		all[m.Name] = ""
	}
	maps.Copy(all, want)
	r.Expect("", all)
}

func TestArchitectures(t *testing.T) {
	t.Setenv("HOST_PROC", "/proc")
	t.Setenv("HOST_SYS", "/sys")
	for record, want := range map[string][2]string{
		x86Record:   {"AuthenticAMD", "AMD EPYC 7763 64-Core Processor"},
		armRecord:   {"ARM", "part 0xd4f"},
		powerRecord: {"IBM", "POWER9, altivec supported"},
	} {
		root := sourcetest.Tree(t, machine(record, 12))
		sourcetest.Write(t, root, values{"etc/hostname": ""})
		if err := os.Symlink("/usr/lib/os-release", filepath.Join(root, "etc/os-release")); err != nil {
			t.Fatal(err)
		}
		expectOnly(sourcetest.MustSample(t, openAt(t, root)), values{
			"cpu_vendor": want[0], "cpu_model": want[1], "cpu_sockets": "2", "physical_cores": "6", "online_cpus": "12",
			"numa_nodes": "2", "mem_total_bytes": "1024000", "kernel": "4.18.0-553.el8_10", "os": "Rocky Linux 8.10", "boot_id": "0a-1b",
		})
	}
}

func TestCapturesShowNothingOfThisMachine(t *testing.T) {
	expectOnly(sourcetest.MustSample(t, openAt(t, testenv.Capture(t, "node_exporter"))),
		values{"online_cpus": "8", "numa_nodes": "3", "mem_total_bytes": "3831959552"})
	expectOnly(sourcetest.MustSample(t, openAt(t, testenv.Capture(t, "procfs"))),
		values{"online_cpus": "8", "mem_total_bytes": "16042172416"})
}

func TestLiveHost(t *testing.T) {
	run := func(program string, args ...string) string {
		output, err := exec.Command(testenv.Program(t, program), args...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimSpace(string(output))
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		t.Fatal(err)
	}
	stat, statErr := proc.Stat()
	memory, memoryErr := proc.Meminfo()
	if err := errors.Join(statErr, memoryErr); err != nil {
		t.Fatal(err)
	}
	distinct := func(columns string) string {
		return run("sh", "-c", testenv.Program(t, "lscpu")+" -p="+columns+" | grep -v '^#' | sort -u | wc -l")
	}
	r := sourcetest.MustSample(t, openAt(t, "/"))
	r.Expect("", values{
		"online_cpus": fmt.Sprint(len(stat.CPU)), "mem_total_bytes": fmt.Sprint(*memory.MemTotalBytes),
		"cpu_sockets": distinct("socket"), "physical_cores": distinct("socket,core"),
		"kernel": run("uname", "-r"), "architecture": run("uname", "-m"), "page_size_bytes": run("getconf", "PAGESIZE"),
		"boot_id": run("cat", "/proc/sys/kernel/random/boot_id"), "os": run("sh", "-c", `. /etc/os-release; echo "$PRETTY_NAME"`),
	})
	if r.Value("", "cpu_model").IsNull() {
		t.Error("no CPU model")
	}
}

func TestCPUInfoIsReadOnlyAfterHotplug(t *testing.T) {
	root := sourcetest.Tree(t, machine(x86Record, 4))
	sampler := openAt(t, root)
	grown := machine(x86Record, 8)
	sourcetest.Write(t, root, values{"proc/cpuinfo": grown["proc/cpuinfo"], "proc/meminfo": "MemTotal: 1 kB\n"})
	sourcetest.MustSample(t, sampler).Expect("", values{"online_cpus": "4", "mem_total_bytes": "1024"})
	sourcetest.Write(t, root, grown)
	sourcetest.MustSample(t, sampler).Expect("", values{"online_cpus": "8", "physical_cores": "4"})
}

func TestLargeNodeLeavesNoGarbage(t *testing.T) {
	record := strings.Replace(x86Record, "fpu vme", strings.Repeat("avx512_vnni ", 200), 1)
	root := sourcetest.Tree(t, machine(record, 256))
	read := func() (collections, heap uint64) {
		samples := []metrics.Sample{{Name: "/gc/cycles/forced:gc-cycles"}, {Name: "/memory/classes/heap/objects:bytes"}}
		metrics.Read(samples)
		return samples[0].Value.Uint64(), samples[1].Value.Uint64()
	}
	collections, _ := read()
	sampler := openAt(t, root)
	sourcetest.MustSample(t, sampler).Expect("", values{"online_cpus": "256", "physical_cores": "128"})
	if now, heap := read(); now != collections+1 || heap > 1<<20 {
		t.Errorf("%d collections left %d bytes, want one that leaves under 1 MiB", now-collections, heap)
	}
}

func TestGarbageCostsOnlyItsOwnValues(t *testing.T) {
	for _, c := range []struct{ files, want values }{
		{values{"proc/meminfo": "MemTotal: lots\n"}, values{"mem_total_bytes": "", "online_cpus": "4"}},
		{values{"sys/devices/system/cpu/cpu0/topology/core_id": ""}, values{"cpu_model": "", "online_cpus": "4", "mem_total_bytes": "1024000"}},
		{
			values{"proc/cpuinfo": strings.Replace(machine(x86Record, 4)["proc/cpuinfo"], "processor\t: 2\n", "processor\t: 2\nstepping: ?\n", 1)},
			values{"cpu_vendor": "AuthenticAMD", "cpu_sockets": "", "online_cpus": "4"},
		},
	} {
		root := sourcetest.Tree(t, machine(x86Record, 4))
		sourcetest.Write(t, root, c.files)
		r := sourcetest.Sample(t, openAt(t, root))
		r.Expect("", c.want)
		r.Expect("", values{"kernel": "4.18.0-553.el8_10"})
		if r.Err == nil {
			t.Errorf("no error for %q", c.files)
		}
	}
}

func TestAFIFOCostsOnlyItsOwnValues(t *testing.T) {
	for fifo, want := range map[string]values{
		"proc/meminfo": {"mem_total_bytes": "", "online_cpus": "4"},
		"proc/cpuinfo": {"mem_total_bytes": "1024000", "cpu_model": ""},
	} {
		files := machine(x86Record, 4)
		delete(files, fifo)
		root := sourcetest.Tree(t, files)
		if err := syscall.Mkfifo(root+"/"+fifo, 0o644); err != nil {
			t.Fatal(err)
		}
		r := sourcetest.Sample(t, openAt(t, root))
		r.Expect("", want)
		if r.Err == nil {
			t.Errorf("no error for %s", fifo)
		}
	}
}

func TestAbsentAndFiltered(t *testing.T) {
	def := Definitions()[0]
	for _, root := range []string{t.TempDir(), sourcetest.Tree(t, values{"proc/fs/lustre/version": "2.10"})} {
		if _, err := def.Open(sourcetest.Env(def, root)); !errors.Is(err, source.ErrAbsent) {
			t.Errorf("got %v, want absent", err)
		}
	}
	env := sourcetest.Env(def, sourcetest.Tree(t, machine(x86Record, 4)))
	env.Filter.Include = []source.Pattern{"boot_*"}
	r := sourcetest.MustSample(t, sourcetest.Open(t, def, env))
	r.Expect("", values{"boot_id": "0a-1b"})
	if len(r.Schema.Metrics) != 1 {
		t.Errorf("got %v", r.Schema.Metrics)
	}
}

func TestOSName(t *testing.T) {
	for content, want := range (values{
		"PRETTY_NAME='SUSE 15'\r\n":          "SUSE 15",
		`PRETTY_NAME="a \"b\" = c"`:          `a "b" = c`,
		"#PRETTY_NAME=x\nID=a\nVERSION_ID=1": "a 1",
		"garbage":                            "",
	}) {
		if got := osName(content); got != want {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}

func FuzzHost(f *testing.F) {
	f.Add(fmt.Sprintf(x86Record, 0), "MemTotal: 1 kB\n", "PRETTY_NAME=\"a\"")
	f.Add(fmt.Sprintf(powerRecord+armRecord, 0, 1), "MemTotal:\n", "NAME='")
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, cpuinfo, meminfo, release string) {
		sourcetest.Write(t, root, values{
			"proc/cpuinfo": cpuinfo, "proc/meminfo": meminfo, "etc/os-release": release, "proc/sys/kernel/osrelease": "6.1",
		})
		sourcetest.Sample(t, openAt(t, root)).Expect("", values{"kernel": "6.1"})
	})
}

func BenchmarkSample(b *testing.B) {
	b.Run("host", func(b *testing.B) {
		sampler := openAt(b, "/")
		var table metric.Table
		b.ReportAllocs()
		for b.Loop() {
			if err := sampler.Sample(&table); err != nil {
				b.Fatal(err)
			}
		}
	})
}
