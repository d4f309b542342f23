package harness

import (
	"context"
	"fmt"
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

	Root    *Process
	Address string
	// URL is where the root serves its pages, if it does.
	URL        string
	rootConfig string
}

// StartCluster starts a root from the programs in bin, in a directory under parent. Its file gets the given lines.
func StartCluster(bin, parent string, lines ...string) *Cluster {
	c := &Cluster{Group: NewGroup(parent), bin: bin}
	c.start(lines...)
	return c
}

// StartClusterWithHTTP is StartCluster for a root that serves its pages, to those who have tokens.
func StartClusterWithHTTP(bin, parent string, lines ...string) *Cluster {
	c := &Cluster{Group: NewGroup(parent), bin: bin}
	address := c.FreeAddress()
	c.URL = "http://" + address
	c.start(append(lines, fmt.Sprintf("http = { listen = %q, munge = false }", address))...)
	return c
}

func (c *Cluster) start(lines ...string) {
	c.Address = c.FreeAddress()
	c.rootConfig = fmt.Sprintf("store.dir = %q\n%s\n", c.Store(), strings.Join(lines, "\n"))
	Check(transport.GenerateKey(c.Key()))
	if err := Try(c.StartRoot); err != nil {
		c.Remove()
		Check(err)
	}
}

// Store returns the root's directory.
func (c *Cluster) Store() string { return c.Path("store") }

// Key returns the path of the cluster key.
func (c *Cluster) Key() string { return c.Path("key") }

// StartRoot starts the root again.
func (c *Cluster) StartRoot() { c.Root = c.startAggregator("root", c.Address, c.rootConfig) }

// StartRelay returns the address that it listens on.
func (c *Cluster) StartRelay(upstream, rules string) (*Process, string) {
	address := c.FreeAddress()
	return c.startAggregator("relay", address, fmt.Sprintf("upstream.addresses = [%q]\n%s", upstream, rules)), address
}

func (c *Cluster) startAggregator(name, address, config string) *Process {
	p := c.startWith(name, fmt.Sprintf("aggregator.name = %q\naggregator.listen = %q\n%s", name, address, config), "strobe", "aggregate")
	p.AwaitListening()
	return p
}

// StartNode starts a strobed that reads the files under root, and whose socket is c.Path(name). Its file gets the given lines.
func (c *Cluster) StartNode(name, root, upstream string, lines ...string) *Process {
	return c.startWith(name, fmt.Sprintf("node = { name = %q, root = %q, state_dir = %q, socket = %q }\nupstream.addresses = [%q]\n%s\n",
		name, root, c.Path(name+".state"), c.Path(name), upstream, strings.Join(lines, "\n")), "strobed")
}

func (c *Cluster) startWith(name, config, program string, args ...string) *Process {
	file := c.WriteFile(name+".toml", fmt.Sprintf("security.key_file = %q\n%s", c.Key(), config))
	return c.Start(name, exec.Command(filepath.Join(c.bin, program), append(args, "--config", file)...))
}

// Compact does all the archiving, compaction and rolling up that the stopped
// root has left, and returns the CPU time that this took.
func (c *Cluster) Compact() time.Duration {
	cmd := exec.Command(filepath.Join(c.bin, "strobe"), "store", "compact", "--data", c.Store())
	Output(cmd)
	return (&Process{Cmd: cmd}).CPU()
}

// BytesIn returns the size of the store's parts whose names begin with prefix.
func (c *Cluster) BytesIn(prefix string) (bytes float64) {
	for _, usage := range Must(store.Sizes(c.Store())) {
		if strings.HasPrefix(usage.Part, prefix) {
			bytes += float64(usage.Bytes)
		}
	}
	return bytes
}

// Scan shows visit the rows that a query finds in each of the sets.
func (c *Cluster) Scan(q store.Query, sets []string, visit func(*metric.Series)) {
	reader := Must(store.OpenReader(c.Store()))
	for _, set := range sets {
		q.Set = set
		for series, err := range reader.Scan(context.Background(), q) {
			Check(err)
			visit(series)
		}
	}
}
