// Package proctree runs a command, and measures it together with all that it starts.
package proctree

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Tree is a running command and its descendants.
//
// This process becomes their subreaper, so that those whose parent exits stay
// in the tree. The kernel hands such orphans to the main thread, and that is
// what tells them from any helper that another thread has started. So Start and
// Wait must be called on the main thread.
type Tree struct {
	job     string
	pid     int
	signals chan os.Signal

	// mu keeps a reading from seeing a child's time both as its own and as reaped.
	mu     sync.Mutex
	reaped time.Duration
	cpu    cpuLedger
	walker walker
	memory memoryShares
}

// Start starts a command with this process's streams, environment and process
// group. Its rows are those of the given job.
func Start(job string, args []string) (*Tree, error) {
	path, err := exec.LookPath(args[0])
	if err != nil {
		return nil, err
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, os.NewSyscallError("prctl", err)
	}
	t := &Tree{job: job, signals: make(chan os.Signal, 64)}
	for _, sig := range []os.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2,
		unix.SIGALRM, unix.SIGABRT, unix.SIGXCPU, unix.SIGWINCH, unix.SIGCONT,
	} {
		// Catching an ignored signal would undo nohup for the command.
		if !signal.Ignored(sig) {
			signal.Notify(t.signals, sig)
		}
	}
	attributes := &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}}
	t.pid, err = syscall.ForkExec(path, args, attributes)
	if errors.Is(err, syscall.ENOEXEC) { // a script with no #! line, which a shell would run
		t.pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", path}, args[1:]...), attributes)
	}
	if err != nil {
		signal.Stop(t.signals)
		return nil, &exec.Error{Name: args[0], Err: err}
	}
	return t, nil
}

// Wait passes signals on until the command exits, and returns its status as a
// shell would. Signals stay caught, so that a second Ctrl-C does not lose the
// measurements.
func (t *Tree) Wait() int {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	defer signal.Stop(exits)
	for {
		if status, exited := t.reap(); exited {
			return status
		}
		select {
		case <-exits:
		case sig := <-t.signals:
			if !cameFromTerminal(sig) {
				_ = unix.Kill(t.pid, sig.(syscall.Signal)) // unreaped, so the ID is still the command's
			}
		}
	}
}

func (t *Tree) reap() (code int, exited bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		var status unix.WaitStatus
		var usage unix.Rusage
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WNOTHREAD, &usage)
		if err != nil || pid == 0 {
			return code, exited
		}
		t.reaped += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		if pid == t.pid {
			if code, exited = status.ExitStatus(), true; status.Signaled() {
				code = 128 + int(status.Signal())
			}
		}
	}
}

// cameFromTerminal reports whether the command has most likely had the signal
// already: a terminal sends these to its whole foreground group, and many
// programs take a second interrupt as the order to abort.
func cameFromTerminal(sig os.Signal) bool {
	if sig != unix.SIGINT && sig != unix.SIGQUIT && sig != unix.SIGWINCH {
		return false
	}
	for fd := range 3 {
		if group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP); err == nil && int(group) == unix.Getpgrp() {
			return true
		}
	}
	return false
}
