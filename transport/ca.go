package transport

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"strobe/internal/tomlconf"
)

// siteCA is a Security with the PEM files for mutual TLS. The server's host name
// is not checked: any aggregator may stand in for any other, at any address.
type siteCA Security

func (s siteCA) read() ([][]byte, error) {
	var files [][]byte
	for _, file := range []struct {
		setting, path string
		forbidden     fs.FileMode
	}{{"ca", s.CA, publicFile}, {"cert", s.Cert, publicFile}, {"key", s.Key, secretFile}} {
		content, err := readCredential(file.path, file.forbidden)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, tomlconf.Invalid(file.setting, "%s does not exist", file.path)
		} else if err != nil {
			return nil, tomlconf.Invalid(file.setting, "%w", err)
		}
		files = append(files, content)
	}
	return files, nil
}

func (s siteCA) parse(files [][]byte) (*credentials, error) {
	caPEM, certPEM, keyPEM := files[0], files[1], files[2]
	authorities, err := parseCertificates(caPEM)
	if err != nil {
		return nil, tomlconf.Invalid("ca", "%s %w", s.CA, err)
	}
	chain, err := parseCertificates(certPEM)
	if err != nil {
		return nil, tomlconf.Invalid("cert", "%s %w", s.Cert, err)
	}
	own, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil && bytes.Contains(keyPEM, []byte("ENCRYPTED")) {
		return nil, tomlconf.Invalid("key", "%s has a passphrase; remove it with `openssl pkey`", s.Key)
	} else if err != nil {
		return nil, tomlconf.Invalid("key", "%s is not the private key of the first certificate in %s (%w)", s.Key, s.Cert, err)
	}
	roots := poolOf(authorities)
	if err := verifyChain(chain, roots, x509.ExtKeyUsageAny); err != nil {
		return nil, tomlconf.Invalid("cert", "%s %w", s.Cert, err)
	}
	verify := func(chain []*x509.Certificate, usage x509.ExtKeyUsage) error {
		if err := verifyChain(chain, roots, usage); err != nil {
			return fmt.Errorf("the certificate of %.100q %w", chain[0].Subject, err)
		}
		return nil
	}
	return &credentials{
		own:          own,
		verifyClient: func(chain []*x509.Certificate) error { return verify(chain, x509.ExtKeyUsageClientAuth) },
		verifyServer: func(chain []*x509.Certificate) error {
			if err := verify(chain, x509.ExtKeyUsageServerAuth); err != nil {
				return err
			}
			return identityOf(chain[0]).mayRelay()
		},
	}, nil
}

// check loads the files, if there is a CA, and judges our own certificate as a peer would.
func (s siteCA) check(judge func(c *credentials, chain []*x509.Certificate) error) error {
	if s.CA == "" {
		return nil
	}
	files, err := s.read()
	if err != nil {
		return err
	}
	c, err := s.parse(files)
	if err != nil {
		return err
	}
	chain, err := x509.ParseCertificates(bytes.Join(c.own.Certificate, nil))
	if err == nil {
		err = judge(c, chain)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.Cert, err)
	}
	return nil
}

// parseCertificates refuses a damaged block, which pem.Decode would skip, so that
// half of a bundle does not pass for the whole. Its errors follow the file's name.
func parseCertificates(content []byte) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	undecoded := bytes.Count(content, []byte("-----BEGIN"))
	block, rest := pem.Decode(content)
	for ; block != nil; block, rest = pem.Decode(rest) {
		undecoded--
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("holds a bad certificate: %w", err)
		}
		certificates = append(certificates, certificate)
	}
	if undecoded > 0 || bytes.HasPrefix(bytes.TrimSpace(rest), []byte("-")) {
		return nil, errors.New("is cut short or damaged")
	}
	if len(certificates) == 0 {
		return nil, errors.New("holds no certificate in PEM form")
	}
	return certificates, nil
}

// verifyChain's errors follow the name of the chain's first certificate.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool, usage x509.ExtKeyUsage) error {
	leaf, now := chain[0], time.Now()
	_, err := leaf.Verify(x509.VerifyOptions{
		Roots: roots, Intermediates: poolOf(chain[1:]), KeyUsages: []x509.ExtKeyUsage{usage}, CurrentTime: now,
	})
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	var foreign x509.UnknownAuthorityError
	var invalid x509.CertificateInvalidError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &foreign):
		return fmt.Errorf("is not from a CA in [security] ca, or lacks its chain: its issuer is %.100q", leaf.Issuer)
	case now.After(leaf.NotAfter):
		return fmt.Errorf("expired at %s, and this host's clock says %s", stamp(leaf.NotAfter), stamp(now))
	case now.Before(leaf.NotBefore):
		return fmt.Errorf("is not valid until %s, and this host's clock says %s", stamp(leaf.NotBefore), stamp(now))
	case errors.As(err, &invalid) && invalid.Reason == x509.IncompatibleUsage:
		return errors.New("lacks an extended key usage: a node needs clientAuth, and an aggregator serverAuth too")
	default:
		return fmt.Errorf("has a chain that is not valid: %w", err)
	}
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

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
