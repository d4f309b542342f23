package cgroups

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"strobe/internal/testenv"
	"strobe/metric/jobset"
	"strobe/samplers/internal/procs"
)

type lookCounter struct{ looks int }

func (c *lookCounter) Observe(string, []*procs.Process) { c.looks++ }
func (*lookCounter) Flush(string, bool)                 {}

const jobDir = "sys/fs/cgroup/system.slice/slurmstepd.scope/job_7/"

// writers returns the files of a job whose processes have each written 100 bytes.
func writers(count int) map[string]string {
	files := map[string]string{}
	var pids strings.Builder
	for pid := 2; pid < 2+count; pid++ {
		fmt.Fprintln(&pids, pid)
		files[fmt.Sprintf("proc/%d/stat", pid)] = "2 (dd) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 5 0 1\n"
		files[fmt.Sprintf("proc/%d/io", pid)] = "read_bytes: 0\nwrite_bytes: 100\n"
	}
	files[jobDir+"step_0/user/task_0/cgroup.procs"] = pids.String()
	return files
}

func TestIOIsOfTheProcessesUnlessThereIsAController(t *testing.T) {
	for want, stat := range map[uint64]string{200: "", 7: "8:0 rbytes=1 wbytes=7\n"} {
		files := writers(2)
		if stat != "" {
			files[jobDir+"io.stat"] = stat
		}
		tree := newTree(t, files).Surveyed(t.Context(), &lookCounter{}, func() {})
		meter, reader := tree.Scan(nil).Jobs[0].NewMeter(), tree.NewReader()
		testenv.Eventually(t, fmt.Sprint(want, " bytes"), func() bool {
			usage, _ := meter.Read(reader)
			return usage.Known[jobset.Write] && usage.Values[jobset.Write] == want
		})
		meter.Close()
	}
}

func TestIOThatCannotBeReadIsNull(t *testing.T) {
	files := writers(1)
	delete(files, "proc/2/io")
	tree := newTree(t, files)
	meter, reader := tree.Scan(nil).Jobs[0].NewMeter(), tree.NewReader()
	if live, _ := meter.Look(reader); len(live) != 1 || live[0].Step != "0" || live[0].Task != 0 {
		t.Errorf("the processes are %+v", live)
	}
	if usage, _ := meter.Read(reader); usage.Known[jobset.Read] || usage.Known[jobset.Write] {
		t.Errorf("got %+v", usage)
	}
}

func TestCgroupsAreSearchedOnlyAfterTheirProcessesChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const members = jobDir + "step_0/user/task_0/cgroup.procs"
		files := writers(3)
		files[members] = "2\n3\n"
		tree := newTree(t, files)
		meter, reader := tree.Scan(nil).Jobs[0].NewMeter(), tree.NewReader()
		look := func(wantSearch bool, wantPIDs string) {
			t.Helper()
			time.Sleep(4 * time.Second)
			live, _ := meter.Look(reader)
			var pids []int
			for _, p := range live {
				pids = append(pids, p.PID)
			}
			if searched := meter.surveyor.listed.Equal(time.Now()); searched != wantSearch || fmt.Sprint(pids) != wantPIDs {
				t.Errorf("found %v, and whether by a search is %t", pids, searched)
			}
		}
		for _, search := range []bool{true, true, true, false, false} {
			look(search, "[2 3]")
		}
		// One takes the place of another, so that their number stays.
		testenv.Check(t, os.RemoveAll(filepath.Join(tree.proc, "3")))
		testenv.Check(t, os.WriteFile(filepath.Join(tree.Root(), members), []byte("2\n4\n"), 0o644))
		for _, search := range []bool{true, true, true, false} {
			look(search, "[2 4]")
		}
	})
}

func TestProcessThatJoinsOnlyOneControllerIsFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const step = "/slurm/uid_1000/job_7/step_0/cgroup.procs"
		files := writers(2)
		maps.DeleteFunc(files, func(path, _ string) bool { return strings.HasPrefix(path, "sys/") })
		files["sys/fs/cgroup/freezer"+step], files["sys/fs/cgroup/memory"+step] = "2\n", "2\n"
		tree := newTree(t, files)
		meter, reader := tree.Scan(nil).Jobs[0].NewMeter(), tree.NewReader()
		lookFor := func(seconds int) (live []*procs.Process) {
			for range seconds {
				time.Sleep(time.Second)
				live, _ = meter.Look(reader)
			}
			return live
		}
		before := len(lookFor(10))
		testenv.Check(t, os.WriteFile(filepath.Join(tree.base, "memory", step), []byte("2\n3\n"), 0o644))
		if after := len(lookFor(30)); before != 1 || after != 2 {
			t.Errorf("it had %d processes, and then %d", before, after)
		}
	})
}

func TestTwoSetsShareTheLookOfATick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counter lookCounter
		tree := newTree(t, writers(1)).Surveyed(t.Context(), &counter, func() {})
		s := tree.Scan(nil).Jobs[0].NewMeter().surveyor
		for tick := 1; tick <= 3; tick++ {
			time.Sleep(time.Second)
			s.exchange(&Usage{}, membership{})
			time.Sleep(time.Millisecond)
			s.lookIfDue(tree.background)
			tree.LookAtJobs()
			if counter.looks != tick {
				t.Errorf("%d ticks had %d looks", tick, counter.looks)
			}
		}
	})
}

func TestAControllerThatComesLateIsFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &Meter{files: []meterFile{{fd: 0}, {fd: -1}}}
		var looks []int
		for second := range 20 {
			if m.mayHaveNewFiles() {
				looks = append(looks, second)
			}
			time.Sleep(time.Second)
		}
		if fmt.Sprint(looks) != "[0 1 2 3 4 5 10 15]" {
			t.Errorf("it was looked for at %v", looks)
		}
	})
}

func TestALargeJobIsLookedAtLessOftenButAtItsEnd(t *testing.T) {
	var counter lookCounter
	tree := newTree(t, writers(1)).Surveyed(t.Context(), &counter, func() {})
	s := tree.Scan(nil).Jobs[0].NewMeter().surveyor
	s.units = -6000 // as after two looks at 4,000 processes
	for _, c := range []struct {
		processes uint64
		looks     int
	}{{4000, 0}, {3900, 0}, {3, 1}} {
		var usage Usage
		usage.set(jobset.Processes, c.processes, true)
		s.exchange(&usage, membership{})
		s.lookIfDue(tree.background)
		if counter.looks != c.looks {
			t.Errorf("with %d processes left there were %d looks", c.processes, counter.looks)
		}
	}
}

func TestAJobWhoseMeterIsNotReadIsLookedAtUntilItEnds(t *testing.T) {
	var counter lookCounter
	tree := newTree(t, writers(1)).Surveyed(t.Context(), &counter, func() {})
	meter := tree.Scan(nil).Jobs[0].NewMeter()
	tree.LookAtJobs()
	meter.Close()
	tree.LookAtJobs()
	if counter.looks != 1 {
		t.Errorf("there were %d looks", counter.looks)
	}
}
