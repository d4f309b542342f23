package cgroups

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"strobe/internal/wake"
	"strobe/metric/jobset"
	"strobe/samplers/internal/procs"
)

const (
	// A look costs a unit for each process and each cgroup. A job earns so many
	// units a second, and saves up to mostUnits, so a larger one is looked at less often.
	unitsPerSecond = 100
	mostUnits      = 2000
	// While a step is new or memory is rising fast, looks follow each other at
	// pauses that grow between these, as a process may be killed before the next tick.
	firstFollowUp = 10 * time.Millisecond
	lastFollowUp  = 500 * time.Millisecond
	fastRiseBytes = 8 << 20
	// Version 1 has a new task join the cgroups of one controller after another, which takes less than this.
	membersSettle = 5 * time.Second
	// The Meter watches the cgroups of one controller, so a move among those of another shows only in a search.
	longestWithoutSearch = 30 * time.Second
)

// ErrIODenied says why jobs have no read_bytes and write_bytes.
var ErrIODenied = errors.New("jobs have no I/O controller, and /proc/PID/io is closed to this user, so their I/O is null; " +
	"run as root, or grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, as the packaged unit does")

// Observer is told of the processes of jobs. Calls about one job come one at a time, and may wait.
type Observer interface {
	// Observe takes all that a job has now. They are good until it returns.
	Observe(job string, live []*procs.Process)
	// Flush follows an OOM kill, and the end of the job's cgroup.
	Flush(job string, ended bool)
}

// background is what the surveys of a tree's jobs share.
type background struct {
	ctx      context.Context
	observer Observer
	denied   func()

	mu sync.Mutex
	// byPath has the surveyors of the meters that are open.
	byPath map[string]*surveyor
}

func (b *background) add(s *surveyor) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.byPath[s.job.Path] = s
}

func (b *background) has(s *surveyor) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.byPath[s.job.Path] == s
}

// LookAtJobs shows the observer of a Surveyed tree the processes of every job, also of one whose meter nobody reads.
func (t Tree) LookAtJobs() {
	t.background.mu.Lock()
	all := slices.Collect(maps.Values(t.background.byPath))
	t.background.mu.Unlock()
	for _, s := range all {
		s.lookIfDue(t.background)
	}
}

// Surveyed returns a tree whose jobs' meters have the processes looked at, in a goroutine for
// each job, until ctx ends. It calls denied once if that fails with ErrIODenied.
func (t Tree) Surveyed(ctx context.Context, observer Observer, denied func()) Tree {
	t.background = &background{ctx: ctx, observer: observer, denied: sync.OnceFunc(denied), byPath: map[string]*surveyor{}}
	return t
}

// surveyor looks at a job's processes for its Meter. That never waits for a look:
// each reading takes the result of the last, and asks for the next.
type surveyor struct {
	job  Job
	dirs [][]byte
	// requests is nil while no goroutine takes them. It is the Meter's to use.
	requests chan struct{}

	// looking is held for a look, and guards what follows.
	looking sync.Mutex
	survey  *procs.Survey
	reader  Reader
	// steps are those of the last look, and resident was the memory of all its processes.
	steps, earlierSteps []string
	resident            uint64
	units               float64
	earned              time.Time
	// listed is when the cgroups were last searched for processes, and looked when the last look began.
	listed, looked time.Time

	mu sync.Mutex
	// marks, io and ioKnown go to the Meter, and fresh says that it has not had them.
	marks          procs.Marks
	io             procs.IO
	ioKnown, fresh bool
	// blocked goes to it too, and stands in where the kernel gives no pressure for the cgroup.
	blocked      time.Duration
	blockedKnown bool
	// These come from it. processes is their highest number since the last look, and remaining the latest.
	hasController, urgent, killed bool
	processes, remaining, kills   uint64
	// members is what the Meter found at counted, and has found since changed.
	members          membership
	counted, changed time.Time
}

func newSurveyor(job Job) *surveyor {
	s := &surveyor{job: job, survey: procs.NewSurvey(job.tree.proc), units: mostUnits, earned: time.Now()}
	dirs := job.Dirs()
	if !job.Unified() {
		// Unlike the freezer, this controller has a cgroup for each task.
		memory := job.Dir("memory")
		dirs = slices.Insert(slices.DeleteFunc(dirs, func(dir string) bool { return dir == memory }), 0, memory)
	}
	for _, dir := range dirs {
		s.dirs = append(s.dirs, terminated(dir))
	}
	if shared := job.tree.background; shared != nil {
		// A counter that begins as null would lose all that comes before the first look.
		s.ioKnown = job.Live() && s.survey.MayReadAll()
		s.blockedKnown = s.ioKnown
		shared.add(s)
	}
	return s
}

