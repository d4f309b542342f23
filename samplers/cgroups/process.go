package cgroups

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"strobe/samplers/internal/procs"
)

// PIDs returns the group's processes, and those of the groups below it.
func (g Group) PIDs() []int {
	for _, dir := range g.Dirs() {
		if pids := g.pidsIn(dir); len(pids) > 0 {
			return pids
		}
	}
	return nil
}

func (g Group) pidsIn(path string) (pids []int) {
	r := borrowReader()
	defer r.giveBack()
	r.lister.walk(unix.AT_FDCWD, terminated(path), 0, g.daemonsAt, func(dir int, _ uint64) {
		data, _ := r.buffer.readAt(dir, []byte("cgroup.procs\x00"))
		pids = appendPIDs(pids, data)
	})
	slices.Sort(pids)
	return slices.Compact(pids)
}

// Empty reports whether the kernel has the group, with no process in it, not even a step daemon.
func (g Group) Empty() bool {
	// Unlike a search, this reaches any depth.
	events, _ := readText(filepath.Join(g.Dir(""), "cgroup.events"))
	if populated, ok := procs.Field([]byte(events), "populated "); ok {
		return populated == 0 && g.Live()
	}
	return g.Live() && len(g.PIDs()) == 0
}

func appendPIDs(pids []int, data []byte) []int {
	for line := range bytes.Lines(data) {
		if pid, _ := number(line); pid > 0 { // one in another namespace is listed as 0
			pids = append(pids, int(pid))
		}
	}
	return pids
}

// Process is what /proc/PID/stat says.
type Process struct {
	PID int
	procs.Stat
}

func (t Tree) procFile(pid int, name string) string {
	return filepath.Join(t.proc, strconv.Itoa(pid), name)
}

// Process reads a process, unless it has gone.
func (t Tree) Process(pid int) (Process, bool) {
	stat, _ := readText(t.procFile(pid, "stat"))
	p := Process{PID: pid}
	ok := p.Parse([]byte(stat))
	return p, ok
}

// ResidentBytes returns 0 for a process that has gone. Recent kernels count more exactly here than in its stat.
func (t Tree) ResidentBytes(pid int) uint64 {
	statm, _ := readText(t.procFile(pid, "statm"))
	_, rest, _ := strings.Cut(statm, " ")
	pages, _ := number([]byte(rest))
	return pages * uint64(os.Getpagesize())
}

// Executable returns the name of a process's program or, where we may not see that, its own name.
func (t Tree) Executable(p Process) string {
	if target, err := os.Readlink(t.procFile(p.PID, "exe")); err == nil {
		return filepath.Base(strings.TrimSuffix(target, " (deleted)"))
	}
	return p.Name
}

// Owner returns a process's real user ID, or "".
func (t Tree) Owner(pid int) string {
	status, _ := readText(t.procFile(pid, "status"))
	if uid, ok := procs.Field([]byte(status), "Uid:"); ok {
		return strconv.FormatUint(uid, 10)
	}
	return ""
}

// Getenv returns the value of the first of names that a process was started
// with. It keeps nothing else of the environment, and may wait for as long as
// the process is stuck in a page fault.
func (t Tree) Getenv(pid int, names ...string) (value string) {
	values := t.Environment(pid, names...)
	for _, name := range names {
		value = cmp.Or(value, values[name])
	}
	return value
}

// Environment returns those of the named variables that a process was started with.
func (t Tree) Environment(pid int, names ...string) map[string]string {
	file, err := os.Open(t.procFile(pid, "environ"))
	if err != nil {
		return nil
	}
	defer file.Close()
	values := map[string]string{}
	reader := bufio.NewReader(io.LimitReader(file, maxFileBytes))
	for whole := true; ; {
		entry, err := reader.ReadSlice(0)
		if err != nil && err != bufio.ErrBufferFull { //nolint:errorlint // never wrapped
			break
		}
		name, value, _ := bytes.Cut(entry, []byte("="))
		if i := slices.Index(names, string(name)); i >= 0 && whole && err == nil {
			values[names[i]] = strings.TrimSuffix(string(value), "\x00")
		}
		whole = err == nil
	}
	return values
}

// Began estimates when a group that was not seen to appear was made. A cgroup
// has no lasting time of birth: its directory's is renewed when the kernel drops
// it from a cache. So this is the start of its oldest process, if that is earlier.
func (g Group) Began(now time.Time) time.Time {
	var uptime unix.Timespec
	if unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return now
	}
	boot, began := time.Now().Add(-time.Duration(uptime.Nano())), now
	consider := func(at time.Time) {
		if at.Before(began) && at.After(boot) {
			began = at
		}
	}
	for _, dir := range g.Dirs() {
		if info, err := os.Stat(dir); err == nil {
			consider(info.ModTime())
		}
	}
	if g.Live() {
		for _, pid := range g.PIDs() {
			if p, ok := g.tree.Process(pid); ok {
				consider(boot.Add(p.Started))
			}
		}
	}
	return began
}
