package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"strobe/bench/internal/harness"
)

const (
	cgroupDir = "/sys/fs/cgroup"
	// rootPrefix and its process ID name the benchmark's cgroup in each hierarchy.
	rootPrefix = "strobe-bench-"
	// jobUser is nobody.
	jobUser = 65534
)

// mountView is a mount namespace of the main thread's own. So only the programs
// that the benchmark starts see its mounts, and they see them under the usual paths.
type mountView struct{ targets []string }

// newMountView returns nil without the right to make one.
func newMountView() *mountView {
	if unix.Unshare(unix.CLONE_NEWNS) != nil {
		return nil
	}
	harness.Check(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	return &mountView{}
}

func (v *mountView) bind(source, target string) {
	if err := unix.Mount(source, target, "", unix.MS_BIND, ""); err != nil {
		harness.Failf("mount %s on %s: %w", source, target, err)
	}
	v.targets = append(v.targets, target)
}

// restore shows what was there before.
func (v *mountView) restore() {
	for _, target := range slices.Backward(v.targets) {
		harness.Check(unix.Unmount(target, unix.MNT_DETACH))
	}
	v.targets = nil
}

// slurmControllers are those that Slurm uses on version 1, and whether it gives each task a cgroup there.
var slurmControllers = map[string]bool{"freezer": false, "cpuset": false, "cpuacct": true, "memory": true}

// slurmJobs is processes in cgroups that are laid out as Slurm's. Those are below one of
// the benchmark's own in each hierarchy, where no other daemon takes them for jobs.
type slurmJobs struct {
	*harness.Group
	// roots has that cgroup for each controller, and made all cgroups, with parents first.
	roots map[string]string
	made  []string
	tasks []slurmTask
}

type slurmTask struct {
	job, pid int
	step     string
}

func jobPath(job int) string { return fmt.Sprintf("slurm/uid_%d/job_%d", jobUser, job) }

// start runs a job that has a batch script, and one step of so many ranks.
func (s *slurmJobs) start(program string, job, ranks int) {
	s.startTask(program, job, "batch", 0)
	for rank := range ranks {
		s.startTask(program, job, "0", rank)
	}
}

func (s *slurmJobs) startTask(program string, job int, step string, rank int) {
	cmd := exec.Command(program, strconv.Itoa(jobUser))
	cmd.Env = []string{fmt.Sprint("SLURM_JOB_ID=", job), fmt.Sprint("SLURM_PROCID=", rank)}
	begin := harness.Must(cmd.StdinPipe())
	defer begin.Close()
	pid := s.Start("rank", cmd).Process.Pid
	for controller, byTask := range slurmControllers {
		path := fmt.Sprintf("%s/step_%s", jobPath(job), step)
		if byTask {
			path += fmt.Sprint("/task_", rank)
		}
		dir := filepath.Join(s.roots[controller], path)
		s.makeCgroup(controller, dir)
		harness.Check(os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0))
	}
	s.tasks = append(s.tasks, slurmTask{job, pid, step})
}

// newSlurmJobs makes the benchmark's cgroups below its own, so that its limits hold for the
// jobs. If it cannot, it says what is missing. The jobs must be removed in either case.
func newSlurmJobs(dir string) (_ *slurmJobs, needs string) {
	s := &slurmJobs{Group: harness.NewGroup(dir), roots: map[string]string{}}
	for _, own := range harness.Must(harness.Must(procfs.Self()).Cgroups()) {
		for _, controller := range own.Controllers {
			s.roots[controller] = filepath.Join(cgroupDir, controller, own.Path, fmt.Sprint(rootPrefix, os.Getpid()))
		}
	}
	for controller := range slurmControllers {
		if s.roots[controller] == "" {
			return s, "cgroup v1, with a hierarchy for " + controller
		}
		parent := filepath.Dir(s.roots[controller])
		if unix.Access(parent, unix.W_OK) != nil {
			return s, "the right to make cgroups in " + parent
		}
		removeAbandoned(parent)
	}
	return s, ""
}

// removeAbandoned removes the cgroups of runs that were interrupted. Their processes ended with them.
func removeAbandoned(parent string) {
	for _, root := range harness.Must(filepath.Glob(filepath.Join(parent, rootPrefix+"*"))) {
		pid := strings.TrimPrefix(filepath.Base(root), rootPrefix)
		if _, err := os.Stat("/proc/" + pid); err != nil {
			harness.Output(exec.Command("find", root, "-depth", "-type", "d", "-delete"))
		}
	}
}

// makeCgroup makes its parents too.
func (s *slurmJobs) makeCgroup(controller, dir string) {
	if _, err := os.Stat(dir); err == nil {
		return
	}
	s.makeCgroup(controller, filepath.Dir(dir))
	harness.Check(os.Mkdir(dir, 0o755))
	s.made = append(s.made, dir)
	if controller != "cpuset" {
		return
	}
	// A new cpuset has no CPUs and no memory, and then takes no process.
	status := string(harness.Must(os.ReadFile("/proc/self/status")))
	for file, key := range map[string]string{"cpuset.cpus": "Cpus_allowed_list:", "cpuset.mems": "Mems_allowed_list:"} {
		_, rest, _ := strings.Cut(status, key)
		harness.Check(os.WriteFile(filepath.Join(dir, file), []byte(strings.Fields(rest)[0]), 0))
	}
}

// show makes the jobs' cgroups the only ones in view.
func (s *slurmJobs) show(view *mountView) {
	for controller := range slurmControllers {
		view.bind(s.roots[controller], filepath.Join(cgroupDir, controller))
	}
}

// remove kills the processes, and removes the cgroups. Those must be out of view again.
func (s *slurmJobs) remove() {
	s.Remove()
	for _, dir := range slices.Backward(s.made) {
		harness.Check(harness.Await(func() error { return os.Remove(dir) }))
	}
}
