package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"strobe/bench/internal/harness"
	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/store"
)

const (
	shippedJobs, firstShippedJob = 4, 1001
	// processesEvery is the default interval of the set job_processes.
	processesEvery = 10 * time.Second
)

// shippedNode is a node on which the packaged configuration is measured.
type shippedNode struct {
	title string
	// ranks is how many each job has.
	cpus, ranks int
	simulated   bool
}

func (b *bench) shipped() {
	b.shippedBesideLDMS(shippedNode{title: "as shipped, with four jobs", cpus: runtime.NumCPU(), ranks: 4})
}

// shippedWide has a rank for each core, and a core for each two CPUs.
func (b *bench) shippedWide() {
	b.shippedBesideLDMS(shippedNode{title: "as shipped, with four jobs on 256 simulated CPUs", cpus: wideCPUs, ranks: wideCPUs / 2 / shippedJobs, simulated: true})
}

// shippedBesideLDMS measures once, for as long as all repeats would take: the slowest samplers read once a minute,
// and a median would leave them out. The two programs are half a second apart, as in nodeBesideLDMS.
func (b *bench) shippedBesideLDMS(n shippedNode) {
	what := "Node CPU for each second, " + n.title
	view := newMountView()
	if view == nil {
		b.add(row{what: what, verdict: "needs root, for cgroups and a mount namespace"})
		return
	}
	jobs, needs := newSlurmJobs(b.dir)
	defer jobs.remove()
	defer view.restore()
	if needs != "" {
		b.add(row{what: what, verdict: "needs " + needs})
		return
	}
	program := b.compile("rank")
	for job := range shippedJobs {
		jobs.start(program, firstShippedJob+job, n.ranks)
	}
	jobs.show(view)
	c := harness.StartCluster(b.bin, b.dir)
	defer c.Remove()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if n.simulated {
		showWideNode(ctx, view, c.Path("wide"))
	}

	measured := []*harness.Process{b.startShippedNode(c, "node")}
	var peer *ldms
	if b.ldmsd != "" {
		peer = b.startLDMSWith(nearestLDMSSets(jobs, n.cpus), 1, time.Second/2, time.Second/4)
		defer peer.Remove()
		measured = append(measured, peer.samplers[0])
	}
	time.Sleep(2 * b.length) // strobed inspects a job more often in its first minute, the most so in its first seconds
	period := b.nodeRepeats(time.Second, 2*b.length*time.Duration(b.repeats))
	period.count = 1
	cpu := append(period.cpuPerTick(time.Second, measured...), nil)
	ours := harness.Must(measured[0].Memory())
	resident := figure("Node memory, peak resident, "+n.title, "MiB", []float64{ours.Peak}, goal{})
	private := figure("Node memory, private, "+n.title, "MiB", []float64{ours.Private}, goal{})
	if peer != nil {
		theirs := harness.Must(measured[1].Memory())
		resident, private = resident.beside("ldmsd", "MiB", []float64{theirs.Peak}), private.beside("ldmsd", "MiB", []float64{theirs.Private})
		checkLDMSSets(peer, period, len(jobs.tasks))
	}
	checkShippedNode(c, n, period)
	b.add(ratio(what, "µs", cpu[0], "ldmsd", cpu[1], below(1)))
	b.add(resident)
	b.add(private)
}

// startShippedNode runs strobed with the packages' file. A drop-in gives it only its name, paths, root and key.
func (b *bench) startShippedNode(c *harness.Cluster, name string) *harness.Process {
	harness.Check(os.MkdirAll(c.Path(name+".etc/conf.d"), 0o755))
	file := c.WriteFile(name+".etc/strobed.toml", string(harness.Must(os.ReadFile("configs/strobed.toml"))))
	c.WriteFile(name+".etc/conf.d/bench.toml", fmt.Sprintf("node = { name = %q, state_dir = %q, socket = %q }\nupstream.addresses = [%q]\nsecurity.key_file = %q\n",
		name, c.Path(name+".state"), c.Path(name), c.Address, c.Key()))
	cmd := exec.Command(filepath.Join(b.bin, "strobed"), "--config", file)
	cmd.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"} // as under systemd
	return c.Start(name, cmd)
}

