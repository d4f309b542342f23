package jobs

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"strobe/internal/disk/disktest"
	"strobe/internal/testenv"
	"strobe/metric/jobset"
	"strobe/samplers/cgroups"
)

func TestWithoutInotifyAJobKeepsItsStartAndAllItsUse(t *testing.T) {
	n := &node{t: t, root: t.TempDir(), state: disktest.New(), inotify: unix.EMFILE}
	n.start("")
	n.Jobs.Open(time.Hour)
	before := now()
	n.add(scope+"job_7", "step_batch", "cpu.stat=usage_usec 900")
	after := now()
	// Files are dated by a clock that may be a tick behind.
	for _, span := range n.await("7+ 7.batch+") {
		if span.From < before.Add(-20*time.Millisecond) || span.From > after {
			t.Errorf("%+v was made from %s to %s", span, before, after)
		}
	}
	testenv.Eventually(t, "a reading", func() bool { r, _ := n.latest("7"); return r.at != 0 })
	n.remove(scope + "job_7")
	n.await("7 7.batch")
	n.stop()
	n.Jobs.Close()
	if got := strings.Join(n.rows, " "); got != "0@:0 1@:900" || n.log.Count("fs.inotify") != 1 {
		t.Errorf("rows %q, and log %s", got, n.log.String())
	}
}

// newLiveNode has its tree in a new cgroup of version 2, below the test's own.
func newLiveNode(t *testing.T) *node {
	testenv.Root(t)
	membership, _ := os.ReadFile("/proc/self/cgroup")
	_, own, _ := strings.Cut("\n"+string(membership), "\n0::")
	mount := "/sys/fs/cgroup"
	if _, err := os.Stat(mount + "/unified"); err == nil {
		mount += "/unified"
	}
	base, err := os.MkdirTemp(mount+strings.TrimSpace(own), "strobe-test")
	if err != nil || own == "" {
		testenv.Missing(t, "a writable hierarchy of cgroup v2")
	}
	n := &node{t: t, root: t.TempDir(), state: disktest.New(), rescan: 100 * time.Millisecond}
	t.Cleanup(func() { n.check(exec.Command("find", base, "-depth", "-type", "d", "-delete").Run()) })
	n.write("sys/fs")
	n.check(os.Symlink(base, n.root+"/sys/fs/cgroup"))
	n.check(os.Symlink("/proc", n.root+"/proc"))
	return n
}

// runIn starts a process in a cgroup, which is made if need be.
func (n *node) runIn(dir string) (kill func()) {
	n.write(dir)
	group, err := os.Open(filepath.Join(n.root, dir))
	n.check(err)
	defer group.Close()
	cmd := exec.Command("sleep", "600")
	cmd.SysProcAttr = &unix.SysProcAttr{UseCgroupFD: true, CgroupFD: int(group.Fd())}
	n.check(cmd.Start())
	kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	n.t.Cleanup(kill)
	return kill
}

func TestProcessesAreCountedAsCgroupsComeAndGo(t *testing.T) {
	const job = scope + "job_7/"
	n := newLiveNode(t)
	kill := n.runIn(job + "step_0/user/task_0")
	n.runIn(job + "step_0/slurm")
	tree := cgroups.NewTree(n.root)
	meter, reader := tree.Scan(nil).Jobs[0].NewMeter(), tree.NewReader()
	defer meter.Close()
	expect := func(want uint64) {
		t.Helper()
		for range 2 { // the second reading has the directories open
			if usage, _ := meter.Read(reader); !usage.Known[jobset.Processes] || usage.Values[jobset.Processes] != want {
				t.Errorf("%d processes were counted, and not %d", usage.Values[jobset.Processes], want)
			}
		}
	}
	expect(1)
	n.runIn(job + "step_0/user/task_1")
	expect(2)
	n.runIn(job + "step_0/user/task_1")
	expect(3)
	// One cgroup takes the place of another, so that their parent has as many links as before.
	kill()
	n.check(os.Remove(filepath.Join(n.root, job, "step_0/user/task_0")))
	n.runIn(job + "step_0/user/task_2")
	n.runIn(job + "step_0/user/task_2")
	expect(4)
	n.runIn(job + "step_0/user/task_2/own")
	expect(5)
}

func TestCgroupThatIsLeftBehind(t *testing.T) {
	n := newLiveNode(t)
	n.abandonedAfter = n.rescan
	n.write(scope + "job_6/step_batch/user")
	kill := n.runIn(scope + "job_7/step_batch/user")
	n.runIn(scope + "job_8/step_0/slurm") // a step daemon that is slow to start its tasks
	n.start("")
	n.await("7+ 7.batch+ 8+ 8.0+")
	emptied := now()
	kill()
	if end := n.await("7 7.batch 8+ 8.0+")[0].To; end < emptied {
		t.Errorf("job 7 ends at %s, and had a process until %s", end, emptied)
	}

	// The job is requeued, and gets the same cgroup.
	n.epilog("7")
	n.runIn(scope + "job_7/step_0/user")
	if spans := n.await("7 7.batch 8+ 8.0+ 7+ 7.0+"); spans[4].From <= spans[0].To {
		t.Errorf("the second run begins at %s, and the first ends at %s", spans[4].From, spans[0].To)
	}
}

func TestCgroupThatOutlastsItsEpilogMayHoldARequeue(t *testing.T) {
	n := newLiveNode(t)
	kill := n.runIn(scope + "job_7/step_batch/user")
	n.start("")
	n.await("7+ 7.batch+")
	n.epilog("7")
	testenv.Eventually(t, "the cgroup to be given up", func() bool {
		n.Jobs.mu.Lock()
		defer n.Jobs.mu.Unlock()
		return n.Jobs.find("7") == nil
	})
	kill()
	// Changes are taken in order, so the later job shows that the first has been seen empty.
	n.write(scope+"job_7/changed", scope+"job_8")
	n.await("7 7.batch 8+")
	n.runIn(scope + "job_7/step_batch/user")
	n.await("7 7.batch 8+ 7+ 7.batch+")
}

func TestMeterCountsEachCgroupOnce(t *testing.T) {
	n := newLiveNode(t)
	const dir = scope + "job_7"
	n.write(dir)
	tree := cgroups.NewTree(n.root)
	job := tree.Scan(nil).Jobs[0]
	read := func(meter *cgroups.Meter) uint64 {
		defer meter.Close()
		usage, _ := meter.Read(tree.NewReader())
		return usage.Values[jobset.CPU]
	}
	lasting, earlier := job.NewMeter(), uint64(0)
	for range 2 {
		n.runIn(dir)()
		// The kernel may still be adding to the count, so it is read on both sides.
		least, first, second, most := read(job.NewMeter()), read(lasting), read(lasting), read(job.NewMeter())
		if least == 0 || first < earlier+least || second > earlier+most {
			t.Errorf("after %d µs, a cgroup of %d µs reads as %d and then %d", earlier, most, first, second)
		}
		earlier = second
		n.check(os.Remove(filepath.Join(n.root, dir)))
	}
}
