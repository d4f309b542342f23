// Package beegfs samples a client of BeeGFS.
//
// The client module counts nothing. The servers count for each client's address,
// so a node asks them for its own figures, with the request that BeeGFS's tools use.
package beegfs

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"strobe/internal/smallsort"
	"strobe/metric"
	"strobe/samplers/internal/source"
)

// role is what a server holds.
type role int

const (
	storage role = iota
	metadata
	roles
)

// counters are the columns. Each is a sum over some positions of the lists that servers of one role keep.
var counters = []struct {
	role      role
	positions []int
	metric    metric.Metric
}{
	{storage, []int{10}, source.Counter("read", "bytes", "Bytes fetched from the servers, read-ahead included and cache hits excluded")},
	{storage, []int{12}, source.Counter("write", "bytes", "Bytes sent to the servers")},
	{storage, []int{9}, source.Counter("read", "ops", "Requests to read")},
	{storage, []int{11}, source.Counter("write", "ops", "Requests to write")},
	{storage, []int{8}, source.Counter("fsync", "ops", "Requests to commit writes to disk")},
	// A lookup may carry the intent to open, create, stat or revalidate, and is then counted under that.
	{metadata, []int{14, 27, 28}, source.Counter("open", "ops", "Requests to open, those that create a file included")},
	{metadata, []int{2}, source.Counter("close", "ops", "Requests to close")},
	{metadata, []int{19, 25, 26}, source.Counter("getattr", "ops", "Requests to read attributes, or to check that a name still holds")},
	{metadata, []int{17}, source.Counter("setattr", "ops", "Requests to change attributes")},
	{metadata, []int{24}, source.Counter("lookup", "ops", "Requests that only look up a name")},
	{metadata, []int{7}, source.Counter("readdir", "ops", "Requests to read a directory")},
	{metadata, []int{5}, source.Counter("mkdir", "ops", "Requests to make a directory")},
	{metadata, []int{10}, source.Counter("rmdir", "ops", "Requests to remove a directory")},
	{metadata, []int{23}, source.Counter("unlink", "ops", "Requests to remove a file")},
	{metadata, []int{15}, source.Counter("rename", "ops", "Requests to rename")},
}

// Definitions returns the samplers of this package.
func Definitions() []source.Definition {
	def := source.Definition{
		Name: "beegfs",
		Help: "A node's requests to each BeeGFS file system. The client keeps no counts, so they come from the " +
			"servers that /proc/fs/beegfs lists, which count for each client's address.",
		Instance:    "the mount point: `/mnt/beegfs`. That of BeeOND ends in its management host: `/mnt/beeond@n001`",
		MinInterval: 30 * time.Second,
		Lacking:     source.Without(clientsDir),
		New: func(env source.Env) (source.Sampler, error) {
			if source.Exists(env.Path(clientsDir)) && !env.IsLive() {
				return nil, source.Absent("BeeGFS's counts are on its servers, and %s is a copy", env.Root)
			}
			return open(env)
		},
	}
	for _, c := range counters {
		def.Metrics = append(def.Metrics, c.metric)
	}
	return []source.Definition{def}
}

type sampler struct {
	env     source.Env
	now     func() time.Time
	sleep   func(time.Duration)
	timeout time.Duration
	// fileSystems is keyed by instance.
	fileSystems map[string]*fileSystem
}

// fileSystem is what is kept of one between readings.
type fileSystem struct {
	servers map[serverID]*server
	totals  []source.RunningTotal
}

func open(env source.Env) (source.Sampler, error) {
	if clients, err := readClients(env); len(clients) == 0 {
		return nil, cmp.Or(source.Classify(err), source.Absent("no BeeGFS mount in %s", env.Path(clientsDir)))
	}
	return &sampler{env: env, now: time.Now, sleep: time.Sleep, timeout: 5 * time.Second, fileSystems: map[string]*fileSystem{}}, nil
}

