package perf

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"strobe/internal/testenv"
	"strobe/samplers/internal/pmu"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

func openBandwidth(t testing.TB, root string) (*fakeKernel, source.Sampler) {
	k := &fakeKernel{}
	def := memoryBandwidth(k.open)
	return k, sourcetest.Open(t, def, sourcetest.Env(def, root))
}

func amdModel(cpuFamily, model int) map[string]string {
	return map[string]string{cpuDir + "modalias": fmt.Sprintf("cpu:type:x86,ven0002fam%04Xmod%04X:feature:,0000,0001\n", cpuFamily, model)}
}

func TestEachFamilyOfMemoryController(t *testing.T) {
	type trees = []map[string]string
	oldFabric := pmuFiles("amd_df", 30, "cpumask 0,2", "format/event config:0-7,32-35,59-60")
	newFabric := pmuFiles("amd_df", 30, "cpumask 0,2", "format/event config:0-7,32-37", "format/umask config:8-15,24-27")
	umc := func(n, cpu int) map[string]string {
		return pmuFiles(fmt.Sprint("amd_umc_", n), 50+n, fmt.Sprint("cpumask ", cpu), "format/rdwrmask config:8-9")
	}
	var genoaReads, genoaWrites []uint64
	for _, event := range []uint64{0x1f, 0x5f, 0x9f, 0xdf} {
		for high := range uint64(3) {
			genoaReads = append(genoaReads, high<<32|0x0f00fe00|event)
			genoaWrites = append(genoaWrites, high<<32|0x0f00ff00|event)
		}
	}
	for name, c := range map[string]struct {
		trees trees
		// The configs that are opened for each socket.
		reads, writes, undivided []uint64
	}{
		"Skylake":           {trees: trees{intelChannel(0), intelChannel(1)}, reads: []uint64{0x304, 0x304}, writes: []uint64{0xc04, 0xc04}},
		"Ice Lake":          {trees: trees{intelChannel(0), intelFreeRunning()}, reads: []uint64{0x304}, writes: []uint64{0xc04}},
		"free-running only": {trees: trees{intelFreeRunning()}, reads: []uint64{0x20ff}, writes: []uint64{0x21ff}},
		"Granite Rapids": {trees: trees{pmuFiles("uncore_imc_0", 20, "cpumask 0,2",
			"events/cas_count_read_sch0 event=0x05,umask=0xcf", "events/cas_count_read_sch1 event=0x06,umask=0xcf",
			"events/cas_count_write_sch0 event=0x05,umask=0xf0", "events/cas_count_write_sch1 event=0x06,umask=0xf0")},
			reads: []uint64{0xcf05, 0xcf06}, writes: []uint64{0xf005, 0xf006}},
		"Granite Rapids, subchannels not named": {trees: trees{intelChannel(0), pmuFiles("uncore_b2cmi_0", 41)},
			reads: []uint64{0xcf05, 0xcf06}, writes: []uint64{0xf005, 0xf006}},
		"Alder Lake": {trees: trees{pmuFiles("uncore_imc_0", 20, "cpumask 0,2"), pmuFiles("uncore_imc_free_running_0", 40, "cpumask 0,2",
			"events/data_read event=0xff,umask=0x20", "events/data_write event=0xff,umask=0x30")},
			reads: []uint64{0x20ff}, writes: []uint64{0x30ff}},
		"Haswell desktop": {trees: trees{pmuFiles("uncore_imc", 20, "cpumask 0,2", "events/data_reads event=0x01", "events/data_writes event=0x02")},
			reads: []uint64{1}, writes: []uint64{2}},
		"Naples": {trees: trees{oldFabric, amdModel(0x17, 0x01)}, undivided: []uint64{0x3807, 0x3847}},
		"Rome": {trees: trees{oldFabric, amdModel(0x17, 0x31)},
			undivided: []uint64{0x3807, 0x3847, 0x3887, 0x38c7, 0x100003807, 0x100003847, 0x100003887, 0x1000038c7}},
		"Genoa": {trees: trees{newFabric, amdModel(0x19, 0x11), umc(0, 0), umc(1, 0), umc(2, 2), umc(3, 2)},
			reads: []uint64{0x10a, 0x10a}, writes: []uint64{0x20a, 0x20a}},
		"Genoa without amd_umc": {trees: trees{newFabric, amdModel(0x19, 0x11)}, reads: genoaReads, writes: genoaWrites},
	} {
		t.Run(name, func(t *testing.T) {
			k, s := openBandwidth(t, twoSockets(t, c.trees...))
			opened := map[int][]uint64{}
			k.step(func(e target) eventCount {
				opened[e.cpu] = append(opened[e.cpu], e.config[0])
				lines := uint64(e.cpu + 1)
				if slices.Contains(c.reads, e.config[0]) {
					lines *= 10
				}
				return eventCount{lines, 1000, 1000}
			})
			r := sourcetest.MustSample(t, s)
			want := slices.Sorted(slices.Values(slices.Concat(c.reads, c.writes, c.undivided)))
			for socket, cpu := range map[string]int{"socket0": 0, "socket1": 2} {
				slices.Sort(opened[cpu])
				if len(opened) != 2 || !slices.Equal(opened[cpu], want) {
					t.Fatalf("opened %#x, want %#x on CPUs 0 and 2", opened, want)
				}
				text := func(lines int) string {
					if lines == 0 {
						return ""
					}
					return strconv.Itoa(lines * (cpu + 1) * 64)
				}
				read, write := 10*len(c.reads), len(c.writes)
				r.Expect(socket, map[string]string{
					"read_bytes": text(read), "write_bytes": text(write), "total_bytes": text(read + write + len(c.undivided)),
				})
			}
		})
	}
}

