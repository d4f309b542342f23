package job

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

const (
	jobs = iota
	steps
	processes
	scope = "sys/fs/cgroup/system.slice/slurmstepd.scope/"
)

func openOn(t *testing.T, which int, root string) source.Sampler {
	def := Definitions()[which]
	return sourcetest.Open(t, def, sourcetest.Env(def, root))
}

func TestCaptureOfVersion2(t *testing.T) {
	sampler := openOn(t, jobs, testenv.Capture(t, "cgroup_exporter/v2"))
	r := sourcetest.MustSample(t, sampler)
	r.ExpectInstances("4")
	r.Expect("4", map[string]string{
		"cpu_us": "126686", "user_us": "49043", "system_us": "77642", "throttled_us": "0", "oom_kills": "0",
		"memory_bytes": strconv.Itoa(5660672 - 516096 - 325176), "cache_bytes": "516096", "read_bytes": "", "cpu_stall_us": "",
	})
	sourcetest.ExpectNoAllocs(t, sampler)
}

func TestCaptureOfVersion1(t *testing.T) {
	sampler := openOn(t, jobs, testenv.Capture(t, "cgroup_exporter/v1"))
	r := sourcetest.MustSample(t, sampler)
	r.ExpectInstances("10", "11", "1182724.batch")
	r.Expect("10", map[string]string{"memory_bytes": "352256", "cache_bytes": "4096", "swap_bytes": "0", "oom_kills": ""})
	sourcetest.ExpectNoAllocs(t, sampler)
}

func TestVersion2(t *testing.T) {
	const pressure = "some avg10=0.00 avg60=0.00 avg300=0.00 total="
	root := sourcetest.Tree(t, map[string]string{
		scope + "job_7/cpu.stat":       "usage_usec 900\n",
		scope + "job_7/memory.current": strconv.Itoa(16 << 30),
		scope + "job_7/memory.stat":    "anon 2147483648\nfile 15032385536\nshmem 536870912\nfile_mapped 1\n",
		scope + "job_7/memory.events":  "oom 5\noom_kill 2\n",
		scope + "job_7/io.stat":        "8:0 rbytes=10 wbytes=20 rios=1 dbytes=9\n8:16 rbytes=1 wbytes=2\n",
		scope + "job_7/cpu.pressure":   pressure + "33\nfull avg10=0.00 total=11\n",

		scope + "job_7/step_0/user/cpu.stat":            "usage_usec 800\n",
		scope + "job_7/step_0/slurm/cgroup.procs":       "10\n",
		scope + "job_7/step_0/user/task_0/cgroup.procs": "11\n12\n",
		scope + "job_8/cpu.stat":                        "usage_usec many\n",
		scope + "job_8/memory.current":                  "4096\n",
	})
	sampler := openOn(t, jobs, root)
	r := sourcetest.MustSample(t, sampler)
	r.Expect("7", map[string]string{
		"memory_bytes": strconv.Itoa(2560 << 20), "cache_bytes": strconv.Itoa(13824 << 20), "oom_kills": "2",
		"read_bytes": "11", "write_bytes": "22", "cpu_stall_us": "33", "io_stall_us": "", "live_processes": "2",
	})
	r.Expect("8", map[string]string{"cpu_us": "", "memory_bytes": "", "live_processes": ""})

	r = sourcetest.MustSample(t, openOn(t, steps, root))
	r.Expect("7.0", map[string]string{"cpu_us": "800"})
	if r.Rows[0].Job != "7" {
		t.Errorf("the step's row is of job %q", r.Rows[0].Job)
	}
	if err := os.RemoveAll(filepath.Join(root, scope, "job_7")); err != nil {
		t.Fatal(err)
	}
	sourcetest.MustSample(t, sampler).ExpectInstances("8")
}

func TestVersion2LeavesOutTheCPUTimeOfStepDaemons(t *testing.T) {
	const job = scope + "job_7/"
	root := sourcetest.Tree(t, map[string]string{
		job + "cpu.stat":                  "usage_usec 1000\nuser_usec 900\nsystem_usec 100\n",
		job + "step_batch/slurm/cpu.stat": "usage_usec 30\nuser_usec 20\nsystem_usec 10\n",
		job + "step_0/user/cpu.stat":      "usage_usec 730\n",
		job + "step_0/slurm/cpu.stat":     "usage_usec 70\nuser_usec 30\nsystem_usec 40\n",
	})
	sampler := openOn(t, jobs, root)
	sourcetest.MustSample(t, sampler).Expect("7", map[string]string{"cpu_us": "900", "user_us": "850", "system_us": "50"})
	sourcetest.MustSample(t, openOn(t, steps, root)).Expect("7.0", map[string]string{"cpu_us": "730"})
	sourcetest.ExpectNoAllocs(t, sampler)

	// The files are not read at one instant, and a counter that fell would be taken to have been reset.
	sourcetest.Write(t, root, map[string]string{job + "step_0/slurm/cpu.stat": "usage_usec 75\n"})
	sourcetest.MustSample(t, sampler).Expect("7", map[string]string{"cpu_us": "900"})
	if err := os.RemoveAll(filepath.Join(root, job, "step_0")); err != nil {
		t.Fatal(err)
	}
	sourcetest.Write(t, root, map[string]string{job + "cpu.stat": "usage_usec 2000\n"})
	sourcetest.MustSample(t, sampler).Expect("7", map[string]string{"cpu_us": "1895"})
}