func (s *sampler) Sample(t *metric.Table) error {
	t.Reset(s.env.Schema)
	clients, err := readClients(s.env)
	if err != nil && len(clients) == 0 {
		return source.Classify(err)
	}
	s.follow(clients)
	if len(clients) > 0 {
		s.sleep(stagger(clients[0].addresses[0], s.env.Interval))
	}
	s.askServers(clients)
	for _, c := range clients {
		row := t.Add(c.instance)
		for r := range roles {
			if fault := s.fileSystems[c.instance].fill(row, r); fault != nil {
				err = cmp.Or(err, fmt.Errorf("%s: %w", c.instance, fault))
			}
		}
	}
	return err
}

// stagger is how long after the tick a node asks. All nodes tick together, and their requests would queue
// ahead of jobs' I/O. A node's delay never changes, so its rates stay right.
func stagger(node netip.Addr, interval time.Duration) time.Duration {
	const longest = 3 * time.Second
	sum := sha256.Sum256(node.AsSlice())
	share := float64(wire.Uint32(sum[:])) / (1 << 32)
	return time.Duration(share * float64(min(interval/10, longest)))
}

// follow brings the file systems and their servers up to date. A server that has left the list is no longer in use.
func (s *sampler) follow(clients []*client) {
	for name, f := range s.fileSystems {
		if !slices.ContainsFunc(clients, func(c *client) bool { return c.instance == name }) {
			f.close()
			delete(s.fileSystems, name)
		}
	}
	for _, c := range clients {
		f := s.fileSystems[c.instance]
		if f == nil {
			f = &fileSystem{servers: map[serverID]*server{}, totals: make([]source.RunningTotal, len(counters))}
			s.fileSystems[c.instance] = f
		}
		for id := range c.servers {
			if f.servers[id] == nil {
				f.servers[id] = &server{id: id, wide: !c.isVersion7}
			}
		}
		for id, one := range f.servers {
			one.follow(c.servers[id])
		}
	}
}

func (s *sampler) askServers(clients []*client) {
	const mostAtOnce = 8
	var wg sync.WaitGroup
	slots := make(chan struct{}, mostAtOnce)
	now, deadline := s.now(), time.Now().Add(s.timeout)
	for _, c := range clients {
		secret := sync.OnceValues(func() (uint64, error) { return c.secret(s.env) })
		for _, one := range s.fileSystems[c.instance].servers {
			if !one.isDue(now) {
				continue
			}
			slots <- struct{}{}
			wg.Go(func() {
				defer func() { <-slots }()
				one.update(c.addresses, secret, now, deadline)
			})
		}
	}
	wg.Wait()
}

// fill sets the columns of one role. They stay null while a server's count is
// unknown, since a sum without it would pass for less traffic.
func (f *fileSystem) fill(row *metric.Row, r role) error {
	sums := make([]uint64, len(counters))
	var heard, broken bool
	var faults []error
	ids := slices.Collect(maps.Keys(f.servers))
	smallsort.Stable(ids, serverID.compare)
	for _, id := range ids {
		one := f.servers[id]
		if id.role != r {
			continue
		}
		if one.err != nil {
			faults = append(faults, one.err)
		}
		for column, count := range one.counts {
			sums[column] += count
		}
		heard, broken = heard || one.knowsNode, broken || one.broken
		one.broken = false
	}
	for column, c := range counters {
		if c.role != r {
			continue
		}
		if broken {
			f.totals[column].MarkGap()
		}
		if heard && len(faults) == 0 {
			total, _ := f.totals[column].Follow(sums[column], 0)
			row.SetUint(column, total)
		}
	}
	return cmp.Or(slices.DeleteFunc(faults, func(err error) bool { return errors.Is(err, errNoAddress) })...)
}

func (f *fileSystem) close() {
	for _, one := range f.servers {
		one.close()
	}
}

func (s *sampler) Close() {
	for _, f := range s.fileSystems {
		f.close()
	}
}
