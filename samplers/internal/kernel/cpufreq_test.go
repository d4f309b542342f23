package kernel

import (
	"fmt"
	"os"
	"testing"

	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

const cpuDir = "sys/devices/system/cpu/"

func cpufreqTree(cpus, perSocket int) values {
	files := values{cpuDir + "online": fmt.Sprintf("0-%d\n", cpus-1)}
	for cpu := range cpus {
		for name, value := range map[string]any{
			"cpufreq/scaling_cur_freq": 2_000_000 + cpu, "cpufreq/cpuinfo_cur_freq": 1, "cpufreq/scaling_max_freq": 3_500_000,
			"thermal_throttle/core_throttle_count": cpu, "thermal_throttle/core_throttle_total_time_ms": 10 * cpu,
			"thermal_throttle/package_throttle_count": 100 + cpu/perSocket, "thermal_throttle/package_throttle_total_time_ms": 900,
			"topology/physical_package_id": cpu / perSocket,
		} {
			files[fmt.Sprintf("%scpu%d/%s", cpuDir, cpu, name)] = fmt.Sprintln(value)
		}
	}
	return files
}

func TestFrequencyAndThrottling(t *testing.T) {
	root := sourcetest.Tree(t, cpufreqTree(4, 2))
	r := sourcetest.MustSample(t, open(t, cpufreq(), root))
	r.ExpectInstances("cpu0", "cpu1", "cpu2", "cpu3", "socket0", "socket1")
	r.Expect("cpu3", values{"current_hz": "2000003000", "limit_hz": "3500000000", "throttle_events": "3", "throttle_ms": "30"})
	r.Expect("socket1", values{"throttle_events": "101", "throttle_ms": "900", "current_hz": ""})
}

func TestFrequencyFollowsCPUsAndDrivers(t *testing.T) {
	env := sourcetest.Env(cpufreq(), sourcetest.Tree(t, values{
		cpuDir + "online": "0-1,8-9\n",
		cpuDir + "cpufreq/policy0/scaling_cur_freq": "<unknown>\n",
		cpuDir + "cpu0/online":                      "1\n",
		cpuDir + "cpu1/cpufreq/scaling_cur_freq":    "excluded\n",
		cpuDir + "cpu8/cpufreq/cpuinfo_cur_freq":    "1200195\n",
		cpuDir + "cpu9/cpufreq/scaling_cur_freq":    "800000\n",
	}))
	if err := os.Symlink("../cpufreq/policy0", env.CPUPath(0, "cpufreq")); err != nil {
		t.Fatal(err)
	}
	env.Filter.Exclude = []source.Pattern{"cpu1"}
	s := sourcetest.Open(t, cpufreq(), env)
	r := sourcetest.MustSample(t, s)
	r.ExpectInstances("cpu0", "cpu8", "cpu9")
	r.Expect("cpu0", values{"current_hz": ""})
	r.Expect("cpu8", values{"current_hz": "1200195000"})
	if len(r.Schema.Metrics) != 1 {
		t.Errorf("columns %v, of which this host has only one", r.Schema.Metrics)
	}

	sourcetest.Write(t, env.Root, values{cpuDir + "online": "0-1,8\n", cpuDir + "cpu8/thermal_throttle/core_throttle_count": "4\n"})
	rescan(t, s)
	r = sourcetest.MustSample(t, s)
	r.ExpectInstances("cpu0", "cpu8")
	r.Expect("cpu8", values{"throttle_events": "4"})
}
