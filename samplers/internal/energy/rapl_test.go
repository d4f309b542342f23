package energy

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs/sysfs"
	"golang.org/x/sys/unix"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

const (
	powercap     = "sys/class/powercap/intel-rapl"
	packageRange = 262143328850
	unknown      = -1
)

// zoneFiles takes zones as "SUFFIX NAME ENERGY", where the directory is
// intel-rapl and then the suffix.
func zoneFiles(zones ...string) map[string]string {
	files := map[string]string{}
	for _, zone := range zones {
		fields := strings.Fields(zone)
		dir := powercap + fields[0]
		files[dir+"/name"], files[dir+"/energy_uj"] = fields[1]+"\n", fields[2]+"\n"
		files[dir+"/max_energy_range_uj"] = fmt.Sprintln(packageRange)
	}
	return files
}

// raplNode is a tree and a clock that a test changes between readings.
type raplNode struct {
	t        *testing.T
	root     string
	sampler  *raplSampler
	clock    time.Duration
	trackers map[string]*metric.CounterTracker
}

func newRAPLNode(t *testing.T, root string) *raplNode {
	n := &raplNode{t: t, root: root, sampler: open(t, rapl(), root).(*raplSampler), trackers: map[string]*metric.CounterTracker{}}
	n.sampler.now = func() time.Duration { return n.clock }
	n.after(0, nil)
	return n
}

func (n *raplNode) set(suffix string, energy any) {
	sourcetest.Write(n.t, n.root, map[string]string{powercap + suffix + "/energy_uj": fmt.Sprintln(energy)})
}

func (n *raplNode) remove(suffix string) {
	testenv.Check(n.t, os.RemoveAll(filepath.Join(n.root, powercap+suffix)))
}

// after takes a reading, and checks the increases that a reader would derive.
func (n *raplNode) after(gap time.Duration, want map[string]float64) *sourcetest.Result {
	n.t.Helper()
	n.clock += gap
	r, got := sourcetest.Sample(n.t, n.sampler), map[string]float64{}
	for _, instance := range r.Instances() {
		if n.trackers[instance] == nil {
			n.trackers[instance] = new(metric.CounterTracker)
		}
		increase, ok := n.trackers[instance].Observe(metric.Time(n.clock.Microseconds()), r.Value(instance, "energy_uj"))
		got[instance] = increase.Delta
		if !ok {
			got[instance] = unknown
		}
	}
	if want != nil && !maps.Equal(got, want) {
		n.t.Errorf("at %s, increases = %v, want %v", n.clock, got, want)
	}
	return r
}

func onePackage(increase float64) map[string]float64 {
	return map[string]float64{"all": increase, "package-0": increase}
}

func TestRAPLAgreesWithProcfs(t *testing.T) {
	instances := map[string]string{"intel-rapl:0": "package-0", "intel-rapl:0:0": "package-0/core", "intel-rapl:a": "package-10", "intel-rapl-mmio:0": "package-0"}
	for _, capture := range []string{"procfs", "kepler-rapl"} {
		root := testenv.Capture(t, capture)
		fs, err := sysfs.NewFS(filepath.Join(root, "sys"))
		testenv.Check(t, err)
		zones, err := sysfs.GetRaplZones(fs)
		testenv.Check(t, err)
		sampler := open(t, rapl(), root)
		r := sourcetest.MustSample(t, sampler)
		r.ExpectInstances("all", "package-0", "package-0/core", "package-10")
		for _, zone := range zones {
			energy, err := zone.GetEnergyMicrojoules()
			testenv.Check(t, err)
			r.Expect(instances[filepath.Base(zone.Path)], map[string]string{"energy_uj": fmt.Sprint(energy)})
		}
		r.Expect("all", map[string]string{"energy_uj": fmt.Sprint(2 * 240422366267)})
		sourcetest.ExpectNoAllocs(t, sampler)
	}
}

func TestRAPLAgreesWithNodeExporter(t *testing.T) {
	expected, err := os.ReadFile(testenv.Capture(t, "node_exporter", "expected", "e2e-output.txt"))
	testenv.Check(t, err)
	r := sourcetest.MustSample(t, open(t, rapl(), testenv.Capture(t, "node_exporter")))
	for theirs, ours := range map[string]string{"package": "package-0", "core": "package-0/core"} {
		joules := regexp.MustCompile(`node_rapl_` + theirs + `_joules_total\{.*\} (\d+)\.(\d{6})`).FindStringSubmatch(string(expected))
		r.Expect(ours, map[string]string{"energy_uj": joules[1] + joules[2]})
	}
	r.Expect("all", map[string]string{"power_limit_uw": "4090000000", "rated_power_uw": "95000000"})
	r.Expect("package-0/core", map[string]string{"power_limit_uw": ""})
}

