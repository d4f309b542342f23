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

// cluster is a real strobed and a real root on loopback, with a proxy between
// them that counts the bytes in both directions.
type cluster struct {
	dir       string
	proxy     net.Listener
	wireBytes atomic.Int64
	daemon    *exec.Cmd
	running   []*exec.Cmd
}

func startCluster(bin, root string) (c *cluster, err error) {
	c = &cluster{}
	if c.dir, err = os.MkdirTemp("", "strobe-bench-"); err != nil {
		return nil, err
	}
	if err := c.launch(bin, root); err != nil {
		c.remove()
		return nil, err
	}
	return c, nil
}

func (c *cluster) store() string { return filepath.Join(c.dir, "store") }

func (c *cluster) launch(bin, root string) (err error) {
	if c.proxy, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address := free.Addr().String()
	go c.forward(address)

	key, rootFile, nodeFile := filepath.Join(c.dir, "key"), filepath.Join(c.dir, "root.toml"), filepath.Join(c.dir, "node.toml")
	security := fmt.Sprintf("security.key_file = %q\n", key)
	rootConfig := security + fmt.Sprintf("aggregator.listen = %q\nstore.dir = %q\n", address, c.store())
	nodeConfig := security + fmt.Sprintf(`node = { name = "bench", root = %q, state_dir = %q, socket = %q }
sampling = { interval = %q, only = ["cpu", "meminfo", "vmstat", "netdev", "diskstats", "loadavg"] }
upstream.addresses = [%q]
`, root, c.dir, filepath.Join(c.dir, "socket"), interval, c.proxy.Addr())
	err = errors.Join(free.Close(), transport.GenerateKey(key),
		os.WriteFile(rootFile, []byte(rootConfig), 0o600), os.WriteFile(nodeFile, []byte(nodeConfig), 0o600))
	if err != nil {
		return err
	}
	c.daemon = exec.Command(filepath.Join(bin, "strobed"), "--config", nodeFile)
	return errors.Join(c.start(exec.Command(filepath.Join(bin, "strobe"), "aggregate", "--config", rootFile)), c.start(c.daemon))
}

func (c *cluster) forward(address string) {
	for {
		near, err := c.proxy.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", address)
		if err != nil { // the root is still starting, and strobed will try again
			near.Close()
			continue
		}
		for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
			go func() {
				_, _ = io.Copy(io.MultiWriter(c, ends[0]), ends[1]) // ends when either side closes
				ends[0].Close()
			}()
		}
	}
}

// Write counts bytes that cross the proxy.
func (c *cluster) Write(p []byte) (int, error) {
	c.wireBytes.Add(int64(len(p)))
	return len(p), nil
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
