// Package harness starts, measures and stops the programs of a benchmark.
//
// A measurement is written like a test, and runs under Try. If a step fails, the
// measurement ends there, as at t.Fatal, and its deferred calls tidy up.
package harness

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Process is a program that is measured. Its output goes to a file.
type Process struct {
	*exec.Cmd
	log string
}

// Group is the processes of one measurement, and the directory of their files.
type Group struct {
	Dir     string
	running []*Process
	ports   map[string]bool
}

// NewGroup makes a directory under parent.
func NewGroup(parent string) *Group {
	return &Group{Dir: Must(os.MkdirTemp(parent, "")), ports: map[string]bool{}}
}

// Path returns that of a file in the directory.
func (g *Group) Path(name string) string { return filepath.Join(g.Dir, name) }

// WriteFile makes a file in the directory, and returns its path.
func (g *Group) WriteFile(name, text string) string {
	Check(os.WriteFile(g.Path(name), []byte(text), 0o600))
	return g.Path(name)
}

// FreeAddress returns one on loopback that it has not returned before.
func (g *Group) FreeAddress() string {
	for {
		free := Must(net.Listen("tcp", "127.0.0.1:0"))
		address := free.Addr().String()
		free.Close()
		if !g.ports[address] {
			g.ports[address] = true
			return address
		}
	}
}

// Start runs a program, which is killed if this thread ends.
func (g *Group) Start(name string, cmd *exec.Cmd) *Process {
	log := Must(os.Create(g.Path(name + ".log")))
	defer log.Close()
	cmd.Stderr = log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Check(cmd.Start())
	p := &Process{cmd, log.Name()}
	g.running = append(g.running, p)
	return p
}

// Stop ends the programs in reverse, so that all rows reach the first.
func (g *Group) Stop() {
	var err error
	for _, p := range slices.Backward(g.running) {
		err = errors.Join(err, p.stop())
	}
	Check(err)
}

// Remove kills the programs and deletes the directory.
func (g *Group) Remove() {
	for _, p := range g.running {
		p.Kill()
	}
	os.RemoveAll(g.Dir)
}

func (p *Process) stop() error {
	if p.ProcessState != nil {
		return nil
	}
	defer time.AfterFunc(time.Minute, func() { _ = p.Process.Kill() }).Stop()
	err := errors.Join(p.Process.Signal(syscall.SIGTERM), p.Process.Signal(syscall.SIGCONT))
	if err = errors.Join(err, p.Wait()); err != nil && p.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
		return p.Explain(err)
	}
	return nil
}

// Kill does nothing if the program has ended.
func (p *Process) Kill() {
	if p.ProcessState == nil {
		_, _ = p.Process.Kill(), p.Wait() // it says that it was killed
	}
}

// SetRunning suspends the program, or lets it go on.
func (p *Process) SetRunning(running bool) {
	signal := syscall.SIGSTOP
	if running {
		signal = syscall.SIGCONT
	}
	Check(p.Process.Signal(signal))
}

// Explain adds the end of the program's output to an error.
func (p *Process) Explain(err error) error {
	log, _ := os.ReadFile(p.log)
	return fmt.Errorf("%s: %w\n%s", p.Path, err, log[max(0, len(log)-2000):])
}

// CPU returns the user and system time of all threads, to the nanosecond while they run.
func (p *Process) CPU() time.Duration {
	if p.ProcessState != nil {
		return p.ProcessState.UserTime() + p.ProcessState.SystemTime()
	}
	const schedulerClock = 2
	var used unix.Timespec
	if err := unix.ClockGettime(^int32(p.Process.Pid)<<3|schedulerClock, &used); err != nil {
		panic(err) // a process has its clock until it is waited for
	}
	return time.Duration(used.Nano())
}

// Footprint is in MiB.
type Footprint struct{ Peak, Private float64 }

// Memory fails if the program has ended.
func (p *Process) Memory() (Footprint, error) {
	proc, err := procfs.NewProc(p.Process.Pid)
	if err != nil {
		return Footprint{}, err
	}
	status, err := proc.NewStatus()
	if err == nil && status.VmHWM == 0 {
		err = p.Explain(errors.New("it has exited"))
	}
	return Footprint{float64(status.VmHWM) / (1 << 20), float64(status.RssAnon) / (1 << 20)}, err
}

// AwaitListening returns once the process listens, and kills it if that is beyond loopback.
func (p *Process) AwaitListening() {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		Must(p.Memory()) // which fails if it has exited
		addresses := p.listensOn()
		if slices.ContainsFunc(addresses, func(ip net.IP) bool { return !ip.IsLoopback() }) {
			p.Kill()
			Failf("%s listens on %v, which is not loopback alone", p.Path, addresses)
		}
		if len(addresses) > 0 {
			return
		}
	}
	Check(p.Explain(errors.New("it does not listen")))
}

func (p *Process) listensOn() (addresses []net.IP) {
	fs := Must(procfs.NewDefaultFS())
	proc := Must(fs.Proc(p.Process.Pid))
	open := Must(proc.FileDescriptorTargets())
	if !slices.ContainsFunc(open, func(target string) bool { return strings.HasPrefix(target, "socket:") }) {
		return nil // the kernel's lists are slow to read
	}
	four := Must(fs.NetTCP()) //nolint:staticcheck // netlink is faster, but not worth a dependency here
	six, _ := fs.NetTCP6()    //nolint:staticcheck // likewise; and a host may have no IPv6
	for _, socket := range slices.Concat(four, six) {
		if socket.St == unix.BPF_TCP_LISTEN && slices.Contains(open, fmt.Sprintf("socket:[%d]", socket.Inode)) {
			addresses = append(addresses, socket.LocalAddr)
		}
	}
	return addresses
}

// Output runs a command, and returns all that it prints.
func Output(cmd *exec.Cmd) string {
	text, err := cmd.CombinedOutput()
	if err != nil {
		Failf("%q: %w\n%s", cmd.Args, err, text)
	}
	return string(text)
}

// Await calls try until it succeeds, for a minute at most, and returns its last error.
func Await(try func() error) error {
	err := try()
	for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline); err = try() {
		time.Sleep(5 * time.Millisecond)
	}
	return err
}
