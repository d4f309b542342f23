package procs

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"strobe/samplers/internal/source"
)

// NoTask is the Task of a process that is in no task's cgroup.
const NoTask = -1

// Process is one of a job's, as it was at the last Read.
type Process struct {
	Stat
	PID int
	// Step and Task are what its cgroup says, if anything.
	Step string
	Task int
	// PeakBytes is the most that it has had resident, less the files that it has mapped.
	PeakBytes uint64

	// mark is the kernel's VmHWM, which includes mapped files, and mapped the most that those were seen to take.
	mark, mapped uint64
	// markedAt is the number of faults at which those were read. Only a fault can raise them.
	markedAt uint64
	// parentAsked is the last parent outside the job that was looked at.
	parentAsked int
	// statFile and ioFile are read at every look.
	statFile, ioFile keptFile
	ioAccount
}

// Marks is what the processes' own high-water marks show of the time between two readings.
type Marks struct {
	// Largest is the highest PeakBytes. Released is how far the processes whose
	// marks rose have since fallen below them, all together.
	Largest, Released uint64
}

// Survey follows processes from when they are added until they have been reaped. Its
// reads may wait for a process, so it does not belong on a tick. It is for one goroutine at a time.
type Survey struct {
	proc  string
	byPID map[int]*Process
	// live has parents before their children, unless there are new ones.
	live    []*Process
	hasNew  bool
	ledger  ioLedger
	ends    int
	blocked blockedTime
	// highest and highestMapped are the greatest VmHWM so far, and the part of it that was files.
	highest, highestMapped uint64
	path, buffer           []byte
	allowance              *source.Allowance
}

// NewSurvey returns a Survey of no processes yet, under a directory such as /proc.
func NewSurvey(proc string) *Survey {
	// The longest of the files, status, has up to 3 kB with the CPU masks of a large node.
	return &Survey{proc: proc, byPID: map[int]*Process{}, buffer: make([]byte, 4096), allowance: allowanceFor(proc)}
}

// Add says that a process is the job's.
func (s *Survey) Add(pid int, step string, task int) {
	p := s.byPID[pid]
	if p == nil {
		p = &Process{PID: pid}
		if !s.readStat(pid, &p.Stat) {
			return
		}
		s.byPID[pid], s.live, s.hasNew = p, append(s.live, p), true
	}
	p.Step, p.Task = step, task
}

// Live returns the processes that the last Read found. They are good until the next.
func (s *Survey) Live() []*Process { return s.live }

// Ends returns a count that rises when any of the processes or their children ends.
func (s *Survey) Ends() int { return s.ends }

// HighestMark returns the greatest VmHWM that was seen, and how much of it was mapped files.
func (s *Survey) HighestMark() (bytes, mapped uint64) { return s.highest, s.highestMapped }

// Read reads all the processes, and with withIO also what they have read and written.
func (s *Survey) Read(withIO bool) (marks Marks) {
	s.addStepDaemons()
	if s.hasNew {
		slices.SortFunc(s.live, func(a, b *Process) int { return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.PID, b.PID)) })
		s.hasNew = false
	}
	for _, p := range s.live {
		p.heir = s.heirOf(p)
	}
	s.live = slices.DeleteFunc(s.live, func(p *Process) bool {
		if !s.update(p, withIO) {
			s.closeFiles(p)
			s.ends++
			s.ledger.close(&p.ioAccount)
			delete(s.byPID, p.PID)
			return true
		}
		if p.faults != p.markedAt || p.mark == 0 {
			marks.Released += s.readMark(p)
		}
		marks.Largest = max(marks.Largest, p.PeakBytes)
		return false
	})
	s.ledger.settle(s.live)
	s.blocked.observe(s.live, time.Now())
	return marks
}

func (s *Survey) heirOf(p *Process) *ioAccount {
	if parent := s.byPID[p.parent]; parent != nil && parent.Started <= p.Started {
		return &parent.ioAccount
	}
	return &s.ledger.outside
}

// addStepDaemons follows the daemons that wait for a step's tasks, wherever their
// cgroup is. They serve one step each, and inherit its tasks' last totals.
func (s *Survey) addStepDaemons() {
	for _, p := range s.live {
		if p.parent == p.parentAsked || s.byPID[p.parent] != nil || p.IsLauncher() {
			continue
		}
		p.parentAsked = p.parent
		var parent Stat
		if !s.readStat(p.parent, &parent) || parent.Name != StepDaemon {
			continue
		}
		status, _ := s.readFile(p.parent, "status")
		if uid, ok := Field(status, "Uid:"); ok && uid == 0 {
			s.Add(p.parent, p.Step, NoTask)
		}
	}
}

// update reports whether a process is still there. Its I/O is read first, so that
// the file read next vouches that it was this process's, and not yet its parent's.
func (s *Survey) update(p *Process, withIO bool) bool {
	var total IO
	var err error
	var counted bool
	if withIO {
		var data []byte
		data, err = s.reread(&p.ioFile, p.PID, "io")
		total, counted = parseIO(data)
	}
	now := p.Stat
	data, _ := s.reread(&p.statFile, p.PID, "stat")
	if !now.Parse(data) || now.reaped || now.Started != p.Started {
		return false
	}
	if now.childFaults != p.childFaults {
		s.ends++
	}
	if now.Name != p.Name { // it has started another program, with files of its own
		p.mapped = 0
	}
	p.Stat = now
	if counted {
		p.advance(total)
	}
	if !p.IsLauncher() {
		s.ledger.known = s.ledger.known || counted
		s.ledger.denied = s.ledger.denied || p.ResidentBytes > 0 && isDenial(err)
	}
	return true
}

func isDenial(err error) bool { return errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM) }

// readMark returns how far a process has fallen below its mark, if that is new.
func (s *Survey) readMark(p *Process) (released uint64) {
	status, _ := s.readFile(p.PID, "status")
	bytesOf := func(key string) uint64 {
		kib, _ := Field(status, key)
		return kib << 10
	}
	mark, mapped := bytesOf("VmHWM:"), bytesOf("RssFile:")
	if mark == 0 { // it is exiting
		return 0
	}
	if mark < p.mark { // only a new program lowers it
		p.mapped = 0
	}
	changed := mark != p.mark
	p.mark, p.mapped, p.markedAt = mark, max(p.mapped, mapped), p.faults
	if mark >= s.highest {
		s.highest, s.highestMapped = mark, p.mappedAtPeak()
	}
	if !changed {
		return 0
	}
	p.PeakBytes = max(p.PeakBytes, Excess(mark, p.mappedAtPeak()))
	return Excess(Excess(mark, p.mapped), Excess(bytesOf("VmRSS:"), mapped))
}

// mappedAtPeak returns how much of its mark is taken to be files. It errs low, so that the peak
// errs high: a program touches more of its libraries after its peak, and the kernel's counts lag.
func (p *Process) mappedAtPeak() uint64 {
	const margin = 1 << 20
	return Excess(p.mapped, margin)
}

func (s *Survey) readStat(pid int, stat *Stat) bool {
	data, _ := s.readFile(pid, "stat")
	return stat.Parse(data) && !stat.reaped
}
