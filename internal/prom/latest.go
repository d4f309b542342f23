package prom

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"strobe/internal/tomlconf"
	"strobe/metric"
	"strobe/metric/redfishset"
)

const (
	// A set is kept once a second at most, which also keeps a fast scraper from
	// reading energy as a side channel.
	keepEvery = time.Second
	// ShortestLife is how long a reading that no other follows stays current, unless three intervals are longer.
	ShortestLife = 15 * time.Second
)

// Config is the [metrics] section: what /metrics shows.
type Config struct {
	// Sets are the sets and reductions to show. The program's report on itself is always shown. The default is all.
	Sets []string `toml:"sets"`
	// MaxValues is the most values to keep, and is at least 1,000. It bounds the memory and the size of a scrape.
	// `strobe_metrics_left_out_readings_total` counts the readings that did not fit.
	MaxValues int `toml:"max_values"`
}

// DefaultConfig shows every set.
func DefaultConfig() Config { return Config{MaxValues: 1_000_000} }

// SetDefaults sets those of an empty section.
func (c *Config) SetDefaults() { *c = DefaultConfig() }

// Validate reports an impossible value.
func (c *Config) Validate() error {
	if c.MaxValues < 1000 {
		return tomlconf.Invalid("max_values", "must be at least 1000, not %d", c.MaxValues)
	}
	return tomlconf.CheckEach("sets", c.Sets, metric.CheckSetName)
}

// Latest holds each node's last table of each set. It is safe for concurrent use.
type Latest struct {
	config Config
	// exempt sets are the program's report on itself, which is always shown.
	exempt []string

	mu sync.Mutex
	// sources is by node first, since a node's tables arrive together and only the first then waits for memory.
	sources map[origin]*source
	values  int
	leftOut uint64
	swept   time.Time
}

// origin has a job in reductions by job, which come in a table for each.
type origin struct{ node, job string }

type source struct {
	// heard is when the node last sent any set.
	heard   time.Time
	entries []entry
}

func (s *source) find(set string) *entry {
	for i := range s.entries {
		if s.entries[i].set == set {
			return &s.entries[i]
		}
	}
	return nil
}

func size(t *metric.Table) int { return len(t.Rows) * len(t.Schema.Metrics) }

// NewLatest returns a Latest that keeps the configured sets, and those given, without limit.
func NewLatest(config Config, own ...string) *Latest {
	return &Latest{config: config, exempt: own, sources: map[origin]*source{}}
}

// Observe takes a copy of a table, if it is due. In the steady state it allocates nothing.
func (l *Latest) Observe(node string, t *metric.Table) {
	set, exempt := t.Schema.Set, slices.Contains(l.exempt, t.Schema.Set)
	// Any set shows that a node's inventory still holds.
	shown := exempt || l.shows(set)
	if !shown && !l.shows(metric.HostSet) {
		return
	}
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.swept) > ShortestLife {
		l.sweep(now)
	}
	from := l.source(origin{node: node})
	if set != redfishset.Schema.Set { // a controller answers for a node that is down
		from.heard = now
	}
	if !shown || !isShownTick(t) {
		return
	}
	if t.Schema.Reduces.By == metric.ByJob && len(t.Rows) > 0 {
		from = l.source(origin{node, t.Rows[0].Job})
	}
	last := from.find(set)
	grows := size(t)
	if last != nil {
		if !supersedes(t, last, metric.TimeOf(now)) {
			return
		}
		grows -= last.values.Len()
	}
	if !exempt && grows > 0 && l.values+grows > l.config.MaxValues {
		l.leftOut++
		return
	}
	if last == nil {
		from.entries = append(from.entries, entry{set: set})
		last = &from.entries[len(from.entries)-1]
	}
	last.keep(t)
	last.kept, l.values = now, l.values+grows
}

func (l *Latest) source(from origin) *source {
	s := l.sources[from]
	if s == nil {
		s = new(source)
		l.sources[from] = s
	}
	return s
}

// isShownTick keeps to the ticks at which the API shows energy, so that a scraper cannot fill in those between.
func isShownTick(t *metric.Table) bool {
	step := metric.EnergyStep(t.Interval)
	// A table that marks a step of the clock, or a change of the inventory, may not come again.
	return step == t.Interval || t.Time == t.Time.Truncate(step) || t.Offset == metric.StepOffset || t.Schema.Set == metric.HostSet
}

// supersedes reports whether t is to be shown in place of the table that is kept.
func supersedes(t *metric.Table, kept *entry, now metric.Time) bool {
	since := t.Time.Sub(kept.tick)
	if since < -keepEvery {
		// Older rows are a replay or a revision, unless the node's clock has stepped back.
		return t.Offset == metric.StepOffset || kept.tick > now.Add(max(keepEvery, kept.interval))
	}
	return since >= keepEvery || since == 0 && t.Schema.Reduces != metric.Reduction{}
}

func (l *Latest) shows(set string) bool {
	return l.config.Sets == nil || slices.Contains(l.config.Sets, set)
}

// sweep forgets readings that should have been followed by others, so that a
// silent node does not look like a steady one.
func (l *Latest) sweep(now time.Time) {
	l.swept = now
	for from, s := range l.sources {
		s.entries = slices.DeleteFunc(s.entries, func(e entry) bool {
			since := e.kept
			if e.set == metric.HostSet { // it is sent only when it changes
				since = s.heard
			}
			expired := now.Sub(since) > max(ShortestLife, 3*e.interval)
			if expired {
				l.values -= e.values.Len()
			}
			return expired
		})
		if len(s.entries) == 0 && now.Sub(s.heard) > ShortestLife {
			delete(l.sources, from)
		}
	}
}

func (l *Latest) setNames() (sets []string, leftOut uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sweep(time.Now())
	found := map[string]bool{}
	for _, s := range l.sources {
		for i := range s.entries {
			found[s.entries[i].set] = true
		}
	}
	return slices.Sorted(maps.Keys(found)), l.leftOut
}

type nodeTable struct {
	node string
	metric.Table
}

// snapshot copies one set, so that no lock is held while a scraper reads.
func (l *Latest) snapshot(set string) []nodeTable {
	l.mu.Lock()
	defer l.mu.Unlock()
	var origins []origin
	for from, s := range l.sources {
		if s.find(set) != nil {
			origins = append(origins, from)
		}
	}
	slices.SortFunc(origins, func(a, b origin) int { return cmp.Or(cmp.Compare(a.node, b.node), cmp.Compare(a.job, b.job)) })
	tables := make([]nodeTable, len(origins))
	for i, from := range origins {
		tables[i] = nodeTable{from.node, l.sources[from].find(set).table()}
	}
	return tables
}
