package proctree

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// broadcastTime is how long a sender may take to signal one process after
// another, as batch systems and systemd do.
const broadcastTime = 20 * time.Millisecond

func catchSignals() chan os.Signal {
	caught := make(chan os.Signal, 64)
	for _, sig := range []os.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2,
		unix.SIGALRM, unix.SIGABRT, unix.SIGXCPU, unix.SIGWINCH, unix.SIGCONT,
	} {
		// Catching an ignored signal would undo nohup for the command.
		if !signal.Ignored(sig) {
			signal.Notify(caught, sig)
		}
	}
	return caught
}

// drain adds the signals that are waiting, each kind once, as the kernel would.
func drain(caught chan os.Signal, signals ...os.Signal) []os.Signal {
	for len(caught) > 0 {
		if sig := <-caught; !slices.Contains(signals, sig) {
			signals = append(signals, sig)
		}
	}
	return signals
}

// sentinel tells a signal for this process alone from one for its whole group,
// such as Ctrl-C, which the command has had already. Many programs take a
// second one as the order to abort, and Go does not say who sent a signal.
//
// It is an idle process in the group that blocks every signal, so that those
// sent to it stay listed as pending. The zero sentinel sees none.
type sentinel struct {
	pid int
	// stdin is its input, so that it ends with this process.
	stdin *os.File
}

func startSentinel() sentinel {
	path, err := exec.LookPath("cat")
	if err != nil {
		path = "/bin/cat"
	}
	input, lifeline, err := os.Pipe()
	if err != nil {
		return sentinel{}
	}
	defer input.Close()

	// A child starts with the mask of the thread that made it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, before unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	var pid int
	if err = unix.PthreadSigmask(unix.SIG_BLOCK, &all, &before); err == nil {
		pid, err = syscall.ForkExec(path, []string{"cat"}, &syscall.ProcAttr{Files: []uintptr{input.Fd(), 1, 2}})
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) // it has just worked
	}
	if err != nil {
		lifeline.Close()
		return sentinel{}
	}
	return sentinel{pid, lifeline}
}

// signalSet has bit n-1 for signal n.
type signalSet uint64

func (s signalSet) has(sig syscall.Signal) bool { return s>>(sig-1)&1 == 1 }

func (w sentinel) seen() signalSet {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", w.pid))
	_, rest, _ := strings.Cut(string(status), "\nShdPnd:\t")
	digits, _, _ := strings.Cut(rest, "\n")
	pending, _ := strconv.ParseUint(digits, 16, 64)
	return signalSet(pending)
}

func (w sentinel) stop() {
	if w.pid != 0 {
		w.stdin.Close()
		_ = unix.Kill(w.pid, unix.SIGKILL) // in case it is stopped
		_, _ = unix.Wait4(w.pid, nil, 0, nil)
	}
}
