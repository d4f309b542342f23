package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"strobe/internal/testenv/servers"
)

const (
	onlyLoadavg = "[sampling]\ninterval = '50ms'\nonly = ['loadavg']\n"
	basicSets   = "only = ['cpu', 'meminfo', 'vmstat', 'netdev', 'diskstats', 'loadavg']\n"
)

// cluster is a root and its nodes, on loopback. Its fields apply to the programs started next.
type cluster struct {
	t                *testing.T
	dir, store       string
	listen, upstream string
	security         string
	// tree is where nodes find proc and sys.
	tree string
}

func newCluster(t *testing.T) *cluster {
	dir, address := tempDir(t), reservePort(t)
	return &cluster{t: t, dir: dir, store: filepath.Join(dir, "store"), listen: address, upstream: address, tree: "/"}
}

// reservePort returns an address for an aggregator.
func reservePort(t *testing.T) string { return fmt.Sprint("127.0.0.1:", servers.ReservePort(t)) }

func (c *cluster) useNewKey() {
	path := filepath.Join(tempDir(c.t), "cluster.key")
	strobe(c.t, "keygen", path)
	c.security = fmt.Sprintf("[security]\nkey_file = %q\n", path)
}

// rootConfig writes a file, in which more continues the [store] section.
func (c *cluster) rootConfig(more string) string {
	return write(c.t, tempDir(c.t), "root.toml", fmt.Sprintf(
		"%s[aggregator]\nlisten = %q\n[store]\ndir = %q\nformats = ['parquet', 'csv']\n%s", c.security, c.listen, c.store, more))
}

// nodeConfig writes a file, in which more continues the [upstream] section.
func (c *cluster) nodeConfig(name, more string) string {
	return write(c.t, tempDir(c.t), "node.toml", fmt.Sprintf(
		"%s[node]\nname = %q\ncluster = 'alpha'\nroot = %q\nstate_dir = %q\nsocket = %q\n[upstream]\naddresses = [%q]\n%s",
		c.security, name, c.tree, filepath.Join(c.dir, name), c.socket(name), c.upstream, more))
}

func (c *cluster) socket(node string) string { return filepath.Join(c.dir, node+".sock") }

func (c *cluster) startRoot(more string) *process {
	c.t.Helper()
	root := start(c.t, command("strobe", "aggregate", "--config", c.rootConfig(more)))
	root.stderr.Await(c.t, "msg=listening")
	return root
}

func (c *cluster) startNode(name, more string) *process {
	c.t.Helper()
	node := start(c.t, command("strobed", "--config", c.nodeConfig(name, more)))
	node.stderr.Await(c.t, "msg=sampling")
	return node
}

func (c *cluster) job(node string, args ...string) {
	c.t.Helper()
	equal(c.t, "output of strobe job", strobe(c.t, slices.Concat([]string{"job"}, args, []string{"--socket", c.socket(node)})...), "")
}

func query(t *testing.T, store, set string, flags ...string) []row {
	t.Helper()
	return parseCSV(t, strobe(t, append([]string{"query", "--data", store, "--set", set, "--format", "csv"}, flags...)...))
}

func (c *cluster) query(set string, flags ...string) []row {
	c.t.Helper()
	return query(c.t, c.store, set, flags...)
}

// awaitFreshRows returns once the store has three rows of ticks that are yet to come.
func (c *cluster) awaitFreshRows(set string, flags ...string) {
	c.t.Helper()
	flags = append(flags, "--from", time.Now().UTC().Format(time.RFC3339Nano))
	eventually(c.t, "new rows of "+set, func() bool { return len(c.query(set, flags...)) >= 3 })
}

func (c *cluster) files(format, set string) []string {
	paths, err := filepath.Glob(filepath.Join(c.store, format, set, "date=*", "*."+format))
	check(c.t, err)
	return paths
}

// csvRows returns what the CSV files of a stopped root hold.
func (c *cluster) csvRows(set string) (rows []row) {
	c.t.Helper()
	for _, path := range c.files("csv", set) {
		rows = append(rows, parseCSV(c.t, read(c.t, path))...)
	}
	return rows
}

// snapshot returns the name, time and content of every file in the store.
func (c *cluster) snapshot() map[string]string {
	files := map[string]string{}
	check(c.t, filepath.Walk(c.store, func(path string, info os.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			files[path] = info.ModTime().String() + read(c.t, path)
		}
		return err
	}))
	return files
}

// fakeTree returns a node's files, as few as loadavg and meminfo need.
func fakeTree(t *testing.T) string {
	dir := tempDir(t)
	write(t, dir, "proc/loadavg", "1.50 1.00 0.25 2/300 4000\n")
	write(t, dir, "proc/meminfo", "MemTotal: 1000 kB\nMemFree: 100 kB\nMemAvailable: 250 kB\n")
	return dir
}

func linesWith(text, part string) (lines []string) {
	for line := range strings.Lines(text) {
		if strings.Contains(line, part) {
			lines = append(lines, line)
		}
	}
	return lines
}
