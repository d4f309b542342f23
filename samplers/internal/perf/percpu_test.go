package perf

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"strobe/internal/testenv"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

func TestCoreEventsThatTheCPULacksAreNull(t *testing.T) {
	k := &fakeKernel{refuse: func(e target) error {
		if e.pmuType != unix.PERF_TYPE_HARDWARE || e.config[0] == unix.PERF_COUNT_HW_REF_CPU_CYCLES {
			return source.Absent("no such counter")
		}
		return nil
	}}
	def := perfCore(k.open)
	s := sourcetest.Open(t, def, configured(t, def, twoSockets(t), `events = ["ref-cycles", "instructions"]`))
	k.count(9)
	sourcetest.MustSample(t, s).Expect("cpu3", map[string]string{"retired_instructions": "9", "reference_cycles": ""})
	if len(k.events) != 4 {
		t.Errorf("%d events are open, want one for each CPU", len(k.events))
	}
}

func TestCPUsComeAndGo(t *testing.T) {
	root := twoSockets(t, map[string]string{cpuDir + "online": "0-1,9-10"})
	k := &fakeKernel{}
	def := perfCore(k.open)
	s := sourcetest.Open(t, def, sourcetest.Env(def, root))
	k.count(100)
	sourcetest.MustSample(t, s)

	// The events of a CPU that has been offline never count again.
	k.step(func(e target) eventCount {
		if e.cpu == 1 || e.cpu == 9 {
			return eventCount{}
		}
		return eventCount{1, 1000, 1000}
	})
	r := sourcetest.Sample(t, s)
	testenv.WantError(t, r.Err, "has stopped")
	r.Expect("cpu1", map[string]string{"cpu_cycles": ""})

	sourcetest.Write(t, root, map[string]string{cpuDir + "online": "0-2,10"})
	rescan(t, s)
	k.count(2)
	r = sourcetest.MustSample(t, s)
	if !slices.Equal(r.Instances(), []string{"cpu0", "cpu1", "cpu2", "cpu10"}) || len(k.events) != 8 {
		t.Errorf("instances %q, with %d events open", r.Instances(), len(k.events))
	}
	for cpu, want := range map[string]string{"cpu0": "103", "cpu1": "2", "cpu2": "2"} {
		r.Expect(cpu, map[string]string{"cpu_cycles": want})
	}
}
