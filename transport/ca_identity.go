package transport

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// aggregatorRole is the organizational unit in an aggregator's certificate.
const aggregatorRole = "strobe-aggregator"

// identity is what the peer of a connection has proved. Only a site CA tells
// peers apart, so the zero value may do anything.
type identity struct {
	restricted bool
	subject    string
	names      []string
	aggregator bool
}

// identify returns the identity of the peer of a connection that has had its handshake.
func (s *Security) identify(conn net.Conn) identity {
	if s.CA == "" {
		return identity{}
	}
	if secured, ok := conn.(interface{ ConnectionState() tls.ConnectionState }); ok {
		if state := secured.ConnectionState(); state.HandshakeComplete && len(state.PeerCertificates) > 0 {
			return identityOf(state.PeerCertificates[0])
		}
	}
	return identity{restricted: true}
}

func identityOf(certificate *x509.Certificate) identity {
	id := identity{
		restricted: true,
		subject:    certificate.Subject.String(),
		aggregator: slices.Contains(certificate.Subject.OrganizationalUnit, aggregatorRole),
	}
	names := certificate.DNSNames
	if len(names) == 0 {
		names = []string{certificate.Subject.CommonName}
	}
	for _, name := range names {
		if name == "" || strings.Contains(name, "*") {
			continue
		}
		id.names = append(id.names, name)
		if _, err := netip.ParseAddr(name); err != nil {
			short, _, _ := strings.Cut(name, ".")
			id.names = append(id.names, short)
		}
	}
	slices.Sort(id.names)
	id.names = slices.Compact(id.names)
	return id
}

// mayRelay reports why the peer may not speak for other nodes.
func (id identity) mayRelay() error {
	if id.restricted && !id.aggregator {
		return fmt.Errorf("the certificate of %.100q is not an aggregator's: its subject lacks OU=%s", id.subject, aggregatorRole)
	}
	return nil
}

// maySpeakAs reports why the peer may not send rows of its own under a name. Case
// matters, unlike in DNS, because n1 and N1 are two nodes to the store.
func (id identity) maySpeakAs(node string) error {
	if id.restricted && !slices.Contains(id.names, node) {
		return fmt.Errorf("the certificate of %.100q does not allow the node name %.140q; it allows [%.200s]",
			id.subject, node, strings.Join(id.names, ", "))
	}
	return nil
}
