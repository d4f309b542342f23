package main

import (
	"context"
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

	"strobe/metric"
	"strobe/store"
	"strobe/transport"
)

// cluster is a real root and real daemons, with TLS on loopback.
type cluster struct {
	bin, dir, address string
	root              *exec.Cmd
	running           []*exec.Cmd
}

func startCluster(bin, dir string) (*cluster, error) {
	c := &cluster{bin: bin, dir: dir}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return c, err
	}
	c.address = free.Addr().String()
	if err := errors.Join(free.Close(), os.Mkdir(dir, 0o700), transport.GenerateKey(c.path("key"))); err != nil {
		return c, err
	}
	c.root, err = c.start("root", fmt.Sprintf("aggregator.listen = %q\nstore.dir = %q\n", c.address, c.path("store")), "strobe", "aggregate")
	return c, err
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }

// startNode returns once the daemon listens on c.path(name).
func (c *cluster) startNode(name, more string) (*exec.Cmd, error) {
	config := fmt.Sprintf("node = { name = %q, state_dir = '', socket = %q }\nupstream.addresses = [%q]\n%s", name, c.path(name), c.address, more)
	cmd, err := c.start(name, config, "strobed")
	if err != nil {
		return nil, err
	}
	return cmd, await(func() error {
		_, err := os.Stat(c.path(name))
		return err
	})
}

func await(try func() error) (err error) {
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if err = try(); err == nil {
			break
		}
	}
	return err
}

func (c *cluster) start(name, config, program string, args ...string) (*exec.Cmd, error) {
	file := c.path(name + ".toml")
	if err := os.WriteFile(file, fmt.Appendf(nil, "security.key_file = %q\n%s", c.path("key"), config), 0o600); err != nil {
		return nil, err
	}
	cmd := exec.Command(filepath.Join(c.bin, program), append(args, "--config", file)...)
	cmd.Stderr, cmd.SysProcAttr = new(strings.Builder), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	err := cmd.Start()
	if err == nil {
		c.running = append(c.running, cmd)
	}
	return cmd, err
}

// stop ends the programs, the root last, so that all rows reach the store.
func (c *cluster) stop() (err error) {
	for _, cmd := range slices.Backward(c.running) {
		if stopErr := errors.Join(cmd.Process.Signal(syscall.SIGCONT), cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); stopErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w\n%s", cmd.Path, stopErr, cmd.Stderr))
		}
	}
	c.running = nil
	return err
}

// scan stops the cluster, and shows the stored rows of a set.
func (c *cluster) scan(set string, visit func(*metric.Series)) error {
	if err := c.stop(); err != nil {
		return err
	}
	return c.read(store.Query{Set: set}, visit)
}

// catchUp waits until the root has stored all that the nodes have read so far,
// since a daemon that is stopped waits only briefly. It returns how long that took.
func (c *cluster) catchUp(nodes int) (time.Duration, error) {
	const patience = 2 * time.Minute
	began := time.Now()
	q := store.Query{Set: "strobed_samplers", From: metric.TimeOf(began).Add(2 * interval)}
	for ; time.Since(began) < patience; time.Sleep(500 * time.Millisecond) {
		waited, heard := time.Since(began), map[string]bool{}
		if err := c.read(q, func(s *metric.Series) { heard[s.Node] = true }); err != nil || len(heard) == nodes {
			return waited, err
		}
	}
	return 0, fmt.Errorf("the root is more than %s behind", patience)
}

func (c *cluster) read(q store.Query, visit func(*metric.Series)) error {
	reader, err := store.OpenReader(c.path("store"))
	if err != nil {
		return err
	}
	for series, err := range reader.Scan(context.Background(), q) {
		if err != nil {
			return err
		}
		visit(series)
	}
	return nil
}

func cpuTime(ended *exec.Cmd) time.Duration {
	return ended.ProcessState.UserTime() + ended.ProcessState.SystemTime()
}
