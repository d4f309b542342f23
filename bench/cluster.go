package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"strobe/bench/internal/load"
	"strobe/metric"
	"strobe/store"
	"strobe/transport"
)

// cluster is the built programs on loopback, with a root and a key for TLS.
type cluster struct {
	*group
	bin string

	root                *process
	address, rootConfig string
}

// startCluster starts a root, whose file gets the given lines.
func (b *bench) startCluster(lines ...string) (*cluster, error) {
	g, err := b.newGroup()
	if err != nil {
		return nil, err
	}
	c := &cluster{group: g, bin: b.bin}
	c.rootConfig = fmt.Sprintf("store.dir = %q\n%s\n", c.store(), strings.Join(lines, "\n"))
	if c.address, err = c.freeAddress(); err == nil {
		err = transport.GenerateKey(c.key())
	}
	if err == nil {
		err = c.startRoot()
	}
	if err != nil {
		c.remove()
	}
	return c, err
}

func (c *cluster) store() string { return c.path("store") }
func (c *cluster) key() string   { return c.path("key") }

func (c *cluster) startRoot() (err error) {
	c.root, err = c.startAggregator("root", c.address, c.rootConfig)
	return err
}

// startRelay returns the address that it listens on.
func (c *cluster) startRelay(upstream, rules string) (*process, string, error) {
	address, err := c.freeAddress()
	if err != nil {
		return nil, "", err
	}
	relay, err := c.startAggregator("relay", address, fmt.Sprintf("upstream.addresses = [%q]\n%s", upstream, rules))
	return relay, address, err
}

func (c *cluster) startAggregator(name, address, config string) (*process, error) {
	p, err := c.startWith(name, fmt.Sprintf("aggregator.name = %q\naggregator.listen = %q\n%s", name, address, config), "strobe", "aggregate")
	if err != nil {
		return nil, err
	}
	return p, p.awaitListening()
}

// startNode starts a strobed that reads the basic sets under root.
func (c *cluster) startNode(name, root string, interval time.Duration, upstream string) (*process, error) {
	if err := os.Mkdir(c.path(name), 0o700); err != nil {
		return nil, err
	}
	return c.startWith(name, fmt.Sprintf(`node = { name = %q, root = %q, state_dir = %q, socket = %q }
sampling = { interval = %q, only = ["%s"] }
upstream.addresses = [%q]
`, name, root, c.path(name), c.path(name+"/socket"), interval, strings.Join(load.BasicSets(), `", "`), upstream), "strobed")
}

func (c *cluster) startWith(name, config, program string, args ...string) (*process, error) {
	file := c.path(name + ".toml")
	if err := os.WriteFile(file, fmt.Appendf(nil, "security.key_file = %q\n%s", c.key(), config), 0o600); err != nil {
		return nil, err
	}
	return c.start(name, exec.Command(filepath.Join(c.bin, program), append(args, "--config", file)...))
}

// compact does all the archiving, compaction and rolling up that the stopped
// root has left, and returns the CPU time that this took.
func (c *cluster) compact() (time.Duration, error) {
	cmd := exec.Command(filepath.Join(c.bin, "strobe"), "store", "compact", "--data", c.store())
	if _, err := output(cmd); err != nil {
		return 0, err
	}
	return (&process{Cmd: cmd}).cpu(), nil
}

// bytesIn returns the size of the store's parts whose names begin with prefix.
func (c *cluster) bytesIn(prefix string) (bytes float64, err error) {
	parts, err := store.Sizes(c.store())
	for _, usage := range parts {
		if strings.HasPrefix(usage.Part, prefix) {
			bytes += float64(usage.Bytes)
		}
	}
	return bytes, err
}

// scan shows visit every raw row of the sets, of one node or of all.
func (c *cluster) scan(sets, nodes []string, visit func(*metric.Series)) error {
	reader, err := store.OpenReader(c.store())
	if err != nil {
		return err
	}
	for _, set := range sets {
		for series, err := range reader.Scan(context.Background(), store.Query{Set: set, Nodes: nodes}) {
			if err != nil {
				return err
			}
			visit(series)
		}
	}
	return nil
}

// checkStored compares every value in the store with what a fleet has sent.
func (c *cluster) checkStored(fleet *load.Fleet) error {
	var stored load.Tally
	err := c.scan(fleet.Sets(), nil, func(s *metric.Series) {
		for i := range s.Columns {
			stored.Add(&s.Columns[i], s.Schema.Metrics[i].Type)
		}
	})
	if sent := fleet.Sent(); err == nil && stored != sent {
		err = fmt.Errorf("the nodes sent %+v, and the store has %+v", sent, stored)
	}
	return err
}
