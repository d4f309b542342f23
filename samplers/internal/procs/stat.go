// Package procs follows the processes of one job through /proc: their memory,
// their own high-water marks, and the I/O of all that have ever been among them.
package procs

import (
	"bytes"
	"os"
	"time"

	"strobe/samplers/internal/source"
)

// StepDaemon is the name of the process that Slurm runs for each step.
const StepDaemon = "slurmstepd"

// NameBytes is as much of a program's name as the kernel keeps.
const NameBytes = 15

// jiffy is the unit of times in /proc, on every architecture that we build for.
const jiffy = 10 * time.Millisecond

// Stat is what /proc/PID/stat says.
type Stat struct {
	// Name has at most NameBytes.
	Name string
	CPU  time.Duration
	// Started counts from the boot.
	Started                time.Duration
	Threads, ResidentBytes uint64

	parent int
	// faults are its own page faults, and childFaults those of the children that it has waited for.
	faults, childFaults uint64
	// reaped means that its parent has taken over its totals.
	reaped bool
	// blocked means that its main thread is in uninterruptible sleep, as in a wait for a disk.
	blocked bool
}

// Parse reads the file's content, and reports whether it is whole. It allocates only if the name has changed.
func (s *Stat) Parse(data []byte) bool {
	// These are positions among the fields after the name.
	const state, parent, minorFaults, childMinorFaults, majorFaults = 0, 1, 7, 8, 9
	const userTime, systemTime, threads, startTime, residentPages = 11, 12, 17, 19, 21
	open, end := bytes.IndexByte(data, '('), bytes.LastIndexByte(data, ')')
	if open < 0 || end < open {
		return false
	}
	var fields [residentPages + 1][]byte
	source.SplitFields(fields[:], data[end+1:])
	if len(fields[startTime]) == 0 {
		return false
	}
	number := func(field int) uint64 {
		value, _ := source.ParseUint(fields[field])
		return value
	}
	if name := data[open+1 : end]; s.Name != string(name) {
		s.Name = string(name)
	}
	s.CPU, s.Started = time.Duration(number(userTime)+number(systemTime))*jiffy, time.Duration(number(startTime))*jiffy
	s.Threads, s.ResidentBytes = number(threads), number(residentPages)*uint64(os.Getpagesize())
	s.parent, s.reaped = int(number(parent)), string(fields[state]) == "X"
	s.blocked = string(fields[state]) == "D"
	s.faults, s.childFaults = number(minorFaults)+number(majorFaults), number(childMinorFaults)
	return true
}

// IsLauncher reports whether the process has the name of one that a scheduler keeps beside a job's own.
func (s Stat) IsLauncher() bool { return s.Name == StepDaemon || s.Name == "flux-imp" }

// Field returns the number after key in the first line that begins with it.
func Field(data []byte, key string) (uint64, bool) {
	for at := 0; ; at++ {
		skipped := bytes.Index(data[at:], []byte(key))
		if skipped < 0 {
			return 0, false
		}
		at += skipped
		if at == 0 || data[at-1] == '\n' {
			digits, _ := source.CutDigits(bytes.TrimLeft(data[at+len(key):], " \t"))
			return source.ParseUint(digits)
		}
	}
}

// Excess returns by how much a is above b, or 0.
func Excess(a, b uint64) uint64 { return a - min(a, b) }
