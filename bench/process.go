package main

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

const mebibyte = 1 << 20

// process is a program that is measured. Its output goes to a file.
type process struct {
	*exec.Cmd
	log string
}

// group is the processes of one measurement, and the directory of their files.
type group struct {
	dir     string
	running []*process
	ports   map[string]bool
}

func (b *bench) newGroup() (*group, error) {
	dir, err := os.MkdirTemp(b.dir, "")
	return &group{dir: dir, ports: map[string]bool{}}, err
}

func (g *group) path(name string) string { return filepath.Join(g.dir, name) }

// freeAddress returns one on loopback that it has not returned before.
func (g *group) freeAddress() (string, error) {
	for {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		address := free.Addr().String()
		free.Close()
		if !g.ports[address] {
			g.ports[address] = true
			return address, nil
		}
	}
}

func (g *group) start(name string, cmd *exec.Cmd) (*process, error) {
	log, err := os.Create(g.path(name + ".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stderr = log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p := &process{cmd, log.Name()}
	if err = cmd.Start(); err == nil {
		g.running = append(g.running, p)
	}
	return p, err
}

// stop ends the programs in reverse, so that all rows reach the first.
func (g *group) stop() (err error) {
	for _, p := range slices.Backward(g.running) {
		err = errors.Join(err, p.stop())
	}
	return err
}

func (g *group) remove() {
	for _, p := range g.running {
		p.kill()
	}
	os.RemoveAll(g.dir)
}

func (p *process) stop() error {
	if p.ProcessState != nil {
		return nil
	}
	defer time.AfterFunc(time.Minute, func() { _ = p.Process.Kill() }).Stop()
	err := errors.Join(p.Process.Signal(syscall.SIGTERM), p.Process.Signal(syscall.SIGCONT))
	if err = errors.Join(err, p.Wait()); err != nil && p.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
		return p.explain(err)
	}
	return nil
}

func (p *process) kill() {
	if p.ProcessState == nil {
		_, _ = p.Process.Kill(), p.Wait() // it says that it was killed
	}
}

// explain adds the end of the program's output to an error.
func (p *process) explain(err error) error {
	log, _ := os.ReadFile(p.log)
	return fmt.Errorf("%s: %w\n%s", p.Path, err, log[max(0, len(log)-2000):])
}

// cpu returns the user and system time of all threads, to the nanosecond while they run.
func (p *process) cpu() time.Duration {
	if p.ProcessState != nil {
		return p.ProcessState.UserTime() + p.ProcessState.SystemTime()
	}
	return cpuOf(p.Process.Pid)
}

func cpuOf(pid int) time.Duration {
	const schedulerClock = 2
	var used unix.Timespec
	if err := unix.ClockGettime(^int32(pid)<<3|schedulerClock, &used); err != nil {
		panic(err) // a process has its clock until it is waited for
	}
	return time.Duration(used.Nano())
}

// footprint is in MiB.
type footprint struct{ peak, private float64 }

func (p *process) memory() (footprint, error) {
	proc, err := procfs.NewProc(p.Process.Pid)
	if err != nil {
		return footprint{}, err
	}
	status, err := proc.NewStatus()
	if err == nil && status.VmHWM == 0 {
		err = p.explain(errors.New("it has exited"))
	}
	return footprint{float64(status.VmHWM) / mebibyte, float64(status.RssAnon) / mebibyte}, err
}

// awaitListening returns once the process listens, and kills it if that is beyond loopback.
func (p *process) awaitListening() error {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, err := p.memory(); err != nil {
			return err
		}
		addresses, err := p.listensOn()
		if err != nil {
			return err
		}
		if slices.ContainsFunc(addresses, func(ip net.IP) bool { return !ip.IsLoopback() }) {
			p.kill()
			return fmt.Errorf("%s listens on %v, which is not loopback alone", p.Path, addresses)
		} else if len(addresses) > 0 {
			return nil
		}
	}
	return p.explain(errors.New("it does not listen"))
}

func (p *process) listensOn() (addresses []net.IP, err error) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	proc, err := fs.Proc(p.Process.Pid)
	if err != nil {
		return nil, err
	}
	open, err := proc.FileDescriptorTargets()
	if !slices.ContainsFunc(open, func(target string) bool { return strings.HasPrefix(target, "socket:") }) {
		return nil, err // the kernel's lists are slow to read
	}
	four, fourErr := fs.NetTCP() //nolint:staticcheck // netlink is faster, but not worth a dependency here
	six, _ := fs.NetTCP6()       //nolint:staticcheck // likewise; and a host may have no IPv6
	for _, socket := range slices.Concat(four, six) {
		if socket.St == unix.BPF_TCP_LISTEN && slices.Contains(open, fmt.Sprintf("socket:[%d]", socket.Inode)) {
			addresses = append(addresses, socket.LocalAddr)
		}
	}
	return addresses, errors.Join(err, fourErr)
}

func output(cmd *exec.Cmd) (string, error) {
	text, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%q: %w\n%s", cmd.Args, err, text)
	}
	return string(text), err
}