// exchange completes a reading with the last look, and reports whether that had news.
func (s *surveyor) exchange(usage *Usage, members membership) (marks procs.Marks, fresh bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counted = time.Now()
	if members != s.members || !members.counted {
		s.members, s.changed = members, s.counted
	}
	s.hasController = usage.Known[jobset.Read]
	usage.set(jobset.Read, s.io.Read, s.ioKnown && !s.hasController)
	usage.set(jobset.Write, s.io.Written, s.ioKnown && !s.hasController)
	usage.set(jobset.IOStall, uint64(s.blocked.Microseconds()), s.blockedKnown && !usage.Known[jobset.IOStall])
	// When a step ends, its daemon holds the tasks' totals for only a moment.
	processes, kills := usage.Values[jobset.Processes], usage.Values[jobset.OOMKills]
	s.killed = s.killed || kills > s.kills
	s.urgent = s.urgent || s.killed || 4*processes <= 3*s.processes
	s.processes, s.remaining, s.kills = max(s.processes, processes), processes, kills
	marks, fresh = s.marks, s.fresh
	s.marks, s.fresh = procs.Marks{}, false
	return marks, fresh
}

// request asks for a look, if the tree is surveyed.
func (s *surveyor) request() {
	if s.job.tree.background == nil {
		return
	}
	if s.requests == nil {
		s.requests = make(chan struct{}, 1)
		s.job.tree.background.add(s) // a meter goes on after Close, when Slurm makes the cgroup again
		go s.serve(s.requests)
	}
	wake.Signal(s.requests)
}

func (s *surveyor) stop() {
	shared := s.job.tree.background
	if shared == nil {
		s.survey.Close()
		return
	}
	if s.requests != nil {
		close(s.requests)
		s.requests = nil
	}
	shared.mu.Lock()
	delete(shared.byPath, s.job.Path)
	shared.mu.Unlock()
	go func() { // a look may be waiting for a process
		s.looking.Lock()
		defer s.looking.Unlock()
		s.survey.Close()
		shared.observer.Flush(s.job.ID, true)
	}()
}

func (s *surveyor) serve(requests <-chan struct{}) {
	shared, pause := s.job.tree.background, lastFollowUp
	followUp := time.NewTimer(pause)
	defer followUp.Stop()
	for {
		select {
		case <-shared.ctx.Done():
			return
		case <-followUp.C:
			pause += pause / 2
		case _, open := <-requests:
			if !open {
				return
			}
		}
		if s.lookIfDue(shared) {
			pause = firstFollowUp
		}
		if pause < lastFollowUp {
			followUp.Reset(pause)
		}
	}
}

// lookIfDue looks unless the job has ended or its units are spent, and reports whether to look again soon.
func (s *surveyor) lookIfDue(shared *background) (again bool) {
	s.looking.Lock()
	defer s.looking.Unlock()
	if !shared.has(s) {
		return false
	}
	now := time.Now()
	s.units, s.earned = min(s.units+unitsPerSecond*now.Sub(s.earned).Seconds(), mostUnits), now
	s.mu.Lock()
	if s.urgent && s.remaining <= unitsPerSecond {
		s.units = max(s.units, 0) // what a job spent while it was large must not cost it its last looks
	}
	// An urgent look may borrow as much as a look has cost.
	due := s.units > 0 || s.urgent && s.units > -float64(mostUnits+2*len(s.survey.Live()))
	// Two sets ask for a look at the same tick, and one does for both.
	due = due && (now.Sub(s.counted) >= firstFollowUp || !s.looked.After(s.counted))
	killed := s.killed
	s.killed = false
	if due {
		s.urgent, s.processes, s.looked = false, 0, now
	}
	s.mu.Unlock()
	if due {
		again = s.look()
		shared.observer.Observe(s.job.ID, s.survey.Live())
	}
	if killed {
		shared.observer.Flush(s.job.ID, false)
	}
	if s.survey.Denied() {
		shared.denied()
	}
	return again
}