func TestRAPLWrapsInACapture(t *testing.T) {
	n := newRAPLNode(t, sourcetest.Copy(t, testenv.Capture(t, "kepler-rapl")))
	n.set(":0", 262143000000)
	n.after(time.Minute, nil)
	n.set(":0", 500000)
	r := n.after(time.Second, map[string]float64{"all": 828850, "package-0": 828850, "package-0/core": 0, "package-10": 0})
	r.Expect("package-0", map[string]string{"energy_uj": "262143828850"})
}

func TestRAPLTotalsADayAtTheLongestInterval(t *testing.T) {
	var m meter
	interval := rapl().MaxInterval
	step, used := 500*uint64(interval.Microseconds()), uint64(0)
	m.wrapsAt = 65712999613
	for now := time.Duration(0); now <= 24*time.Hour; now, used = now+interval, used+step {
		if now%time.Hour != interval { // one read an hour fails
			m.observe(used%m.wrapsAt, now)
		}
	}
	if want := uint64(500 * 86400 * 1e6); m.value != want {
		t.Errorf("a day at 500 W is %d µJ, want %d", m.value, want)
	}
}

func TestRAPLTotal(t *testing.T) {
	dies := []string{":0 package-0-die-0 7", ":1 package-0-die-1 7", ":2 package-1-die-0 100"}
	for name, test := range map[string]struct {
		zones     []string
		vendor    string
		instances []string
		total     string
	}{
		"packages and DRAM": {
			[]string{":0 package-1 1", ":0:0 dram 10", ":0:1 core 5", ":1 package-0 100", ":1:0 dram 1000", ":2 psys 5", "-mmio:0 package-0 100"}, "",
			[]string{"all", "package-0", "package-0/dram", "package-1", "package-1/core", "package-1/dram", "psys"}, "1111",
		},
		"nested":          {[]string{":0 package-0 1", ":0/intel-rapl:0:0 dram 10"}, "", []string{"all", "package-0", "package-0/dram"}, "11"},
		"nested and flat": {[]string{":0 package-0 1", ":0/intel-rapl:0:0 dram 10", ":0:0 dram 10"}, "", nil, "11"},
		"only mapped":     {[]string{"-mmio:0 package-0 3"}, "", []string{"all", "package-0"}, "3"},
		"same names":      {[]string{":0 package-0 1", ":0:0 dram 10", ":0:1 dram 100"}, "", []string{"all", "package-0", "package-0/dram", "package-0/dram.2"}, "111"},
		"Intel dies":      {dies, "GenuineIntel", nil, "114"},
		"AMD dies":        {dies, "AuthenticAMD", nil, "107"},
		"garbage in DRAM": {[]string{":0 package-0 1", ":0:0 dram x"}, "", nil, ""},
		"garbage in core": {[]string{":0 package-0 1", ":0:0 core x"}, "", nil, "1"},
		"nameless DRAM":   {[]string{":0 package-0 1", ":0:0/elsewhere dram 1"}, "", nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			files := zoneFiles(test.zones...)
			files["proc/cpuinfo"] = "processor\t: 0\nvendor_id\t: " + test.vendor + "\n"
			r := sourcetest.Sample(t, open(t, rapl(), sourcetest.Tree(t, files)))
			r.Expect("all", map[string]string{"energy_uj": test.total})
			if test.instances != nil {
				r.ExpectInstances(test.instances...)
			}
		})
	}
}

func TestRAPLTotalLacksExcludedZones(t *testing.T) {
	env := sourcetest.Env(rapl(), sourcetest.Tree(t, zoneFiles(":0 package-0 1", ":0:0 dram garbage")))
	env.Filter.Exclude = []source.Pattern{"*/dram"}
	r := sourcetest.MustSample(t, sourcetest.Open(t, rapl(), env))
	r.ExpectInstances("all", "package-0")
	r.Expect("all", map[string]string{"energy_uj": ""})
}

func TestRAPLCountsAcrossOneFailedRead(t *testing.T) {
	n := newRAPLNode(t, sourcetest.Tree(t, zoneFiles(":0 package-0 262143000000")))
	n.set(":0", "garbage")
	if n.after(time.Second, onePackage(unknown)).Err == nil {
		t.Error("garbage was not reported")
	}
	sourcetest.ExpectNoAllocs(t, n.sampler)
	n.set(":0", 500000)
	n.after(time.Second, onePackage(828850))
}

