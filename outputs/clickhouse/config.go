// Package clickhouse writes what the journal holds to a ClickHouse server or
// cluster, and reads it back. docs/admin/clickhouse.md describes the tables.
//
// Its SQL is what both 18.16 and current releases accept. Values travel in the
// Native format, which is exact and names its types.
package clickhouse

import (
	"cmp"
	"regexp"
	"slices"
	"sync"

	"strobe/internal/tomlconf"
	"strobe/outputs/internal/outhttp"
)

// Config is the [store.clickhouse] section.
type Config struct {
	// Addresses are the HTTP or HTTPS URLs of all the servers. Tables are made on each, so no ZooKeeper is needed. It is
	// required.
	Addresses []string `toml:"addresses"`
	// Cluster is the cluster's name in ClickHouse's `remote_servers`, and is needed with several servers. Leave its
	// `internal_replication` off.
	Cluster string `toml:"cluster"`
	// Database is the database, which is made if it is missing. The default is `"strobe"`.
	Database string `toml:"database"`
	// Read has this root's pages and API answer from ClickHouse, in place of its own store.
	Read bool `toml:"read"`
	outhttp.Config
}

// plainName is slow to compile, and most commands never use it.
var plainName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,127}$`) })

func (c *Config) database() string { return cmp.Or(c.Database, "strobe") }

// Validate reports an impossible value.
func (c *Config) Validate() error {
	const example, plain = "http://ch1:8123", "%.140q must be made of letters, digits, _ and -, and start with a letter"
	for i, address := range c.Addresses {
		if err := outhttp.CheckURL(address, example); err != nil {
			return tomlconf.Invalid("addresses", "%w", err)
		} else if slices.Contains(c.Addresses[:i], address) {
			return tomlconf.Invalid("addresses", "has %s twice", address)
		}
	}
	switch {
	case len(c.Addresses) == 0:
		return tomlconf.Invalid("addresses", "needs each server's URL, such as [%q]", example)
	case len(c.Addresses) > 1 && c.Cluster == "":
		return tomlconf.Invalid("addresses", "has several servers, so cluster must give their name in ClickHouse's remote_servers")
	case c.Cluster != "" && !plainName().MatchString(c.Cluster):
		return tomlconf.Invalid("cluster", plain, c.Cluster)
	case !plainName().MatchString(c.database()):
		return tomlconf.Invalid("database", plain, c.Database)
	}
	return c.Check()
}