// look reads the processes, and reports whether there is a new step, or memory is rising fast.
func (s *surveyor) look() (again bool) {
	s.mu.Lock()
	withIO, complete := !s.hasController, s.knowsAllProcesses()
	s.mu.Unlock()
	hasNewStep := !complete && s.listAll()
	marks := s.survey.Read(withIO)
	io, known := s.survey.IO()
	blocked, seen := s.survey.Blocked()
	var resident uint64
	for _, p := range s.survey.Live() {
		resident += p.ResidentBytes
	}
	s.units -= float64(len(s.survey.Live()))
	again = hasNewStep || resident > s.resident+max(fastRiseBytes, s.resident/8)
	s.resident = resident

	s.mu.Lock()
	defer s.mu.Unlock()
	s.fresh = s.fresh || io != s.io
	s.io, s.ioKnown = io, known || s.ioKnown && !s.survey.Denied()
	s.blocked, s.blockedKnown = blocked, s.blockedKnown || seen && s.job.Live()
	s.marks = procs.Marks{Largest: max(s.marks.Largest, marks.Largest), Released: max(s.marks.Released, marks.Released)}
	return again
}

// knowsAllProcesses reports whether a search of the cgroups would find nothing new. That is so if the Meter has
// just found the same processes as before the last search, and as many as that did, with or without launchers.
func (s *surveyor) knowsAllProcesses() bool {
	all := uint64(len(s.survey.Live()))
	own := all
	for _, p := range s.survey.Live() {
		if p.IsLauncher() {
			own--
		}
	}
	agrees := own <= s.members.count && s.members.count <= all
	isRecent := time.Since(s.counted) < firstFollowUp && time.Since(s.listed) < longestWithoutSearch
	return agrees && isRecent && s.listed.Sub(s.changed) > membersSettle
}

// listAll searches the cgroups for processes.
func (s *surveyor) listAll() (hasNewStep bool) {
	s.listed = time.Now()
	s.steps, s.earlierSteps = s.earlierSteps[:0], s.steps
	for _, dir := range s.dirs {
		if s.list(unix.AT_FDCWD, dir, 0, "", procs.NoTask) > 0 {
			break
		}
	}
	return slices.ContainsFunc(s.steps, func(step string) bool { return !slices.Contains(s.earlierSteps, step) })
}

// list adds the processes of a directory and of those below it, and returns how many there are.
func (s *surveyor) list(parent int, name []byte, depth int, step string, task int) (count int) {
	dir := s.reader.open(parent, name, unix.O_DIRECTORY)
	if dir < 0 {
		return 0
	}
	defer unix.Close(dir)
	s.units--
	data, _ := s.reader.buffer.readAt(dir, []byte("cgroup.procs\x00"))
	for line := range bytes.Lines(data) {
		if pid, _ := number(line); pid > 0 {
			s.survey.Add(int(pid), step, task)
			count++
		}
	}
	var stat unix.Stat_t
	if unix.Fstat(dir, &stat) != nil || stat.Nlink == 2 || depth == maxDepth {
		return count
	}
	s.reader.lister.each(dir, depth, func(child []byte) {
		step, task := step, task
		if id, ok := bytes.CutPrefix(child[:len(child)-1], []byte("step_")); ok && depth == 0 {
			step = s.noteStep(id)
		} else if id, ok := bytes.CutPrefix(child, []byte("task_")); ok && task == procs.NoTask {
			if n, ok := number(id); ok {
				task = int(n)
			}
		}
		count += s.list(dir, child, depth+1, step, task)
	})
	return count
}

// noteStep returns a step's ID as a string, which it allocates only for a new step.
func (s *surveyor) noteStep(id []byte) string {
	if i := slices.IndexFunc(s.earlierSteps, func(step string) bool { return step == string(id) }); i >= 0 {
		s.steps = append(s.steps, s.earlierSteps[i])
	} else {
		s.steps = append(s.steps, string(id))
	}
	return s.steps[len(s.steps)-1]
}

// Look reads the job's processes now, for the readings that follow, and returns them. It
// is for a tree that is not Surveyed. The only error is ErrIODenied.
func (m *Meter) Look(r *Reader) ([]*procs.Process, error) {
	s := m.surveyor
	if s == nil {
		return nil, nil
	}
	m.Read(r) // which tells whether the job has an I/O controller
	s.look()
	if s.survey.Denied() {
		return s.survey.Live(), ErrIODenied
	}
	return s.survey.Live(), nil
}
