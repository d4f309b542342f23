package transport

import (
	"errors"
	"fmt"
	"net"

	"strobe/internal/tomlconf"
)

// Security is the [security] section. Its zero value allows loopback only.
type Security struct {
	// KeyFile holds the cluster key, from which both ends derive TLS 1.3 credentials.
	KeyFile string `toml:"key_file"`
	// Insecure allows any address with no encryption and no authentication.
	Insecure bool `toml:"insecure"`
}

// Validate reports a contradiction, or a key file that cannot be used.
func (s *Security) Validate() error {
	if s.KeyFile == "" {
		return nil
	}
	if s.Insecure {
		return tomlconf.Invalid("insecure", "cannot be true together with key_file; remove one of them")
	}
	if _, err := readKeys(s.KeyFile); err != nil {
		return tomlconf.Invalid("key_file", "%w", err)
	}
	return nil
}

var errNeedsKey = errors.New("is not a loopback address, and no key is set. " +
	"Run `strobe keygen /etc/strobe/cluster.key` once, copy that file to every node and aggregator, " +
	"and add key_file = \"/etc/strobe/cluster.key\" under [security] on each")

// Permits reports why these addresses may not be used with this security.
func (s *Security) Permits(addresses ...Address) error {
	for _, address := range addresses {
		if s.loopbackOnly() && !address.isLoopback() {
			return fmt.Errorf("%s %w", address, errNeedsKey)
		}
	}
	return nil
}

func (s *Security) loopbackOnly() bool { return s.KeyFile == "" && !s.Insecure }

// identity is what the peer of a connection has proved.
type identity struct{}

// identify returns the identity of the peer of a connection that has had its handshake.
func (s *Security) identify(net.Conn) identity { return identity{} }

// mayRelay reports why the peer may not speak for other nodes.
func (identity) mayRelay() error { return nil }

// maySpeakAs reports why the peer may not send rows of its own under a name.
func (identity) maySpeakAs(string) error { return nil }
