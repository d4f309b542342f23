//go:build !race

package slurm

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"strobe/internal/testenv"
)

const (
	// nobody owns the jobs, so that their user differs from that of Slurm's own processes.
	nobody   = "65534"
	patience = 2 * time.Minute
)

const slurmConf = `ClusterName=test
SlurmctldHost=head(127.0.0.1)
SlurmUser=root
MailProg=/bin/true
StateSaveLocation=DIR
SlurmctldPidFile=DIR/slurmctld.pid
SlurmdPidFile=DIR/%n.pid
SlurmdSpoolDir=DIR/%n.spool
SlurmdLogFile=DIR/%n.log
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
JobAcctGatherType=jobacct_gather/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=400
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
MessageTimeout=60
Prolog=DIR/prolog.d/*
Epilog=DIR/epilog.d/*
NodeName=n1 NodeAddr=127.0.0.1 Port=17001 CPUs=2 CoresPerSocket=2 RealMemory=1000
NodeName=n2 NodeAddr=127.0.0.1 Port=17002 CPUs=2 CoresPerSocket=2 RealMemory=1000
PartitionName=main Nodes=ALL Default=YES
`

// cluster is Slurm, with nodes that each have their own host name and /run/strobe.
type cluster struct {
	dir string
	// holders are the processes that keep the nodes' namespaces.
	holders map[string]int
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{dir: sharedDir(t), holders: map[string]int{}}
	version := "v2"
	if _, err := os.Stat("/sys/fs/cgroup/freezer"); err == nil {
		version = "v1"
	}
	t.Logf("%s on cgroup %s", strings.TrimSpace(output(t, exec.Command("slurmctld", "-V"))), version)
	c.write(t, "slurm.conf", strings.ReplaceAll(slurmConf, "DIR", c.dir), 0o644)
	c.write(t, "cgroup.conf", "CgroupPlugin=cgroup/"+version+"\nConstrainCores=yes\nConstrainRAMSpace=yes\nConstrainSwapSpace=yes\n", 0o644)
	c.write(t, "hosts", "127.0.0.1 localhost head n1 n2\n", 0o644)
	c.write(t, "munge.key", rand.Text()+rand.Text(), 0o600)
	for _, hook := range []string{"prolog", "epilog"} {
		for _, name := range []string{"40-site", "50-site"} {
			c.write(t, hook+".d/"+name, "#!/bin/sh\necho "+hook+" "+name+" >>"+c.dir+"/$SLURM_JOB_ID.$SLURMD_NODENAME\n", 0o755)
		}
	}
	t.Setenv("SLURM_CONF", filepath.Join(c.dir, "slurm.conf"))
	t.Setenv("PATH", installed("bin")+":"+os.Getenv("PATH"))
	t.Chdir(c.dir)
	// Without an address besides 127.0.0.1, getaddrinfo finds no host at all.
	output(t, exec.Command("sh", "-ec", `hostname head; mount --bind hosts /etc/hosts; ip address add 127.0.0.2/8 dev lo
		mkdir -p /run/munge /run/strobe
		munged --force --key-file=$PWD/munge.key --log-file=$PWD/munge.log --seed-file=$PWD/munge.seed`))
	start(t, exec.Command("slurmctld", "-D"))
	for _, node := range []string{"n1", "n2"} {
		holder := start(t, exec.Command("unshare", "--uts", "--mount", "sh", "-ec",
			`hostname $0; mount -t tmpfs none /run/strobe; echo ready; exec sleep infinity`, node))
		holder.log.Await(t, "ready")
		c.holders[node] = holder.Process.Pid
		start(t, c.on(node, "slurmd", "-D", "-N", node))
	}
	c.awaitIdle(t)
	return c
}

func (c *cluster) write(t *testing.T, name, content string, mode os.FileMode) string {
	path := filepath.Join(c.dir, name)
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), mode))
	return path
}

func (c *cluster) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(c.dir, name))
	return string(text)
}

func (c *cluster) on(node string, args ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{"--target", strconv.Itoa(c.holders[node]), "--uts", "--mount"}, args...)...)
}

// awaitIdle also shows that no hook has drained a node.
func (c *cluster) awaitIdle(t *testing.T) {
	t.Helper()
	await(t, func() string {
		states, _ := exec.Command("sinfo", "--noheader", "--format=%T").Output()
		queue, _ := exec.Command("squeue", "--noheader").Output()
		if string(states) == "idle\n" && len(queue) == 0 {
			return ""
		}
		return fmt.Sprintf("Slurm is not idle:\n%s%s%s", states, queue, c.read("n1.log"))
	})
}

// submit returns the ID of a new batch job. Its output goes to ID.out.
func (c *cluster) submit(t *testing.T, script string, flags ...string) string {
	t.Helper()
	sbatch := exec.Command("sbatch", append([]string{"--parsable", "--output=%j.out", "--open-mode=append", "--wrap", script}, flags...)...)
	sbatch.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	sbatch.Env = append(os.Environ(), "HOME="+c.dir, "TMPDIR="+c.dir)
	return strings.TrimSpace(output(t, sbatch))
}

// run is submit for a job that has the cluster to itself, and waits for its end.
func (c *cluster) run(t *testing.T, script string, flags ...string) string {
	t.Helper()
	id := c.submit(t, script, flags...)
	c.awaitIdle(t)
	return id
}

// requeue spares the job the two minutes that Slurm would wait for its credential to expire.
func (c *cluster) requeue(t *testing.T, id string) {
	output(t, exec.Command("scontrol", "requeue", id))
	await(t, func() string {
		if state := output(t, exec.Command("squeue", "--noheader", "--format=%T", "--jobs", id)); state != "PENDING\n" {
			return "job " + id + " is " + state
		}
		return ""
	})
	// A node takes only a credential that is from a later second than the end of the last.
	time.Sleep(time.Second)
	output(t, exec.Command("scontrol", "update", "JobId="+id, "StartTime=now"))
}

func (c *cluster) awaitOutput(t *testing.T, id, text string, times int) {
	t.Helper()
	await(t, func() string {
		if out := c.read(id + ".out"); strings.Count(out, text) < times {
			return fmt.Sprintf("job %s has not printed %q: %q", id, text, out)
		}
		return ""
	})
}

// ownCPUSeconds adds up what a job's burners reported on a node or, if that is "", on all.
func (c *cluster) ownCPUSeconds(t *testing.T, id, node string) (total float64) {
	for line := range strings.Lines(c.read(id + ".out")) {
		var seconds float64
		if _, err := fmt.Sscanf(line, "getrusage %g", &seconds); err == nil && strings.HasSuffix(line, node+"\n") {
			total += seconds
		}
	}
	if total == 0 {
		t.Fatalf("job %s reported no CPU time: %s", id, c.read(id+".out"))
	}
	return total
}

type process struct {
	*exec.Cmd
	log testenv.Log
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	p := &process{Cmd: cmd}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.log, &p.log, time.Second
	check(t, cmd.Start())
	t.Cleanup(func() { p.end(syscall.SIGTERM) })
	return p
}

func (p *process) end(signal syscall.Signal) {
	if p.ProcessState == nil {
		_ = p.Process.Signal(signal) // it may have gone
		_ = p.Wait()
	}
}

// await waits until complaint has none.
func await(t *testing.T, complaint func() string) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; {
		began := time.Now()
		if text := complaint(); text == "" {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(text)
		}
		// Asking must leave a slow machine time for the work.
		time.Sleep(max(100*time.Millisecond, 2*time.Since(began)))
	}
}