func TestBandwidthIsNeverGuessed(t *testing.T) {
	fabric := pmuFiles("amd_df", 30, "cpumask 0", "format/event config:0-7,32-35,59-60")
	for want, root := range map[string]string{
		"no known memory controller": twoSockets(t, fabric, amdModel(0x19, 0x21)),
		"does not fit":               twoSockets(t, fabric, amdModel(0x19, 0x11)),
		"not a PMU type":             twoSockets(t, intelChannel(0), intelChannel(1), map[string]string{pmu.Dir + "/uncore_imc_1/type": "x"}),
		"no such event":              twoSockets(t, intelChannel(0), pmuFiles("uncore_imc_1", 21, "cpumask 0,2")),
		"has no cpumask":             twoSockets(t, pmuFiles("amd_umc_0", 50, "format/rdwrmask config:8-9")),
		"no PMU in":                  t.TempDir(),
	} {
		def := memoryBandwidth((&fakeKernel{}).open)
		_, err := def.Open(sourcetest.Env(def, root))
		testenv.WantError(t, err, want)
	}
}

func TestMultiplexingIsScaledPerInterval(t *testing.T) {
	k, s := openBandwidth(t, twoSockets(t, intelChannel(0)))
	for _, step := range []struct {
		reads              eventCount
		read, write, total int
	}{
		{eventCount{100, 1000, 1000}, 100, 1, 101},
		{eventCount{100, 1000, 250}, 500, 2, 502},
		{eventCount{1 << 40, 1 << 41, 1 << 40}, 500 + 1<<41, 3, 503 + 1<<41},
		{eventCount{0, 1000, 0}, -1, 4, -1},
		// The counters fall, so that no rate is taken across the unknown interval.
		{eventCount{30, 1000, 500}, 60, 5, 61},
		{eventCount{7, 1000, 1000}, 67, 6, 69},
	} {
		k.step(func(e target) eventCount {
			if e.config[0] == 0x304 {
				return step.reads
			}
			return eventCount{1, 1000, 1000}
		})
		want := map[string]string{}
		for name, lines := range map[string]int{"read_bytes": step.read, "write_bytes": step.write, "total_bytes": step.total} {
			want[name] = ""
			if lines >= 0 {
				want[name] = strconv.Itoa(lines * 64)
			}
		}
		sourcetest.MustSample(t, s).Expect("socket0", want)
	}
}

func TestAFailedEventCostsOnlyItsOwnValues(t *testing.T) {
	k, s := openBandwidth(t, twoSockets(t, intelChannel(0), intelChannel(1)))
	k.count(100)
	sourcetest.MustSample(t, s)
	for e := range k.events {
		if e.target == (target{21, pmu.Config{0x304}, 2}) {
			e.err = unix.EIO
		}
	}
	k.count(1)
	r := sourcetest.Sample(t, s)
	testenv.WantError(t, r.Err, "uncore_imc_1/cas_count_read/ on CPU 2: input/output error")
	r.Expect("socket0", map[string]string{"read_bytes": "12928", "total_bytes": "25856"})
	r.Expect("socket1", map[string]string{"read_bytes": "", "write_bytes": "12928", "total_bytes": ""})

	rescan(t, s)
	k.count(1)
	sourcetest.MustSample(t, s).Expect("socket1", map[string]string{"read_bytes": "128", "write_bytes": "13056"})
}

func TestEventsFollowTheCPUMask(t *testing.T) {
	root := twoSockets(t, intelChannel(0))
	k, s := openBandwidth(t, root)
	k.count(100)
	sourcetest.MustSample(t, s)
	sourcetest.Write(t, root, map[string]string{cpuDir + "online": "0-1,3", pmu.Dir + "/uncore_imc_0/cpumask": "0,3"})
	rescan(t, s)
	k.count(1)
	r := sourcetest.MustSample(t, s)
	r.Expect("socket0", map[string]string{"read_bytes": "6464"})
	r.Expect("socket1", map[string]string{"read_bytes": "64"})
	if len(k.events) != 4 {
		t.Errorf("%d events are open, want 4", len(k.events))
	}
	s.Close()
	if len(k.events) != 0 {
		t.Errorf("%d events stay open", len(k.events))
	}
}

func TestExcludedSocketsAreNotOpened(t *testing.T) {
	root := twoSockets(t, intelChannel(0))
	link := filepath.Join(root, pmu.Dir, "uncore_imc_0")
	if err := errors.Join(os.Rename(link, filepath.Join(root, "sys/devices/imc")), os.Symlink("../../../devices/imc", link)); err != nil {
		t.Fatal(err)
	}
	k := &fakeKernel{refuse: func(e target) error {
		if e.cpu != 2 {
			t.Errorf("opened an event on CPU %d", e.cpu)
		}
		return nil
	}}
	def := memoryBandwidth(k.open)
	env := sourcetest.Env(def, root)
	env.Filter.Exclude = []source.Pattern{"socket0"}
	s := sourcetest.Open(t, def, env)
	k.count(1)
	if got := sourcetest.MustSample(t, s).Instances(); !slices.Equal(got, []string{"socket1"}) {
		t.Errorf("instances %q", got)
	}
}
