package aggregate

import (
	"cmp"
	"log/slog"
	"net"
	"slices"

	"strobe/aggregate/internal/accounting"
	"strobe/aggregate/internal/policy"
	"strobe/aggregate/internal/redfish"
	"strobe/aggregate/internal/reduce"
	"strobe/aggregate/internal/tier"
	"strobe/internal/hostname"
	"strobe/internal/prom"
	"strobe/internal/tomlconf"
	"strobe/metric"
	"strobe/metric/eventset"
	"strobe/metric/redfishset"
	"strobe/metric/selfset"
	"strobe/outputs"
	"strobe/quantity"
	"strobe/query/local"
	"strobe/score"
	"strobe/store"
	"strobe/transport"
)

// Config is the configuration file of `strobe aggregate`. With Upstream it is
// that of a relay, and otherwise of a root.
type Config struct {
	// Aggregator says which aggregator this is, and where it listens.
	Aggregator Aggregator `toml:"aggregator"`
	// Upstream makes this aggregator a relay, which has no `[store]`.
	Upstream *Upstream `toml:"upstream"`
	// Store says where the root keeps rows and jobs, and in what form.
	Store *Store `toml:"store"`
	// Tier makes this aggregator one of several that stand in for one another.
	Tier *tier.Config `toml:"tier"`
	// Each of these tables is a rule that summarises a set in windows of time, on its way up the tree.
	Reduce []reduce.Rule `toml:"reduce"`
	// Each of these tables acts when a condition holds: either on rows, with `set` and `when`, or on running jobs, with
	// `finding`.
	Policy []policy.Config `toml:"policy"`
	// Security says how connections between nodes and aggregators are secured. With no key set, only loopback addresses are
	// allowed, unencrypted.
	Security transport.Security `toml:"security"`
	// Score has the limits that no node can report for itself, and says when to raise findings. A resource with no limit still
	// shows its balance and its amounts.
	Score score.Config `toml:"score"`
	// Accounting says how the root asks Slurm about jobs.
	Accounting accounting.Config `toml:"accounting"`
	// Topology tells the root which switch each node is on.
	Topology Topology `toml:"topology"`
	// Watch says what the root looks for in running jobs.
	Watch Watch `toml:"watch"`
	// Each of these tables names some nodes whose management controllers are polled with the same account.
	Redfish []redfish.Config `toml:"redfish"`
	// Metrics says what `/metrics` shows.
	//
	// If it is set, the latest rows are kept for Server.WriteMetrics.
	Metrics *prom.Config `toml:"metrics"`
}

// Aggregator is the [aggregator] section.
type Aggregator struct {
	// Name is the name that logs and `strobe tree` show. The default is the short host name.
	Name string `toml:"name"`
	// Listen is the host and port at which nodes and relays connect.
	Listen transport.Address `toml:"listen"`
	// InStepNodes is the number of connections up to which nodes send with the tick, which costs them less. With more, or with
	// `0`, they spread their sends over the second, so as not to overflow the network's buffers.
	InStepNodes int `toml:"in_step_nodes"`
}

// Upstream is a relay's [upstream] section.
type Upstream struct {
	// Addresses are the aggregators above, as `HOST:PORT`. They are tried in turn, and must all lead to the same store. One
	// member of a tier leads to the others. It is required.
	Addresses []transport.Address `toml:"addresses"`
}

// Store is a root's [store] section.
type Store struct {
	store.Config
	outputs.Sections
	// Standby has this root wait for a store that another root is writing, and then take it over.
	Standby bool `toml:"standby"`
}

// SetDefaults sets those of an empty section.
func (s *Store) SetDefaults() {
	s.Config = store.DefaultConfig("/var/lib/strobe")
	s.Formats = []store.Format{store.Parquet}
}

// Validate reports an impossible value.
func (s *Store) Validate() error { return cmp.Or(s.Config.Validate(), s.Sections.Validate()) }

func (s *Store) open(log *slog.Logger) (*store.Writer, error) {
	config := s.Config
	config.Sums, config.Figurer = quantity.Sums, local.Figurer()
	return store.Open(config, log, s.Outputs()...)
}

// DefaultConfig returns the configuration of an empty file.
func DefaultConfig() Config {
	return Config{Aggregator: Aggregator{Name: hostname.Short(), Listen: transport.DefaultAddress, InStepNodes: 512}}
}

// withStore gives a root that has no [store] the default one.
func (c Config) withStore() Config {
	if c.Upstream == nil && c.Store == nil {
		c.Store = new(Store)
		c.Store.SetDefaults()
	}
	return c
}

// StoreDir returns a root's directory, and "" for a relay.
func (c Config) StoreDir() string {
	if s := c.withStore().Store; s != nil {
		return s.Dir
	}
	return ""
}

// Validate reports an impossible name, or a conflict between sections.
func (c *Config) Validate() error {
	if c.Aggregator.InStepNodes < 0 {
		return tomlconf.Invalid("aggregator.in_step_nodes", "cannot be negative; 0 has nodes always take turns")
	}
	return cmp.Or(
		tomlconf.Blame("aggregator.name", metric.CheckNodeName(c.Aggregator.Name)),
		tomlconf.Blame("aggregator.listen", c.Security.Permits(c.Aggregator.Listen)),
		tomlconf.Blame("security.cert", c.Security.CheckAggregator()),
		c.validateUpstream(), c.validateTier(), c.validateRules(), c.validatePolicies(), redfish.Check(c.Redfish),
	)
}

