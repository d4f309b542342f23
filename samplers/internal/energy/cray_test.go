package energy

import (
	"testing"

	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

const cray = "sys/cray/pm_counters/"

func TestCrayPM(t *testing.T) {
	const stamp = " 1734094386309238 us\n"
	root := sourcetest.Tree(t, map[string]string{
		cray + "energy": "1360621494 J" + stamp, cray + "power": "512 W" + stamp, cray + "power_cap": "0 W\n",
		cray + "cpu_energy": "7 J\n", cray + "memory_power": "80 W" + stamp, cray + "cpu0_temp": "41 C" + stamp,
		cray + "accel0_power": "90 W" + stamp, cray + "accel0_power_cap": "400 W\n",
		cray + "freshness": "123\n", cray + "raw_scan_hz": "10\n", cray + "version": "3\n",
	})
	sampler := open(t, crayPM(), root)
	r := sourcetest.MustSample(t, sampler)
	r.ExpectInstances("accel0", "cpu", "cpu0", "memory", "node")
	r.Expect("node", map[string]string{"energy_uj": "1360621494000000", "power_uw": "512000000", "power_limit_uw": ""})
	r.Expect("cpu", map[string]string{"energy_uj": "7000000", "power_uw": ""})
	r.Expect("cpu0", map[string]string{"temperature_celsius": "41"})
	r.Expect("accel0", map[string]string{"power_uw": "90000000", "power_limit_uw": "400000000"})
	sourcetest.ExpectNoAllocs(t, sampler)

	sourcetest.Write(t, root, map[string]string{cray + "energy": "3 J" + stamp, cray + "power": "512 mW" + stamp})
	r = sourcetest.Sample(t, sampler)
	if r.Err == nil {
		t.Error("an unknown unit was not reported")
	}
	r.Expect("node", map[string]string{"energy_uj": "3000000", "power_uw": ""})

	env := source.Env{Root: root, Filter: source.Filter{Include: []source.Pattern{"accel*"}}}
	sourcetest.MustSample(t, sourcetest.Open(t, crayPM(), env)).ExpectInstances("accel0")
}
