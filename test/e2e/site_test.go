package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// siteSampling gives set "file" a gauge that moves, a counter, and a number that
// tells nodes apart and whose reads are tallied. That comes last, since the
// sampler tries its first file once as it opens.
const siteSampling = `[sampling]
interval = '100ms'
only = ['file', 'meminfo']
[[samplers.file.metrics]]
name = 'uptime'
unit = 'seconds'
path = '/proc/uptime'
[[samplers.file.metrics]]
name = 'switched'
unit = 'tasks'
kind = 'counter'
path = '/proc/stat'
key = 'ctxt'
[[samplers.file.metrics]]
name = 'level'
unit = 'watts'
path = %q
`

// site is a tree of aggregators and nodes, on loopback unless it has a network.
type site struct {
	*cluster
	network *network
	nodes   []*host
	// strobed, if set, is the program that nodes run in place of today's.
	strobed string
}

func newSite(t *testing.T) *site { return &site{cluster: newCluster(t)} }

// host is a place in a tree, with the program that runs there.
type host struct {
	*process
	site                  *site
	name, address, gossip string
	namespace             string
	role, config          string

	// Only nodes have these.
	level string
	lives []*life
}

// life is one run of a node's daemon.
type life struct {
	began, ended time.Time
	tally        *tally
	reads        []time.Time
}

// host reserves addresses, so that hosts can name each other before they start.
func (s *site) host(name string) *host {
	h := &host{site: s, name: name}
	if s.network == nil {
		h.address, h.gossip = reservePort(s.t), reservePort(s.t)
		return h
	}
	var ip string
	h.namespace, ip = s.network.addHost(name)
	h.address, h.gossip = ip+":7411", ip+":7412"
	return h
}

func upstreamOf(hosts ...*host) string {
	var addresses []string
	for _, h := range hosts {
		addresses = append(addresses, "'"+h.address+"'")
	}
	return "[upstream]\naddresses = [" + strings.Join(addresses, ", ") + "]\n"
}

func (h *host) tier(seed *host) string {
	return fmt.Sprintf("[tier]\nname = 'racks'\ngossip = %q\njoin = [%q]\n", h.gossip, seed.gossip)
}

func (h *host) aggregate(sections string) *host {
	h.site.t.Helper()
	h.role, h.config = "aggregator", write(h.site.t, tempDir(h.site.t), h.name+".toml",
		fmt.Sprintf("%s[aggregator]\nname = %q\nlisten = %q\n%s", h.site.security, h.name, h.address, sections))
	return h
}

func (s *site) storeSection() string {
	return fmt.Sprintf("[store]\ndir = %q\nformats = ['parquet', 'csv']\ncsv_roll = '5s'\nflush_interval = '5s'\n", s.store)
}

// root starts one, in whose file more continues the [store] section.
func (s *site) root(more string) *host {
	s.t.Helper()
	return s.host("root").aggregate(s.storeSection() + more).start()
}

func (s *site) relay(name, sections string) *host {
	s.t.Helper()
	return s.host(name).aggregate(sections).start()
}

// gossipingTier starts relays that know only of the first, and waits until that knows them all.
func (s *site) gossipingTier(sections string, names ...string) (relays []*host) {
	s.t.Helper()
	for _, name := range names {
		h := s.host(name)
		relays = append(relays, h)
		h.aggregate(h.tier(relays[0]) + sections).start()
	}
	awaitTier(relays...)
	return relays
}

// awaitTier waits until each relay has seen each other join, since it last started.
func awaitTier(relays ...*host) {
	for _, h := range relays {
		h.t.Helper()
		for _, other := range relays {
			if other != h {
				h.stderr.Await(h.t, `joined the tier" tier=racks member=`+other.name+"@")
			}
		}
	}
}