func (c *Config) validateUpstream() error {
	switch {
	case c.Upstream == nil:
		return nil
	case c.Store != nil:
		return tomlconf.Invalid("store", "cannot stand beside [upstream]: a relay has [upstream], and a root has [store]")
	}
	return tomlconf.Blame("upstream.addresses", cmp.Or(transport.CheckUpstream(c.Upstream.Addresses), c.Security.Permits(c.Upstream.Addresses...)))
}

func (c *Config) gossipKeyFile() string { return cmp.Or(c.Tier.KeyFile, c.Security.KeyFile) }

func (c *Config) validateTier() error {
	switch {
	case c.Tier == nil:
		return nil
	case c.gossipKeyFile() != "":
		_, err := transport.GossipKeys(c.gossipKeyFile())
		return tomlconf.Blame("tier.key_file", err)
	case c.Security.CA != "":
		return tomlconf.Invalid("tier.key_file", "is needed with a site CA, to encrypt gossip; make one with `strobe keygen`, for aggregators only")
	}
	bind, seeds := c.Tier.Addresses()
	var advertised []transport.Address
	// Peers gossip to the advertised host, whatever this one has bound.
	if c.Tier.Advertise != "" {
		_, port, _ := net.SplitHostPort(string(bind))
		advertised = append(advertised, transport.Address(net.JoinHostPort(c.Tier.Advertise, port)))
	}
	return cmp.Or(
		tomlconf.Blame("tier.gossip", c.Security.Permits(bind)),
		tomlconf.Blame("tier.join", c.Security.Permits(seeds...)),
		tomlconf.Blame("tier.advertise", c.Security.Permits(advertised...)),
	)
}

func (c *Config) validateRules() error {
	written := map[string]bool{}
	for i, rule := range c.Reduce {
		switch {
		case slices.Contains([]string{metric.GapSet, metric.TopologySet, eventset.Schema.Set, selfset.Aggregator.Set, selfset.Outputs.Set, redfishset.Schema.Set}, rule.Name),
			metric.IsRecorded(rule.Name):
			return tomlconf.InvalidIn("reduce", i, "name", "is the set that the rule writes, and %q is Strobe's own", rule.Name)
		case written[rule.Name]:
			return tomlconf.InvalidIn("reduce", i, "name", "is the set that the rule writes, and another rule writes %q", rule.Name)
		}
		written[rule.Name] = true
	}
	for i, rule := range c.Reduce {
		if written[rule.Set] {
			return tomlconf.InvalidIn("reduce", i, "set", "%q is written by a rule, and a rule reads only what nodes sample", rule.Set)
		}
	}
	return nil
}

func (c *Config) validatePolicies() error {
	for i, p := range c.Policy {
		at := slices.IndexFunc(c.Reduce, func(rule reduce.Rule) bool { return rule.Name == p.Set })
		switch {
		case slices.ContainsFunc(c.Policy[:i], func(other policy.Config) bool { return other.Name == p.Name }):
			return tomlconf.InvalidIn("policy", i, "name", "is that of another policy")
		case p.Finding != "" && c.Upstream != nil:
			return tomlconf.InvalidIn("policy", i, "finding", "needs a job's stored rows, which only the root has; move the policy there")
		case slices.Contains(c.Score.SkipFindings, p.Finding):
			return tomlconf.InvalidIn("policy", i, "finding", "is among [score] skip_findings, so it is never looked for")
		case p.IsOnHang() && !c.watchesHangs():
			return tomlconf.InvalidIn("policy", i, "finding", "needs the watch for hangs, which hangs = false under [watch] has switched off")
		case p.After != "" && !slices.ContainsFunc(c.Policy[:i], func(other policy.Config) bool { return other.Name == p.After && other.Finding != "" }):
			return tomlconf.InvalidIn("policy", i, "after", "must name a policy on a finding that comes earlier, and %.40q is none", p.After)
		case p.Set == eventset.Schema.Set || p.Set == metric.GapSet || metric.IsRecorded(p.Set):
			return tomlconf.InvalidIn("policy", i, "set", "cannot be %q", p.Set)
		case slices.Contains(p.Does(), policy.Record) && c.Upstream != nil:
			return tomlconf.InvalidIn("policy", i, "actions", "has \"record\", and only the root knows a job's nodes; move the policy there")
		case at >= 0 && slices.Contains(p.Does(), policy.Record) && c.Reduce[at].By != metric.ByNode && c.Reduce[at].By != metric.ByJob:
			return tomlconf.InvalidIn("policy", i, "actions", "has \"record\", which needs rows that name a node or a job, and %s is by %s", p.Set, c.Reduce[at].By)
		case at >= 0 && c.Upstream != nil:
			return tomlconf.InvalidIn("policy", i, "set", "is a reduction, which is complete only at the root; move the policy there")
		case at >= 0 && p.Boost != nil && c.Reduce[at].By != metric.ByNode && c.Reduce[at].By != metric.ByJob:
			return tomlconf.InvalidIn("policy", i, "boost", "needs rows that name a node or a job, and %s is by %s", p.Set, c.Reduce[at].By)
		}
	}
	return nil
}
