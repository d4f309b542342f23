package cgroups

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"strobe/internal/testenv"
)

// newTree makes files under a root. A name that ends in a slash is a directory.
func newTree(t *testing.T, files map[string]string) Tree {
	root := t.TempDir()
	for name, content := range files {
		dir, file := filepath.Split(name)
		err := os.MkdirAll(filepath.Join(root, dir), 0o755)
		if err == nil && file != "" {
			err = os.WriteFile(filepath.Join(root, name), []byte(content), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return NewTree(root)
}

func manager(uid int) string { return fmt.Sprintf("user.slice/user-%d.slice/user@%[1]d.service/", uid) }

func TestLayouts(t *testing.T) {
	flux := "system.slice/flux.service " + manager(os.Getuid())
	for dirs, want := range map[string]string{
		"freezer/slurm/uid_5/job_7/step_batch cpu,cpuacct/slurm/uid_5/job_7/step_0/task_0": "slurm 7 node= uid=5 [0 batch]",
		"memory/slurm_n01/uid_1/job_7":                                      "slurm 7 node=n01 uid=1 []",
		"system.slice/slurmstepd.scope/job_7/step_extern/user/task_special": "slurm 7 node= uid= [extern]",
		"system.slice/gpu_01_slurmstepd.scope/job_7":                        "slurm 7 node=gpu_01 uid= []",
		"hpc.slice/hpc-jobs.slice/slurmstepd.scope/job_7":                   "slurm 7 node= uid= []",
		"unified/system.slice/slurmstepd.scope/job_7":                       "slurm 7 node= uid= []",
		"system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0":               "slurm s5K1KKYAYG5D00 node= uid= [0]",
		"cpuset/pbs_jobs.service/jobid/123[4].server":                       "pbs 123[4].server node= uid= []",
		"memory/site.service/jobid/123.server":                              "pbs 123.server node= uid= []",
		`memory/pbspro.slice/pbspro-123.pbs\x2d01.slice`:                    "pbs 123.pbs-01 node= uid= []",
		"cpuacct/torque/1182724.batch":                                      "torque 1182724.batch node= uid= []",
		flux + "app.slice/imp-shell-3-f2bXk9.service":                       "flux f2bXk9 node= uid= []",
		flux + "shell-0-f2bXk9.service":                                     "flux f2bXk9 node= uid= []",

		"system.slice/slurmstepd.scope/system system.slice/slurmstepd.scope/job_ memory/slurm/system": "",
		"system.slice/slurmstepd.scope/s5K1KKYAYG5DOO system.slice/slurmd.service/job_7":              "",
		"memory/pbs_jobs.service/jobid/123.server.orphan " + flux + "shell-x-f2b.service":             "",
	} {
		files := map[string]string{}
		for dir := range strings.FieldsSeq(dirs) {
			files["sys/fs/cgroup/"+dir+"/"] = ""
		}
		got := ""
		for _, job := range newTree(t, files).Scan(nil).Jobs {
			got += fmt.Sprintf("%s %s node=%s uid=%s %v", job.Scheduler, job.ID, job.Node, job.UID, job.Steps())
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", dirs, got, want)
		}
	}
}

func TestUsersCannotMakeJobs(t *testing.T) {
	testenv.Root(t)
	const flux, user = 990, 1500
	owners := map[string]int{
		"system.slice/flux.service": flux, manager(flux): flux, manager(user): user,
		"lent.slice": user, "memory/lent.service": user, "memory/slurm_lent": user,
	}
	files := map[string]string{}
	for _, dir := range []string{
		"system.slice/flux.service", manager(flux) + "imp-shell-0-fReaL.service", "system.slice/slurmstepd.scope/job_7",
		manager(user) + "shell-0-fFake.service", manager(user) + "system.slice/slurmstepd.scope/job_8",
		"lent.slice/slurmstepd.scope/job_9", "lent.slice/" + manager(flux) + "shell-0-fFake.service",
		"memory/lent.service/jobid/10.server", "memory/slurm_lent/uid_0/job_11",
	} {
		files["sys/fs/cgroup/"+dir+"/"] = ""
	}
	tree := newTree(t, files)
	for dir, uid := range owners {
		if err := os.Chown(filepath.Join(tree.base, dir), uid, uid); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(want ...string) {
		t.Helper()
		listing := tree.Scan(func(dir string) {
			if ownerOf(dir) == strconv.Itoa(user) {
				t.Errorf("the user can wake the daemon through %s", dir)
			}
		})
		got := listing.Nodes
		for _, job := range listing.Jobs {
			got = append(got, job.ID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect("7", "fReaL")
	if err := os.Remove(filepath.Join(tree.base, "system.slice/flux.service")); err != nil {
		t.Fatal(err)
	}
	expect("7")
}

func TestOnlyStepDaemonsAreLeftOutOfProcesses(t *testing.T) {
	const v2, v1 = "sys/fs/cgroup/system.slice/slurmstepd.scope/job_7/step_0/", "sys/fs/cgroup/freezer/slurm/uid_1/job_8/step_0/"
	jobs := newTree(t, map[string]string{
		v2 + "slurm/cgroup.procs": "1\n", v2 + "user/task_0/slurm/cgroup.procs": "2\n", v1 + "slurm/cgroup.procs": "3\n",
	}).Scan(nil).Jobs
	if got := fmt.Sprint(jobs[1].PIDs(), jobs[1].Step("0").PIDs(), jobs[0].PIDs(), jobs[0].Step("0").PIDs()); got != "[2] [2] [3] [3]" {
		t.Errorf("got %s", got)
	}
}

func TestAllocation(t *testing.T) {
	const v2, v1 = "sys/fs/cgroup/system.slice/slurmstepd.scope/job_7/", "/slurm/uid_1/job_7/"
	for _, c := range []struct {
		files map[string]string
		want  Allocation
	}{
		{map[string]string{v2 + "cpuset.cpus": "0-3,8-9\n", v2 + "cpuset.cpus.effective": "0-3,8\n", v2 + "memory.max": "1024\n"}, Allocation{5, "0-3,8", 1024}},
		{map[string]string{v2 + "cpuset.cpus": "\n", v2 + "cpuset.cpus.effective": "0-127\n", v2 + "memory.max": "max\n"}, Allocation{}},
		{map[string]string{v2 + "cpuset.cpus": "3-1\n"}, Allocation{}},
		{map[string]string{
			"sys/fs/cgroup/cpuset" + v1 + "cpuset.cpus": "2-3\n", "sys/fs/cgroup/memory" + v1 + "memory.limit_in_bytes": "9223372036854771712\n",
		}, Allocation{2, "2-3", 0}},
	} {
		if got := newTree(t, c.files).Scan(nil).Jobs[0].Allocation(); got != c.want {
			t.Errorf("%q: got %v, want %v", c.files, got, c.want)
		}
	}
}

func TestEnvironmentIsSearchedByWholeEntries(t *testing.T) {
	long := "LONG=" + strings.Repeat("x", 4096-len("LONG=")) + "B=inside\x00"
	tree := newTree(t, map[string]string{"proc/5/environ": "AB=1\x00C=last\x00" + long + "D=after\x00", "proc/6/environ": long})
	for _, c := range [][2]string{{tree.Getenv(5, "A", "D", "C"), "after"}, {tree.Getenv(6, "B"), ""}, {tree.Getenv(7, "A"), ""}} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestOwnMemory(t *testing.T) {
	const own, base = "proc/self/cgroup", "sys/fs/cgroup/"
	for want, files := range map[uint64]map[string]string{
		750:  {own: "0::/system.slice/a.service\n", base + "system.slice/a.service/memory.max": "750\n", base + "system.slice/memory.max": "max\n"},
		500:  {own: "0::/system.slice/a.service\n", base + "system.slice/a.service/memory.max": "750\n", base + "system.slice/memory.max": "500\n"},
		300:  {own: "5:cpu,cpuacct:/b\n4:memory:/a\n0::/a\n", base + "memory/a/memory.limit_in_bytes": "300\n", base + "memory/b/memory.limit_in_bytes": "1\n"},
		200:  {own: "4:memory:/docker/abc\n", base + "memory/memory.limit_in_bytes": "200\n"},
		1000: {own: "0::/\n", base + "memory.max": "4000\n"},
	} {
		if got := newTree(t, files).OwnMemory(1000); got != want {
			t.Errorf("%q: got %d, want %d", files, got, want)
		}
	}
}
