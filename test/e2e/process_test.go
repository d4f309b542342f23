package e2e

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"strobe/internal/testenv"
)

// patience is how long anything may take on a loaded machine.
const patience = 60 * time.Second

const nobody = 65534

// process is a program in a process group of its own, which ends with the test.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr testenv.Log
	done           chan struct{}
}

// command prepares one of the built programs.
func command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(program(name), args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// shell prepares a script that finds the built programs on its PATH.
func shell(script string, args ...string) *exec.Cmd {
	cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = append(os.Environ(), "PATH="+program("")+":"+os.Getenv("PATH"))
	return cmd
}

// unprivileged has cmd run as an ordinary user.
func unprivileged(cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir = "/"
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	check(t, cmd.Start())
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // the state says how it ended
	}()
	t.Cleanup(func() {
		if p.running() {
			p.kill()
		}
		if t.Failed() && p.stderr.String() != "" {
			t.Logf("standard error of %q:\n%s", cmd.Args, &p.stderr)
		}
	})
	return p
}

// startWithInput is start for a command that stays until its input is closed.
func startWithInput(t *testing.T, cmd *exec.Cmd) (*process, io.Closer) {
	t.Helper()
	input, err := cmd.StdinPipe()
	check(t, err)
	return start(t, cmd), input
}

func (p *process) running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

func (p *process) signal(sig syscall.Signal) {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(sig))
}

func (p *process) kill() {
	_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // it may have just ended
	<-p.done
}

// expect waits for the given exit status, which is -1 for death by a signal.
func (p *process) expect(status int) *process {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.t.Fatalf("%q is still running", p.cmd.Args)
	}
	if p.cmd.ProcessState.ExitCode() != status {
		p.t.Fatalf("%q: %s, want status %d", p.cmd.Args, p.cmd.ProcessState, status)
	}
	return p
}

func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	p.expect(0)
}

// strobe returns the standard output of a command that must succeed.
func strobe(t *testing.T, args ...string) string {
	t.Helper()
	p := start(t, command("strobe", args...)).expect(0)
	p.stderr = testenv.Log{} // notes from polling would bury the log of a failure
	return p.stdout.String()
}

// fails checks that cmd exits with a status, prints no result, and says why.
func fails(t *testing.T, cmd *exec.Cmd, status int, reasons ...string) {
	t.Helper()
	p := start(t, cmd).expect(status)
	equal(t, "standard output", p.stdout.String(), "")
	contains(t, p.stderr.String(), reasons...)
}
