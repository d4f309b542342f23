package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"strobe/transport"
)

// cluster is real programs on loopback that share a key. One link has a proxy
// on it, which counts the bytes.
type cluster struct {
	bin, dir string
	proxy    net.Listener
	up, down counter
	daemon   *exec.Cmd
	running  []*exec.Cmd
}

type counter struct{ atomic.Int64 }

func (c *counter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

// startCluster starts a root behind the proxy, and then calls more.
func startCluster(bin string, more func(*cluster) error) (c *cluster, err error) {
	c = &cluster{bin: bin}
	if c.dir, err = os.MkdirTemp("", "strobe-bench-"); err != nil {
		return nil, err
	}
	if err = c.startRoot(); err == nil {
		err = more(c)
	}
	if err != nil {
		c.remove()
		return nil, err
	}
	return c, nil
}

func (c *cluster) store() string { return filepath.Join(c.dir, "store") }
func (c *cluster) key() string   { return filepath.Join(c.dir, "key") }

func (c *cluster) startRoot() (err error) {
	if c.proxy, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return err
	}
	if err := transport.GenerateKey(c.key()); err != nil {
		return err
	}
	address, err := c.startAggregator("root", fmt.Sprintf("store.dir = %q\n", c.store()))
	go c.forward(address)
	return err
}

// startAggregator returns the address that it listens on.
func (c *cluster) startAggregator(name, config string) (string, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	address := free.Addr().String()
	free.Close()
	_, err = c.startWith(name, fmt.Sprintf("aggregator = { name = %q, listen = %q }\n%s", name, address, config), "strobe", "aggregate")
	return address, err
}

// withNode adds a strobed that reads the basic sets under root.
func withNode(root string) func(*cluster) error {
	return func(c *cluster) (err error) {
		c.daemon, err = c.startWith("node", fmt.Sprintf(`node = { name = "bench", root = %q, state_dir = %q, socket = %q }
sampling = { interval = %q, only = ["cpu", "meminfo", "vmstat", "netdev", "diskstats", "loadavg"] }
upstream.addresses = [%q]
`, root, c.dir, filepath.Join(c.dir, "socket"), interval, c.proxy.Addr()), "strobed")
		return err
	}
}

func (c *cluster) startWith(name, config, program string, args ...string) (*exec.Cmd, error) {
	file := filepath.Join(c.dir, name+".toml")
	if err := os.WriteFile(file, fmt.Appendf(nil, "security.key_file = %q\n%s", c.key(), config), 0o600); err != nil {
		return nil, err
	}
	cmd := exec.Command(filepath.Join(c.bin, program), append(args, "--config", file)...)
	return cmd, c.start(cmd)
}

func (c *cluster) forward(address string) {
	pass := func(to, from net.Conn, count *counter) {
		_, _ = io.Copy(io.MultiWriter(count, to), from) // ends when either side closes
		to.Close()
	}
	for {
		near, err := c.proxy.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", address)
		if err != nil { // the root is still starting, and the peer will try again
			near.Close()
			continue
		}
		go pass(far, near, &c.up)
		go pass(near, far, &c.down)
	}
}

func (c *cluster) start(cmd *exec.Cmd) error {
	cmd.Stderr, cmd.SysProcAttr = new(bytes.Buffer), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	err := cmd.Start()
	if err == nil {
		c.running = append(c.running, cmd)
	}
	return err
}

// stop ends the programs, the root last, so that all rows reach the store.
func (c *cluster) stop() (err error) {
	for _, cmd := range slices.Backward(c.running) {
		if stopErr := errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); stopErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w\n%s", cmd.Path, stopErr, cmd.Stderr))
		}
	}
	c.running = nil
	return err
}

func (c *cluster) remove() {
	if err := c.stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	if c.proxy != nil {
		c.proxy.Close()
	}
	os.RemoveAll(c.dir)
}

// cpuTime returns the user and system time of all of a process's threads, to the nanosecond.
func cpuTime(cmd *exec.Cmd) (time.Duration, error) {
	const schedulerClock = 2
	var used unix.Timespec
	err := unix.ClockGettime(^int32(cmd.Process.Pid)<<3|schedulerClock, &used)
	return time.Duration(used.Nano()), err
}

func memory(cmd *exec.Cmd) (peakMiB, privateMiB float64, err error) {
	proc, err := procfs.NewProc(cmd.Process.Pid)
	if err != nil {
		return 0, 0, err
	}
	status, err := proc.NewStatus()
	return float64(status.VmHWM) / (1 << 20), float64(status.RssAnon) / (1 << 20), err
}
