package source_test

import (
	"slices"
	"testing"

	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"

	"strobe/internal/cpulist"
)

func TestParseCPUList(t *testing.T) {
	for text, want := range map[string][]int{"": nil, "5\n": {5}, "0-3,8": {0, 1, 2, 3, 8}, "9,2-3,3": {2, 3, 9}} {
		if got, err := cpulist.Parse(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"3-1", "0,", "-1", "0-", "1-2-3", "ff", "0-4294967295", "0-60000,0-60000"} {
		if got, err := cpulist.Parse(text); err == nil {
			t.Errorf("%q gave %d CPUs and no error", text, len(got))
		}
	}
}

func TestOnlineCPUsAndTheirSockets(t *testing.T) {
	const dir = "sys/devices/system/cpu/"
	env := source.Env{Root: sourcetest.Tree(t, map[string]string{
		dir + "cpu0/topology/physical_package_id":  "-1\n",
		dir + "cpu2/online":                        "0\n",
		dir + "cpu9/topology/physical_package_id":  "none\n",
		dir + "cpu10/topology/physical_package_id": "1\n",
		dir + "cpufreq/boost":                      "1\n",
	})}
	if got, err := env.OnlineCPUs(); err != nil || !slices.Equal(got, []int{0, 9, 10}) {
		t.Errorf("from directories: %v, %v", got, err)
	}
	sourcetest.Write(t, env.Root, map[string]string{dir + "online": "0,10\n"})
	if got, err := env.OnlineCPUs(); err != nil || !slices.Equal(got, []int{0, 10}) {
		t.Errorf("from the list: %v, %v", got, err)
	}
	for cpu, want := range map[int]string{0: "socket0", 10: "socket1", 9: "", 2: ""} {
		if got, err := env.SocketOf(cpu); got != want || (err != nil) != (want == "") {
			t.Errorf("cpu%d is in %q, %v; want %q", cpu, got, err, want)
		}
	}
}

func FuzzParseCPUList(f *testing.F) {
	f.Add("0-3,8")
	f.Fuzz(func(t *testing.T, text string) {
		if cpus, _ := cpulist.Parse(text); !slices.IsSorted(cpus) || len(cpus) > 0 && cpus[0] < 0 {
			t.Errorf("%q gave %v", text, cpus)
		}
	})
}
