package perf

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"strobe/internal/tomlconf"
	"strobe/samplers/internal/pmu"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

const cpuDir = "sys/devices/system/cpu/"

// fakeKernel stands in for perf_event_open.
type fakeKernel struct {
	events map[*fakeEvent]bool
	refuse func(target) error
}

type fakeEvent struct {
	target
	eventCount
	kernel *fakeKernel
	err    error
}

func (k *fakeKernel) open(_ source.Env, t target) (handle, error) {
	if k.refuse != nil {
		if err := k.refuse(t); err != nil {
			return nil, err
		}
	}
	if k.events == nil {
		k.events = map[*fakeEvent]bool{}
	}
	e := &fakeEvent{target: t, kernel: k}
	k.events[e] = true
	return e, nil
}

func (e *fakeEvent) Read() (eventCount, error) { return e.eventCount, e.err }

func (e *fakeEvent) Close() error {
	delete(e.kernel.events, e)
	return nil
}

// step lets each open event count for an interval.
func (k *fakeKernel) step(increase func(target) eventCount) {
	for e := range k.events {
		by := increase(e.target)
		e.eventCount = eventCount{e.count + by.count, e.enabled + by.enabled, e.running + by.running}
	}
}

// count lets each open event count n, with a hardware counter to itself.
func (k *fakeKernel) count(n uint64) {
	k.step(func(target) eventCount { return eventCount{n, 1000, 1000} })
}

// twoSockets writes a host whose sockets hold CPUs 0-1 and 2-3.
func twoSockets(t testing.TB, pmus ...map[string]string) string {
	files := map[string]string{cpuDir + "online": "0-3\n", pmu.Dir + "/software/type": "1\n"}
	for cpu := range 4 {
		files[fmt.Sprintf("%scpu%d/topology/physical_package_id", cpuDir, cpu)] = fmt.Sprintln(cpu / 2)
	}
	for _, more := range pmus {
		maps.Copy(files, more)
	}
	return sourcetest.Tree(t, files)
}

// pmuFiles describes a PMU. Each of files is a path, a blank and the content.
func pmuFiles(name string, pmuType int, files ...string) map[string]string {
	dir := pmu.Dir + "/" + name + "/"
	tree := map[string]string{
		dir + "type": fmt.Sprintln(pmuType), dir + "format/event": "config:0-7\n", dir + "format/umask": "config:8-15\n",
	}
	for _, file := range files {
		path, content, _ := strings.Cut(file, " ")
		tree[dir+path] = content + "\n"
	}
	return tree
}

func intelChannel(n int) map[string]string {
	return pmuFiles(fmt.Sprint("uncore_imc_", n), 20+n, "cpumask 0,2",
		"events/cas_count_read event=0x04,umask=0x03", "events/cas_count_read.scale 6.103515625e-5", "events/cas_count_read.unit MiB",
		"events/cas_count_write event=0x04,umask=0x0c")
}

func intelFreeRunning() map[string]string {
	return pmuFiles("uncore_imc_free_running_0", 40, "cpumask 0,2",
		"events/read event=0xff,umask=0x20", "events/read.scale 3.814697266e-6", "events/write event=0xff,umask=0x21")
}

func configured(t testing.TB, def source.Definition, root, config string) source.Env {
	t.Helper()
	env := sourcetest.Env(def, root)
	if err := tomlconf.Parse("test.toml", []byte(config), env.Options); err != nil {
		t.Fatal(err)
	}
	return env
}

func rescan(t *testing.T, s source.Sampler) {
	t.Helper()
	if err := s.(source.Rescanner).Rescan(); err != nil {
		t.Fatal(err)
	}
}