func TestVersion1KeepsTheKillsOfTasksThatHaveGone(t *testing.T) {
	const job = "slurm/uid_1/job_7/"
	root := sourcetest.Tree(t, map[string]string{
		"sys/fs/cgroup/cpu,cpuacct/" + job + "cpuacct.usage":                       "2500000\n",
		"sys/fs/cgroup/cpu,cpuacct/" + job + "cpuacct.stat":                        "user 3\nsystem 1\n",
		"sys/fs/cgroup/cpu,cpuacct/" + job + "cpu.stat":                            "nr_throttled 1\nthrottled_time 7000\n",
		"sys/fs/cgroup/blkio/" + job + "blkio.throttle.io_service_bytes_recursive": "8:0 Read 5\n8:0 Write 6\n8:0 Total 11\nTotal 11\n",
		"sys/fs/cgroup/memory/" + job + "memory.oom_control":                       "oom_kill_disable 0\noom_kill 0\n",
		"sys/fs/cgroup/memory/" + job + "step_0/task_0/memory.oom_control":         "oom_kill_disable 0\noom_kill 1\n",
	})
	sampler := openOn(t, jobs, root)
	want := map[string]string{"cpu_us": "2500", "user_us": "30000", "throttled_us": "7", "read_bytes": "5", "write_bytes": "6", "oom_kills": "1"}
	sourcetest.MustSample(t, sampler).Expect("7", want)
	if err := os.RemoveAll(filepath.Join(root, "sys/fs/cgroup/memory", job, "step_0")); err != nil {
		t.Fatal(err)
	}
	sourcetest.MustSample(t, sampler).Expect("7", want)
}

func TestBusiestProcesses(t *testing.T) {
	files := map[string]string{scope + "job_7/cgroup.procs": "1\n2\n3\n4\n5\n6\n7\n", "proc/stat": "btime 1\n"}
	use := func(pid, ticks int) {
		dir := "proc/" + strconv.Itoa(pid)
		files[dir+"/stat"] = "1 (a b) R 1 1 1 0 -1 0 0 0 0 0 " + strconv.Itoa(ticks) + " 0 0 0 20 0 1 0 5 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 17 0 0 0 0 0 0\n"
		files[dir+"/comm"], files[dir+"/status"], files[dir+"/statm"] = "solver\n", "Name:\tsolver\nThreads:\t3\n", "9 2 0 0 0 0 0\n"
	}
	for pid := 1; pid <= 6; pid++ { // 7 has exited
		use(pid, 100*pid)
	}
	root := sourcetest.Tree(t, files)
	sampler := openOn(t, processes, root)
	sourcetest.MustSample(t, sampler).ExpectInstances("7/6", "7/5", "7/4", "7/3", "7/2")
	use(1, 150)
	sourcetest.Write(t, root, files)
	r := sourcetest.MustSample(t, sampler)
	r.ExpectInstances("7/1", "7/6", "7/5", "7/4", "7/3")
	r.Expect("7/1", map[string]string{"command": "solver", "cpu_us": "1500000", "live_threads": "3", "resident_bytes": strconv.Itoa(2 * os.Getpagesize())})
}

func TestAbsentWithoutJobs(t *testing.T) {
	for _, def := range Definitions() {
		if _, err := def.Open(sourcetest.Env(def, t.TempDir())); !errors.Is(err, source.ErrAbsent) {
			t.Errorf("%s: %v", def.Name, err)
		}
	}
}

func BenchmarkJob(b *testing.B) {
	def := Definitions()[jobs]
	sampler := sourcetest.Open(b, def, sourcetest.Env(def, testenv.Capture(b, "cgroup_exporter/v2")))
	var table metric.Table
	for b.Loop() {
		if err := sampler.Sample(&table); err != nil {
			b.Fatal(err)
		}
	}
}
