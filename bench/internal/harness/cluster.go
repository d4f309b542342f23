package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"strobe/metric"
	"strobe/store"
	"strobe/transport"
)

// Cluster is the built programs on loopback, with a root and a key for TLS.
type Cluster struct {
	*Group
	bin string

	Root       *Process
	Address    string
	rootConfig string
}

// StartCluster starts a root from the programs in bin, in a directory under parent. Its file gets the given lines.
func StartCluster(bin, parent string, lines ...string) (*Cluster, error) {
	g, err := NewGroup(parent)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Group: g, bin: bin}
	c.rootConfig = fmt.Sprintf("store.dir = %q\n%s\n", c.Store(), strings.Join(lines, "\n"))
	if c.Address, err = c.FreeAddress(); err == nil {
		err = transport.GenerateKey(c.Key())
	}
	if err == nil {
		err = c.StartRoot()
	}
	if err != nil {
		c.Remove()
	}
	return c, err
}

// Store returns the root's directory.
func (c *Cluster) Store() string { return c.Path("store") }

// Key returns the path of the cluster key.
func (c *Cluster) Key() string { return c.Path("key") }

// StartRoot starts the root again.
func (c *Cluster) StartRoot() (err error) {
	c.Root, err = c.startAggregator("root", c.Address, c.rootConfig)
	return err
}

// StartRelay returns the address that it listens on.
func (c *Cluster) StartRelay(upstream, rules string) (*Process, string, error) {
	address, err := c.FreeAddress()
	if err != nil {
		return nil, "", err
	}
	relay, err := c.startAggregator("relay", address, fmt.Sprintf("upstream.addresses = [%q]\n%s", upstream, rules))
	return relay, address, err
}

func (c *Cluster) startAggregator(name, address, config string) (*Process, error) {
	p, err := c.startWith(name, fmt.Sprintf("aggregator.name = %q\naggregator.listen = %q\n%s", name, address, config), "strobe", "aggregate")
	if err != nil {
		return nil, err
	}
	return p, p.AwaitListening()
}

// StartNode starts a strobed that reads the files under root, and whose socket is c.Path(name). Its file gets the given lines.
func (c *Cluster) StartNode(name, root, upstream string, lines ...string) (*Process, error) {
	return c.startWith(name, fmt.Sprintf("node = { name = %q, root = %q, state_dir = %q, socket = %q }\nupstream.addresses = [%q]\n%s\n",
		name, root, c.Path(name+".state"), c.Path(name), upstream, strings.Join(lines, "\n")), "strobed")
}

func (c *Cluster) startWith(name, config, program string, args ...string) (*Process, error) {
	file := c.Path(name + ".toml")
	if err := os.WriteFile(file, fmt.Appendf(nil, "security.key_file = %q\n%s", c.Key(), config), 0o600); err != nil {
		return nil, err
	}
	return c.Start(name, exec.Command(filepath.Join(c.bin, program), append(args, "--config", file)...))
}

// Compact does all the archiving, compaction and rolling up that the stopped
// root has left, and returns the CPU time that this took.
func (c *Cluster) Compact() (time.Duration, error) {
	cmd := exec.Command(filepath.Join(c.bin, "strobe"), "store", "compact", "--data", c.Store())
	if _, err := Output(cmd); err != nil {
		return 0, err
	}
	return (&Process{Cmd: cmd}).CPU(), nil
}

// BytesIn returns the size of the store's parts whose names begin with prefix.
func (c *Cluster) BytesIn(prefix string) (bytes float64, err error) {
	parts, err := store.Sizes(c.Store())
	for _, usage := range parts {
		if strings.HasPrefix(usage.Part, prefix) {
			bytes += float64(usage.Bytes)
		}
	}
	return bytes, err
}

// Scan shows visit the rows that a query finds in each of the sets.
func (c *Cluster) Scan(q store.Query, sets []string, visit func(*metric.Series)) error {
	reader, err := store.OpenReader(c.Store())
	if err != nil {
		return err
	}
	for _, set := range sets {
		q.Set = set
		for series, err := range reader.Scan(context.Background(), q) {
			if err != nil {
				return err
			}
			visit(series)
		}
	}
	return nil
}
