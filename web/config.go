package web

import (
	"net"
	"net/url"
	"time"

	"strobe/internal/tomlconf"
	"strobe/internal/units"
	"strobe/query/plots"
	"strobe/web/internal/auth"
)

// Config is an aggregator's [http] section. Its zero values stand for the defaults.
type Config struct {
	// Listen is a host and port. Empty serves nothing.
	Listen string `toml:"listen"`
	// URL is the address that users give, if its name or port is not this host's own.
	URL string `toml:"url"`
	// Cert and Key are PEM files, which turn on HTTPS.
	Cert string `toml:"cert"`
	Key  string `toml:"key"`

	// Munge, unless it is false, accepts the credentials that this host's munged does.
	Munge       *bool       `toml:"munge"`
	MungeSocket string      `toml:"munge_socket"`
	Roles       auth.Roles  `toml:"roles"`
	Proxy       *auth.Proxy `toml:"proxy"`

	// Groups are the racks, switches and so on by which the heatmap orders nodes.
	Groups plots.Groups `toml:"groups"`

	// MaxQueries is how many requests may work at once.
	MaxQueries int `toml:"max_queries"`
	// MaxValues is the most that one request for rows may give.
	MaxValues int           `toml:"max_values"`
	Timeout   time.Duration `toml:"timeout"`
	// MaxMemory is the size of the program's heap at which queries are ended.
	MaxMemory units.Size `toml:"max_memory"`
}

// Validate checks what can be checked without opening a file.
func (c *Config) Validate() error {
	_, _, listenErr := net.SplitHostPort(c.Listen)
	address, urlErr := url.Parse(c.URL)
	switch {
	case c.Listen != "" && listenErr != nil:
		return tomlconf.Invalid("listen", "%q is not a host and port, such as \"0.0.0.0:7410\"", c.Listen)
	case c.URL != "" && (urlErr != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https"):
		return tomlconf.Invalid("url", "%q is not an address such as \"https://strobe.example.org\"", c.URL)
	case c.Cert != "" && c.Key == "":
		return tomlconf.Invalid("cert", "needs key")
	case c.Cert == "" && c.Key != "":
		return tomlconf.Invalid("key", "needs cert")
	case c.MaxQueries < 0:
		return tomlconf.Invalid("max_queries", "must be positive")
	case c.MaxValues < 0:
		return tomlconf.Invalid("max_values", "must be positive")
	case c.MaxMemory < 0:
		return tomlconf.Invalid("max_memory", "must be positive")
	case c.Timeout < 0:
		return tomlconf.Invalid("timeout", "must be positive")
	}
	return c.Groups.Check()
}
