package procs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"strobe/internal/testenv"
	"strobe/samplers/internal/source"
)

// fake is a process, with sizes in KiB. Its start follows its ID unless it is given.
type fake struct {
	name                   string
	parent, started, uid   int
	written                uint64
	mark, resident, mapped uint64
	// unlisted means that it is in none of the job's cgroups.
	unlisted bool
}

type fakes map[int]fake

// show makes the processes the only ones that there are, and has the survey read them.
func show(t *testing.T, s *Survey, all fakes) Marks {
	testenv.Check(t, os.RemoveAll(s.proc))
	for pid, p := range all {
		dir := filepath.Join(s.proc, strconv.Itoa(pid))
		testenv.Check(t, os.MkdirAll(dir, 0o755))
		for name, text := range map[string]string{
			"stat":   fmt.Sprintf("%d (%s) S %d 1 1 0 -1 0 %d 0 0 0 0 0 0 0 20 0 1 0 %d 0 1\n", pid, p.name, p.parent, p.mark+p.resident, max(pid, p.started)),
			"io":     fmt.Sprintf("rchar: 9\nread_bytes: 0\nwrite_bytes: %d\ncancelled_write_bytes: 5\n", p.written),
			"status": fmt.Sprintf("Uid:\t%d\t0\nVmHWM:\t%d kB\nVmRSS:\t%d kB\nRssFile:\t%d kB\n", p.uid, p.mark, p.resident, p.mapped),
		} {
			testenv.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
		}
		if !p.unlisted {
			s.Add(pid, "0", NoTask)
		}
	}
	return s.Read(true)
}

func openStatFiles() (count int) {
	for _, link := range testenv.Must(filepath.Glob("/proc/self/fd/*")) {
		if target, _ := os.Readlink(link); strings.HasPrefix(filepath.Base(target), "stat") {
			count++
		}
	}
	return count
}

func TestJobsShareOneAllowanceOfOpenFiles(t *testing.T) {
	if NewSurvey("/proc").allowance != source.JobAllowance() {
		t.Error("a job has an allowance of its own")
	}
	allowance := source.NewAllowance(3)
	for range 2 { // the second time, all have been returned
		var jobs []*Survey
		for range 10 {
			s := NewSurvey("/proc")
			s.allowance, jobs = allowance, append(jobs, s)
			s.Add(os.Getpid(), "", NoTask)
			s.Read(false)
			if len(s.Live()) != 1 {
				t.Errorf("job %d has lost its process", len(jobs))
			}
		}
		if open := openStatFiles(); open != 3 {
			t.Errorf("%d files are open", open)
		}
		for _, s := range jobs {
			s.Close()
		}
	}
}

func TestFilesStayOpenOnlyWhileTheirProcessLives(t *testing.T) {
	child := exec.Command("sleep", "60")
	testenv.Check(t, child.Start())
	s := NewSurvey("/proc")
	s.Add(child.Process.Pid, "", NoTask)
	s.Add(os.Getpid(), "", NoTask)
	expect := func(processes, files int) {
		t.Helper()
		if open := openStatFiles(); len(s.Live()) != processes || open != files {
			t.Errorf("%d processes have %d files open", len(s.Live()), open)
		}
	}
	s.Read(false)
	s.Read(false)
	expect(2, 2)
	_, _ = child.Process.Kill(), child.Wait() // it says that it was killed
	s.Read(false)
	expect(1, 1)
	s.Close()
	expect(1, 0)
}

func TestFieldMatchesOnlyAtTheStartOfALine(t *testing.T) {
	data := []byte("inactive_file 1\nactive_file 2\nfile 3\nlast")
	for key, want := range map[string]string{"inactive_file ": "1 true", "active_file ": "2 true", "file ": "3 true", "ile ": "0 false", "last": "0 false"} {
		if got := fmt.Sprint(Field(data, key)); got != want {
			t.Errorf("%q gives %s", key, got)
		}
	}
}

func TestEachByteCountsOnce(t *testing.T) {
	type round struct {
		all  fakes
		want uint64
	}
	both := round{fakes{1: {written: 5}, 2: {parent: 1, written: 70}}, 75}
	underDaemon := func(uid int, written uint64) fake {
		return fake{name: StepDaemon, uid: uid, written: written, unlisted: true}
	}
	for name, rounds := range map[string][]round{
		"a child is waited for":           {both, {fakes{1: {written: 105}}, 105}, {fakes{1: {written: 106}}, 106}},
		"after its parent was read":       {both, {fakes{1: {written: 5}}, 75}, {fakes{1: {written: 105}}, 105}},
		"its parent does not wait":        {both, {fakes{1: {written: 5}}, 75}, {fakes{1: {written: 5}}, 75}, {fakes{1: {written: 25}}, 95}},
		"a child is never seen":           {{fakes{1: {written: 5}}, 5}, {fakes{1: {written: 45}}, 45}},
		"all are gone, and a step begins": {both, {nil, 75}, {fakes{3: {written: 10}}, 85}},
		"another process has the ID":      {both, {fakes{1: {written: 75}, 2: {parent: 1, started: 9, written: 3}}, 75}, {fakes{1: {written: 75}, 2: {parent: 1, started: 9, written: 3}}, 78}},
		"two generations go at once": {
			{fakes{1: {}, 2: {parent: 1, written: 10}, 3: {parent: 2, written: 70}}, 80}, {fakes{1: {written: 100}}, 100},
		},
		"an unrelated process writes": {
			{fakes{1: {written: 70}, 2: {}}, 70}, {fakes{2: {written: 50}}, 120},
		},
		"a step's daemon has its task's last bytes": {
			{fakes{1: underDaemon(0, 0), 2: {parent: 1, written: 70}}, 70}, {fakes{1: underDaemon(0, 100)}, 100},
		},
		"a user's process of that name is no daemon": {{fakes{1: underDaemon(1000, 900), 2: {parent: 1, written: 70}}, 70}},
		"a parent that serves other jobs too":        {{fakes{1: {name: "pbs_mom", written: 900, unlisted: true}, 2: {parent: 1, written: 70}}, 70}},
	} {
		s := NewSurvey(t.TempDir())
		for i, r := range rounds {
			show(t, s, r.all)
			if total, known := s.IO(); total.Written != r.want || !known {
				t.Errorf("%s: round %d has %d, want %d", name, i, total.Written, r.want)
			}
		}
	}
}

func TestMarksLeaveOutMappedFiles(t *testing.T) {
	s := NewSurvey(t.TempDir())
	show(t, s, fakes{1: {mark: 20, resident: 20, mapped: 10}, 2: {mark: 10, resident: 10}, 3: {mark: 10, resident: 10}})
	after := fakes{1: {mark: 9010, resident: 9010, mapped: 9000}, 2: {mark: 3010, resident: 10}, 3: {mark: 210, resident: 10}}
	if got, want := show(t, s, after), (Marks{Largest: 3010 << 10, Released: 3200 << 10}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := show(t, s, after); got.Released != 0 {
		t.Errorf("%d bytes are released twice", got.Released)
	}
}

// BenchmarkRead is the cost for one process whose memory changes.
func BenchmarkRead(b *testing.B) {
	s := NewSurvey("/proc")
	s.Add(os.Getpid(), "", NoTask)
	for b.Loop() {
		s.live[0].markedAt = 0
		s.Read(true)
	}
}
