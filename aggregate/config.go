package aggregate

import (
	"strobe/internal/tomlconf"
	"strobe/metric"
	"strobe/score"
	"strobe/store"
	"strobe/transport"
)

// Config is the configuration file of `strobe aggregate`.
type Config struct {
	Aggregator Aggregator         `toml:"aggregator"`
	Store      store.Config       `toml:"store"`
	Security   transport.Security `toml:"security"`
	Score      score.Config       `toml:"score"`
}

// Aggregator is the [aggregator] section.
type Aggregator struct {
	// Name tells aggregators apart in logs. It is the host's name if empty.
	Name   string            `toml:"name"`
	Listen transport.Address `toml:"listen"`
}

// DefaultConfig returns the configuration of an empty file.
func DefaultConfig() Config {
	return Config{Aggregator: Aggregator{Listen: transport.DefaultAddress}, Store: store.DefaultConfig("/var/lib/strobe")}
}

// LoadConfig reads and validates a file.
func LoadConfig(path string) (Config, error) {
	config := DefaultConfig()
	err := tomlconf.Load(path, &config)
	return config, err
}

// Validate reports an impossible name, or a conflict between sections.
func (c *Config) Validate() error {
	if err := metric.CheckNodeName(c.Aggregator.Name); err != nil && c.Aggregator.Name != "" {
		return tomlconf.Invalid("aggregator.name", "%w", err)
	}
	if err := c.Security.Permits(c.Aggregator.Listen); err != nil {
		return tomlconf.Invalid("aggregator.listen", "%w", err)
	}
	return nil
}
