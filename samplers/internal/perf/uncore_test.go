package perf

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"strobe/internal/testenv"
	"strobe/samplers/internal/pmu"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

func TestUncoreUnitsAndRows(t *testing.T) {
	root := twoSockets(t, intelChannel(0), intelChannel(1), intelFreeRunning(), pmuFiles("power", 9,
		"events/pkg event=2", "events/pkg.scale 0.25", "events/pkg.unit Joules", "events/pkg.per-pkg 1", "events/tick event=3"))
	k := &fakeKernel{}
	def := uncore(k.open)
	s := sourcetest.Open(t, def, configured(t, def, root, `events = [
		{name = "read", pmu = "uncore_imc_*", event = "cas_count_read"},
		{name = "read_lines", pmu = "uncore_imc_*", event = "cas_count_read", unit = "lines", per = "pmu"},
		{name = "raw", pmu = "uncore_imc_1", event = "event=1,umask=2", unit = "bytes", scale = 32},
		{name = "energy", pmu = "power", event = "pkg"},
		{name = "tick", pmu = "power", event = "tick"},
		{name = "cpu_tick", pmu = "power", event = "tick", per = "cpu"},
	]`))
	k.count(5)
	r := sourcetest.MustSample(t, s)
	r.Expect("socket1", map[string]string{"read_bytes": "640", "read_lines": "", "raw_bytes": "160", "energy_joules": "1.25", "tick_events": "10"})
	r.Expect("socket0/uncore_imc_1", map[string]string{"read_lines": "5", "read_bytes": ""})
	r.Expect("cpu3", map[string]string{"cpu_tick_events": "5"})
	for _, m := range r.Schema.Metrics {
		if got, ok := def.Describe(m.Name); !ok || got.Kind != m.Kind || got.Unit != m.Unit {
			t.Errorf("%s is described as %+v", m.Name, got)
		}
	}
	if allocs := testing.AllocsPerRun(10, func() { k.count(1); _ = s.Sample(&r.Table) }); allocs != 0 {
		t.Errorf("a reading allocates %v times", allocs)
	}
}

func TestUncoreWarnsOfAnEventUntilItsPMUAppears(t *testing.T) {
	root := twoSockets(t, intelChannel(0))
	k := &fakeKernel{}
	def := uncore(k.open)
	s := sourcetest.Open(t, def, configured(t, def, root, `events = [
		{name = "late", pmu = "uncore_cha_*", event = "event=1"},
		{name = "read", pmu = "uncore_imc_0", event = "cas_count_read"},
	]`))
	k.count(100)
	r := sourcetest.Sample(t, s)
	testenv.WantError(t, r.Err, `event late: no PMU matches "uncore_cha_*"`)
	r.Expect("socket0", map[string]string{"read_bytes": "6400"})

	sourcetest.Write(t, root, pmuFiles("uncore_cha_0", 60, "cpumask 0,2"))
	rescan(t, s)
	k.count(1)
	sourcetest.MustSample(t, s).Expect("socket0", map[string]string{"late_events": "1", "read_bytes": "64"})
}

func TestUncoreWithNothingToCount(t *testing.T) {
	def := uncore((&fakeKernel{}).open)
	root := twoSockets(t, intelChannel(0), pmuFiles("uncore_imc_1", 21, "cpumask 0", "events/cas_count_read event=4"))
	for _, c := range []struct {
		config, want string
		absent       bool
	}{
		{``, "[[samplers.uncore.events]]", true},
		{`events = [{name = "a", pmu = "amd_l3", event = "event=1"}]`, "matches a configured event", true},
		{`events = [{name = "a", pmu = "uncore_imc_0", event = "cas_count_red"}]`, "cas_count_red: no such event", false},
		{`events = [{name = "a", pmu = "uncore_imc_*", event = "cas_count_read"}]`, "another unit or scale", false},
	} {
		_, err := def.Open(configured(t, def, root, c.config))
		testenv.WantError(t, err, c.want)
		if errors.Is(err, source.ErrAbsent) != c.absent {
			t.Errorf("%v: absent should be %v", err, c.absent)
		}
	}
}

func TestUncoreOnTheCapturedPMUs(t *testing.T) {
	root := twoSockets(t)
	capture := source.Env{Root: testenv.Capture(t, "perf-pmu-goperfevent")}
	if err := os.CopyFS(filepath.Join(root, pmu.Dir), os.DirFS(capture.Path(pmu.Dir))); err != nil {
		t.Fatal(err)
	}
	k := &fakeKernel{}
	def := uncore(k.open)
	s := sourcetest.Open(t, def, configured(t, def, root, `events = [{name = "energy", pmu = "*", event = "scaled", per = "cpu"}]`))
	k.count(8e9)
	r := sourcetest.MustSample(t, s)
	r.Expect("cpu2", map[string]string{"energy_joules": "2"})
	if !slices.Equal(r.Instances(), []string{"cpu0", "cpu1", "cpu2", "cpu3"}) {
		t.Errorf("instances %q", r.Instances())
	}
}