// node starts one whose level_watts is given.
func (s *site) node(name string, level int, upstream string) *host {
	s.t.Helper()
	h := s.host(name)
	h.level = write(s.t, tempDir(s.t), "level", fmt.Sprintln(level))
	state := tempDir(s.t)
	h.role, h.config = "node", write(s.t, state, name+".toml", fmt.Sprintf(
		"%s[node]\nname = %q\ncluster = 'alpha'\nstate_dir = %q\nsocket = %q\n%s"+siteSampling,
		s.security, name, state, s.socket(name), upstream, h.level))
	s.nodes = append(s.nodes, h)
	return h.start()
}

// addNodes starts n1, n2, …, whose levels are 10, 20, ….
func (s *site) addNodes(count int, upstream string) {
	s.t.Helper()
	for range count {
		number := len(s.nodes) + 1
		s.node(fmt.Sprint("n", number), 10*number, upstream)
	}
}

func (h *host) command() *exec.Cmd {
	cmd := withConfig(h.role, h.config)
	if h.role == "node" && h.site.strobed != "" {
		cmd.Path, cmd.Args[0] = h.site.strobed, h.site.strobed
	}
	if h.namespace != "" {
		h.site.network.enter(h.namespace, cmd)
	}
	return cmd
}

func (h *host) start() *host {
	t := h.site.t
	t.Helper()
	ready := "msg=listening"
	if h.role == "node" {
		h.endLife()
		ready, h.lives = "msg=sampling", append(h.lives, &life{began: time.Now(), tally: startTally(t, h.level)})
	}
	h.process = start(t, h.command())
	h.stderr.Await(t, ready)
	return h
}

func (h *host) endLife() {
	if len(h.lives) > 0 {
		last := h.lives[len(h.lives)-1]
		last.reads, last.ended = last.tally.finish(h.t), time.Now()
	}
}

// member is a line of strobe tree --format json.
type member struct {
	Name, Kind, State string
	Via               []string
	LastTick          time.Time `json:"last_tick"`
	Lag               *float64  `json:"lag_seconds"`
	ClockOffset       *float64  `json:"clock_offset_seconds"`
	BufferedBytes     *int      `json:"buffered_bytes"`
	Gaps              *int
}

func (s *site) members() map[string]member {
	s.t.Helper()
	members := map[string]member{}
	for _, m := range parseJSON[member](s.t, strobe(s.t, "tree", "--data", s.store, "--format", "json")) {
		members[m.Name] = m
	}
	return members
}

// awaitProgress returns the tree, once the store has a tick that is yet to come
// from each of the nodes, or from every node if none is given.
func (s *site) awaitProgress(nodes ...*host) (members map[string]member) {
	s.t.Helper()
	if len(nodes) == 0 {
		nodes = s.nodes
	}
	now := time.Now()
	eventually(s.t, "new rows from every node", func() bool {
		members = s.members()
		return !slices.ContainsFunc(nodes, func(h *host) bool {
			return !members[h.name].LastTick.After(now) || members[h.name].State != "connected"
		})
	})
	return members
}

// awaitWindows returns once a rule has stored three windows that are yet to end.
func (s *site) awaitWindows(rule string, flags ...string) {
	s.t.Helper()
	// Until it has rows, a query cannot tell a rule's set from a typing mistake.
	eventually(s.t, "rows of "+rule, func() bool { return len(s.files("csv", rule)) > 0 })
	s.awaitFreshRows(rule, flags...)
}

// onPathOf returns the one of the relays through which a node is connected.
func onPathOf(node member, relays []*host) *host {
	return relays[slices.IndexFunc(relays, func(h *host) bool { return slices.Contains(node.Via, h.name) })]
}

// shutDown stops the nodes, and then the aggregators in the order given.
func (s *site) shutDown(aggregators ...*host) {
	s.t.Helper()
	for _, node := range s.nodes {
		node.signal(syscall.SIGTERM)
	}
	for _, node := range s.nodes {
		node.expect(0)
		node.endLife()
	}
	for _, h := range aggregators {
		h.stop()
	}
}
