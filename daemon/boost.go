package daemon

import (
	"fmt"
	"slices"
	"time"

	"strobe/internal/tomlconf"
	"strobe/metric"
	"strobe/transport"
)

const maxBoosts = 16

// boostConfig is the [boost] section: how far an aggregator's policy may raise this node's sampling rate.
type boostConfig struct {
	// ShortestInterval is the least that a policy can ask for.
	ShortestInterval time.Duration `toml:"shortest_interval"`
	// LongestDuration is how long one request lasts at most. 0 refuses them all.
	LongestDuration time.Duration `toml:"longest_duration"`
}

// Validate reports an impossible value.
func (b *boostConfig) Validate() error {
	if b.LongestDuration < 0 || b.LongestDuration > 24*time.Hour {
		return tomlconf.Invalid("longest_duration", "must be from 0s, which refuses every request, to 24h, not %s", b.LongestDuration)
	}
	return tomlconf.Blame("shortest_interval", metric.CheckInterval(b.ShortestInterval))
}

// boost is a request to sample some sets faster.
type boost struct {
	transport.Boost
	from metric.Time
}

// boost samples the given sets at an interval for a while, as far as the node's
// bounds allow. It never enables a sampler, nor hastens one that is costly by nature,
// as those that run commands are.
func (d *Daemon) boost(b boost) {
	d.log.Info("a policy asks for faster sampling", "sets", fmt.Sprintf("%.200q", b.Sets), "interval", b.Interval, "for", b.Duration)
	d.settings.change(func(s *settings) {
		others := slices.DeleteFunc(slices.Clone(s.boosts), func(old boost) bool {
			return old.Interval == b.Interval && slices.Equal(old.Sets, b.Sets)
		})
		s.boosts = slices.Concat(others[max(0, len(others)-maxBoosts+1):], []boost{b})
	})
}

// boosted returns an entry's interval under the boosts in force, and schedules a reconcile for when they end.
func (s *scheduler) boosted(e *entry, now metric.Time) time.Duration {
	interval, bounds := e.plan.Interval, s.wanted.bounds
	for _, b := range s.wanted.boosts {
		// The first test ends a boost when the clock steps back.
		until := b.from.Add(min(b.Duration, bounds.LongestDuration))
		if b.from <= now.Add(time.Second) && now < until && slices.Contains(b.Sets, e.plan.Name) && e.plan.MinInterval == 0 {
			interval = min(interval, max(b.Interval.Truncate(time.Millisecond), bounds.ShortestInterval))
			s.reconcileAt = min(s.reconcileAt, until)
		}
	}
	return interval
}