func TestRAPLDecreaseWithNoRangeIsUnknown(t *testing.T) {
	files := zoneFiles(":0 package-0 5000")
	delete(files, powercap+":0/max_energy_range_uj")
	n := newRAPLNode(t, sourcetest.Tree(t, files))
	n.set(":0", 100)
	n.after(time.Second, onePackage(unknown))
	n.set(":0", 130)
	n.after(time.Second, onePackage(30))
}

func TestRAPLLongGapsAreUnknown(t *testing.T) {
	n := newRAPLNode(t, sourcetest.Tree(t, zoneFiles(":0 package-0 1000")))
	n.set(":0", 2000)
	n.after(4*time.Minute, onePackage(1000))
	// The register has grown, but may have come full circle on the way.
	for _, energy := range []int{3000, 4000} {
		n.set(":0", energy)
		n.after(5*time.Minute, onePackage(unknown))
	}
	n.set(":0", 4500)
	n.after(time.Second, onePackage(500))
}

func TestRAPLZoneVanishesAndReturns(t *testing.T) {
	for _, rescans := range []bool{false, true} {
		n := newRAPLNode(t, sourcetest.Tree(t, zoneFiles(":0 package-0 1000", ":1 package-1 9000")))
		whileGone := map[string]float64{"all": unknown, "package-0": 0, "package-1": unknown}
		n.remove(":1")
		if rescans {
			testenv.Check(t, n.sampler.Rescan())
			delete(whileGone, "package-1")
		}
		n.after(time.Second, whileGone)
		sourcetest.Write(t, n.root, zoneFiles(":1 package-1 20"))
		testenv.Check(t, n.sampler.Rescan())
		n.after(time.Second, map[string]float64{"all": unknown, "package-0": 0, "package-1": unknown})
		n.set(":1", 50)
		n.after(time.Second, map[string]float64{"all": 30, "package-0": 0, "package-1": 30})
	}
}

func TestRAPLDirectoryPassesToAnotherPackage(t *testing.T) {
	n := newRAPLNode(t, sourcetest.Tree(t, zoneFiles(":0 package-0 1000")))
	n.remove(":0")
	n.after(time.Second, onePackage(unknown))
	for _, energy := range []string{"5000", "6000"} {
		sourcetest.Write(t, n.root, zoneFiles(":0 package-1 "+energy))
		n.after(time.Second, onePackage(unknown))
	}
}

func TestRAPLNewZoneIsNoSpikeInTheTotal(t *testing.T) {
	n := newRAPLNode(t, sourcetest.Tree(t, zoneFiles(":0 package-0 1000")))
	sourcetest.Write(t, n.root, zoneFiles(":1 package-1 99999999"))
	testenv.Check(t, n.sampler.Rescan())
	n.after(time.Second, map[string]float64{"all": unknown, "package-0": 0, "package-1": unknown})
}

func TestRAPLDeniedGivesTheFix(t *testing.T) {
	root := sourcetest.Tree(t, zoneFiles(":0 package-0 1"))
	testenv.Check(t, os.Chmod(filepath.Join(root, powercap+":0/energy_uj"), 0))
	result := make(chan error)
	go func() {
		// This thread loses root's way past file modes, and ends with the goroutine.
		runtime.LockOSThread()
		err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0])
		if err == nil {
			_, err = rapl().Open(source.Env{Root: root})
		}
		result <- err
	}()
	var blocked *source.BlockedError
	if err := <-result; !errors.As(err, &blocked) || !strings.Contains(blocked.Fix, "CAP_DAC_READ_SEARCH") {
		t.Errorf("got %v, want the capability to grant", err)
	}
}

// FuzzMeter checks that a reader derives the true energy, or none.
func FuzzMeter(f *testing.F) {
	f.Add(uint64(262143000000), []byte{1, 200, 3, 255, 255, 0, 9})
	f.Fuzz(func(t *testing.T, start uint64, gaps []byte) {
		const watts = 900
		m := meter{wrapsAt: packageRange}
		var tracker metric.CounterTracker
		var now time.Duration
		// Each fall needs a lower value to fall to.
		start = source.RestartValue + start%(packageRange-source.RestartValue)
		for _, gap := range slices.Insert(gaps, 0, 0) {
			m.observe((start+watts*uint64(now.Microseconds()))%packageRange, now)
			increase, ok := tracker.Observe(metric.Time(now.Microseconds()), metric.UintValue(m.value))
			if ok && increase.Rate() != watts*1e6 {
				t.Fatalf("%v is not %d W", increase, watts)
			}
			now += time.Duration(gap) * 3 * time.Second
		}
	})
}