// nearestLDMSSets reads what ldmsd can of strobed's sources, as often as strobed does. It has
// no plugin for a cgroup's files of several values, nor for pressure, NUMA nodes, protocols or file systems.
func nearestLDMSSets(jobs *slurmJobs, cpus int) []ldmsSet {
	// filesingle reads files that hold one number each.
	filesingle := func(name string, interval time.Duration, paths []string) ldmsSet {
		var list strings.Builder
		for i, path := range paths {
			fmt.Fprintf(&list, "value%d %s U64 0\n", i, path)
		}
		return ldmsSet{name, "filesingle", "conf=" + jobs.WriteFile(name+".conf", list.String()), interval, interval}
	}
	var usage []string
	harness.Check(os.Mkdir(jobs.Path("pids"), 0o755))
	for _, task := range jobs.tasks {
		// This is what its notifier leaves for an ldmsd that starts after a job has.
		jobs.WriteFile(fmt.Sprint("pids/", task.pid), fmt.Sprintf(`{"event": "task_init_priv", "data": {"job_id": %d, "os_pid": %d}}`, task.job, task.pid))
		for _, group := range []string{jobPath(task.job), jobPath(task.job) + "/step_" + task.step} {
			for _, file := range []string{"cpuacct.usage", "memory.usage_in_bytes", "memory.max_usage_in_bytes"} {
				controller, _, _ := strings.Cut(file, ".")
				usage = append(usage, filepath.Join(cgroupDir, controller, group, file))
			}
		}
	}
	slices.Sort(usage)
	const processMetrics = "metrics=stat_comm,stat_state,stat_utime,stat_stime,stat_num_threads,stat_rss,io_read_dev_b,io_write_dev_b"
	sets := append(basicLDMSSets(time.Second),
		filesingle("cgroups", time.Second, slices.Compact(usage)),
		ldmsSet{processPlugin, processPlugin, processMetrics + " published_pid_dir=" + jobs.Path("pids"), time.Second, processesEvery},
		ldmsSet{"procinterrupts", "procinterrupts", "", time.Minute, time.Minute},
	)
	frequencies := frequencyFiles(cpuDir, cpus)
	if _, err := os.Stat(frequencies[0]); err == nil {
		sets = append(sets, filesingle("cpufreq", 30*time.Second, frequencies))
	}
	return sets
}

// checkLDMSSets stops ldmsd, and fails unless it has stored the readings of each set and process.
func checkLDMSSets(peer *ldms, period periods, processes int) {
	time.Sleep(2 * time.Second) // for its aggregator to pull the last tick
	peer.Stop()
	for _, set := range peer.sets {
		want := int(period.length/set.storeEvery) - 1 // the first pull only finds the set
		if set.plugin == processPlugin {
			want *= processes
		}
		if want > 0 && len(peer.rowsOf(set.name)) < want {
			harness.Failf("ldmsd stored %d rows of %s, and not %d", len(peer.rowsOf(set.name)), set.name, want)
		}
	}
}

// checkShippedNode stops the cluster, and fails unless the store has every tick of every CPU, job and step, with the jobs' true sizes.
func checkShippedNode(c *harness.Cluster, n shippedNode, period periods) {
	c.Stop()
	ticks := int(period.length / time.Second)
	want := map[string]int{
		"cpu": ticks * (n.cpus + 1), jobset.Jobs.Set: ticks * shippedJobs, jobset.Steps.Set: ticks * shippedJobs * 2,
		jobset.TopProcesses.Set: int(period.length/processesEvery) * shippedJobs * min(n.ranks+1, 5),
	}
	for set, rows := range want {
		stored := 0
		c.Scan(store.Query{From: period.begin, To: period.start(1)}, []string{set}, func(s *metric.Series) {
			stored += len(s.Times)
			if set == jobset.Jobs.Set {
				checkJobSeries(s, n.ranks+1)
			}
		})
		if stored < rows {
			harness.Failf("%d rows of %s were stored, and not %d", stored, set, rows)
		}
	}
}

// checkJobSeries compares a job's rows with what its processes hold, and what the kernel has counted by now.
func checkJobSeries(s *metric.Series, processes int) {
	const bytesOfRank = 1 << 20
	text := harness.Must(os.ReadFile(filepath.Join(cgroupDir, "cpuacct", jobPath(harness.Must(strconv.Atoi(s.Instance))), "cpuacct.usage")))
	nanos := harness.Must(strconv.ParseFloat(strings.TrimSpace(string(text)), 64))
	for i := range s.Times {
		value := func(column int) float64 {
			number, _ := s.Value(i, s.Schema.Index(jobset.Jobs.Metrics[column].Name)).Float()
			return number
		}
		count, micros, memory := value(jobset.Processes), value(jobset.CPU), value(jobset.Memory)
		if count != float64(processes) || micros <= 0 || micros > nanos/1000 || memory < count*bytesOfRank {
			harness.Failf("job %s has %d processes of 1 MiB and %.0f µs by now, but a row with %.0f, %.0f bytes and %.0f µs", s.Instance, processes, nanos/1000, count, memory, micros)
		}
	}
}
