package transport

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"strobe/internal/testenv"
	"strobe/internal/tomlconf"
)

// issued is a certificate with its key. Its chain leaves out the root.
type issued struct {
	t               *testing.T
	certificate     *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
	chainPEM, caPEM []byte
}

func newAuthority(t *testing.T, name string) *issued { return (&issued{t: t}).issue(name, asAuthority) }

func asAuthority(c *x509.Certificate) {
	c.IsCA, c.BasicConstraintsValid, c.KeyUsage = true, true, x509.KeyUsageCertSign
	c.NotAfter = c.NotAfter.AddDate(1, 0, 0)
}

func asAggregator(c *x509.Certificate) {
	c.Subject.OrganizationalUnit = []string{"hpc", "strobe-aggregator"}
}

func withNames(names ...string) func(*x509.Certificate) {
	return func(c *x509.Certificate) { c.DNSNames = names }
}

func withUsage(usage x509.ExtKeyUsage) func(*x509.Certificate) {
	return func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{usage} }
}

func validBetween(from, to time.Duration) func(*x509.Certificate) {
	return func(c *x509.Certificate) { c.NotBefore, c.NotAfter = time.Now().Add(from), time.Now().Add(to) }
}

func (i *issued) issue(commonName string, options ...func(*x509.Certificate)) *issued {
	t := i.t
	template := &x509.Certificate{Subject: pkix.Name{CommonName: commonName}}
	validBetween(-time.Hour, 24*time.Hour)(template)
	for _, option := range options {
		option(template)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	expectError(t, err, "")
	issuer, signer := i.certificate, i.key
	if issuer == nil {
		issuer, signer = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), signer)
	expectError(t, err, "")
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	expectError(t, err, "")
	child := &issued{
		t: t, key: key,
		certPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		keyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
	child.certificate, err = x509.ParseCertificate(der)
	expectError(t, err, "")
	child.caPEM = child.certPEM
	if i.certificate != nil {
		child.caPEM, child.chainPEM = i.caPEM, slices.Concat(child.certPEM, i.chainPEM)
	}
	return child
}

// install writes the files of a host that trusts its own root, and others.
func (i *issued) install(alsoTrusted ...*issued) Security {
	dir := i.t.TempDir()
	s := Security{CA: filepath.Join(dir, "ca.pem"), Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem")}
	bundle := slices.Clone(i.caPEM)
	for _, other := range alsoTrusted {
		bundle = append(bundle, other.caPEM...)
	}
	rewrite(i.t, s.CA, bundle)
	i.replace(s)
	return s
}

func (i *issued) replace(s Security) {
	rewrite(i.t, s.Cert, i.chainPEM)
	rewrite(i.t, s.Key, i.keyPEM)
}

func rewrite(t *testing.T, path string, parts ...[]byte) {
	t.Helper()
	expectError(t, os.WriteFile(path, slices.Concat(parts...), 0o600), "")
}

func keyLine(fill byte) []byte {
	return []byte(keyPrefix + hex.EncodeToString(bytes.Repeat([]byte{fill}, keyBytes)) + "\n")
}

func installKeys(t *testing.T, lines ...[]byte) Security {
	s := Security{KeyFile: filepath.Join(t.TempDir(), "cluster.key")}
	rewrite(t, s.KeyFile, lines...)
	return s
}

// expectError wants an error with a phrase, or for "", none.
func expectError(t *testing.T, err error, phrase string) {
	t.Helper()
	if (err == nil) != (phrase == "") || err != nil && !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got error %v, want %q", err, phrase)
	}
}

// tlsEnd is a running program: it made its configuration once.
type tlsEnd struct {
	Security
	config *tls.Config
	log    testenv.Log
}

func startEnd(t *testing.T, s Security) *tlsEnd {
	t.Helper()
	end := &tlsEnd{Security: s}
	var err error
	end.config, err = s.tlsConfig(end.log.Logger())
	expectError(t, err, "")
	return end
}

// meet runs a handshake, and returns who the server takes the client to be.
func meet(client, server *tlsEnd) (identity, error) {
	// Each end's writes are buffered, or an alert would wait for a peer that is itself writing.
	near, nearWire := net.Pipe()
	far, farWire := net.Pipe()
	go forwardBuffered(nearWire, farWire)
	go forwardBuffered(farWire, nearWire)
	defer near.Close()
	defer far.Close()
	clientErr := make(chan error)
	go func() { clientErr <- tls.Client(near, client.config).Handshake() }()
	conn := tls.Server(far, server.config)
	err := conn.Handshake()
	return server.identify(conn), errors.Join(err, <-clientErr)
}

func forwardBuffered(to io.Writer, from io.Reader) {
	chunks := make(chan []byte, 64)
	defer close(chunks)
	go func() {
		for chunk := range chunks {
			_, _ = to.Write(chunk)
		}
	}()
	for {
		chunk := make([]byte, 16<<10)
		n, err := from.Read(chunk)
		if err != nil {
			return
		}
		chunks <- chunk[:n]
	}
}

func expectMeeting(t *testing.T, client, server *tlsEnd, phrase string) identity {
	t.Helper()
	id, err := meet(client, server)
	expectError(t, err, phrase)
	return id
}

func TestSiteCAHandshake(t *testing.T) {
	ca, other, namesake := newAuthority(t, "site"), newAuthority(t, "other"), newAuthority(t, "site")
	branch := ca.issue("branch", asAuthority)
	node, root := ca.issue("n1").install(), ca.issue("agg", asAggregator).install()
	for name, c := range map[string]struct {
		client, server Security
		want           string
	}{
		"a node and an aggregator":  {node, root, ""},
		"two aggregators":           {root, root, ""},
		"chains":                    {branch.issue("n1").install(), branch.issue("agg", asAggregator).install(), ""},
		"two CAs":                   {other.issue("n1").install(ca), ca.issue("agg", asAggregator).install(other), ""},
		"a node as the server":      {node, ca.issue("n2").install(), `"CN=n2" is not an aggregator's`},
		"a foreign node":            {other.issue("n1").install(ca), root, `"CN=n1" is not from a CA`},
		"a foreign aggregator":      {node, other.issue("agg", asAggregator).install(ca), "is not from a CA"},
		"a CA with the same name":   {namesake.issue("n1").install(ca), root, "is not from a CA"},
		"a server-only node":        {ca.issue("n1", withUsage(x509.ExtKeyUsageServerAuth)).install(), root, "extended key usage"},
		"a client-only aggregator":  {node, ca.issue("agg", asAggregator, withUsage(x509.ExtKeyUsageClientAuth)).install(), "extended key usage"},
		"a cluster key at the node": {installKeys(t, keyLine(1)), root, "uses a site CA"},
		"a cluster key at the root": {node, installKeys(t, keyLine(1)), "is not from a CA"},
	} {
		t.Run(name, func(t *testing.T) { expectMeeting(t, startEnd(t, c.client), startEnd(t, c.server), c.want) })
	}
}

func TestSiteCARefusesWhatItDidNotIssue(t *testing.T) {
	ca := newAuthority(t, "site")
	root := startEnd(t, ca.issue("agg", asAggregator).install())
	byNode := ca.issue("n1").issue("agg", asAggregator)
	pair, err := tls.X509KeyPair(byNode.chainPEM, byNode.keyPEM)
	expectError(t, err, "")
	for want, certificates := range map[string][]tls.Certificate{"didn't provide a certificate": nil, "is not from a CA": {pair}} {
		client := &tlsEnd{config: &tls.Config{InsecureSkipVerify: true, Certificates: certificates}}
		id := expectMeeting(t, client, root, want)
		expectError(t, id.mayRelay(), "not an aggregator's")
		expectError(t, id.maySpeakAs("agg"), "does not allow")
	}
}

func TestCertificateDecidesNameAndRole(t *testing.T) {
	ca := newAuthority(t, "site")
	root := startEnd(t, ca.issue("agg", asAggregator).install())
	candidates := []string{"", "*", "*.hpc", "10", "10.0.0.1", "N1", "hpc", "n1", "n1.hpc", "n1.hpc.example", "n10", "n2", "strobe-aggregator"}
	for name, c := range map[string]struct {
		certificate *issued
		names       []string
		relays      bool
	}{
		"common name":        {ca.issue("n1"), []string{"n1"}, false},
		"qualified":          {ca.issue("n1.hpc.example"), []string{"n1", "n1.hpc.example"}, false},
		"alternatives win":   {ca.issue("n10", withNames("n1.hpc", "n2")), []string{"n1", "n1.hpc", "n2"}, false},
		"wildcard":           {ca.issue("n1", withNames("*.hpc")), nil, false},
		"address":            {ca.issue("10.0.0.1"), []string{"10.0.0.1"}, false},
		"nameless":           {ca.issue(""), nil, false},
		"aggregator":         {ca.issue("n2", asAggregator), []string{"n2"}, true},
		"role as a name":     {ca.issue("strobe-aggregator"), []string{"strobe-aggregator"}, false},
		"role on the issuer": {ca.issue("branch", asAuthority, asAggregator).issue("n1"), []string{"n1"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := c.certificate.install()
			id := expectMeeting(t, startEnd(t, s), root, "")
			for _, node := range candidates {
				want := slices.Contains(c.names, node)
				if remote, local := id.maySpeakAs(node), s.CheckNode(node); (remote == nil) != want || (local == nil) != want {
					t.Errorf("as %q: the peer says %v, and the check %v", node, remote, local)
				}
			}
			if remote, local := id.mayRelay(), s.CheckAggregator(); (remote == nil) != c.relays || (local == nil) != c.relays {
				t.Errorf("as a relay: the peer says %v, and the check %v", remote, local)
			}
		})
	}
}

func TestChecksCoverKeyUsage(t *testing.T) {
	ca := newAuthority(t, "site")
	client := ca.issue("n1", asAggregator, withUsage(x509.ExtKeyUsageClientAuth)).install()
	server := ca.issue("n1", asAggregator, withUsage(x509.ExtKeyUsageServerAuth)).install()
	expectError(t, client.CheckNode("n1"), "")
	expectError(t, server.CheckNode("n1"), "extended key usage")
	expectError(t, client.CheckAggregator(), "extended key usage")
	expectError(t, server.CheckAggregator(), "extended key usage")
}

func TestOnlyASiteCARestrictsPeers(t *testing.T) {
	key := startEnd(t, installKeys(t, keyLine(1)))
	plain, _ := net.Pipe()
	for _, id := range []identity{expectMeeting(t, key, key, ""), new(Security).identify(plain)} {
		expectError(t, errors.Join(id.mayRelay(), id.maySpeakAs("any"), key.CheckNode("any"), key.CheckAggregator()), "")
	}
	s := newAuthority(t, "site").issue("n1").install()
	expectError(t, s.identify(plain).mayRelay(), "not an aggregator's")
	expectError(t, s.identify(plain).maySpeakAs(""), "does not allow")
	expectError(t, s.Permits("agg1:7411"), "")
	if !slices.Equal(s.Secrets(), []string{s.Key}) || !slices.Equal(key.Secrets(), []string{key.KeyFile}) || len(new(Security).Secrets()) > 0 {
		t.Errorf("the secrets are %q and %q", s.Secrets(), key.Secrets())
	}
}

func TestValidateBlamesTheRightFile(t *testing.T) {
	ca := newAuthority(t, "site")
	node := ca.issue("n1")
	chmod := func(path string, mode os.FileMode) { expectError(t, os.Chmod(path, mode), "") }
	for name, c := range map[string]struct {
		spoil        func(*Security)
		blames, want string
	}{
		"good":          {func(s *Security) { chmod(s.CA, 0o644); chmod(s.Cert, 0o644); chmod(s.Key, 0o640) }, "", ""},
		"one file":      {func(s *Security) { rewrite(t, s.Key, node.keyPEM, node.certPEM); s.Cert = s.Key }, "", ""},
		"comments":      {func(s *Security) { rewrite(t, s.CA, []byte("# Site\n"), ca.certPEM, []byte("# End\n")) }, "", ""},
		"no ca":         {func(s *Security) { s.CA = "" }, "ca", "needs all of"},
		"no key":        {func(s *Security) { s.Key = "" }, "key", "needs all of"},
		"insecure":      {func(s *Security) { s.Insecure = true }, "insecure", "together with ca"},
		"cluster key":   {func(s *Security) { s.KeyFile = s.Key }, "key_file", "together with ca"},
		"missing":       {func(s *Security) { s.Cert += "x" }, "cert", "does not exist"},
		"FIFO":          {func(s *Security) { s.CA += "x"; expectError(t, syscall.Mkfifo(s.CA, 0o600), "") }, "ca", "not a regular file"},
		"huge":          {func(s *Security) { rewrite(t, s.CA, ca.certPEM, make([]byte, 1<<20)) }, "ca", "at most 1 MiB"},
		"readable key":  {func(s *Security) { chmod(s.Key, 0o644) }, "key", "open to every user"},
		"writable ca":   {func(s *Security) { chmod(s.CA, 0o666) }, "ca", "every user can change"},
		"DER":           {func(s *Security) { rewrite(t, s.Cert, node.certificate.Raw) }, "cert", "no certificate in PEM"},
		"torn bundle":   {func(s *Security) { rewrite(t, s.CA, ca.certPEM, ca.certPEM[:200]) }, "ca", "cut short"},
		"torn header":   {func(s *Security) { rewrite(t, s.CA, ca.certPEM, ca.certPEM[:7]) }, "ca", "cut short"},
		"another's key": {func(s *Security) { rewrite(t, s.Key, ca.keyPEM) }, "key", "is not the private key of"},
		"passphrase":    {func(s *Security) { rewrite(t, s.Key, pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY"})) }, "key", "passphrase"},
		"foreign":       {func(s *Security) { newAuthority(t, "other").issue("n1").replace(*s) }, "cert", `its issuer is "CN=other"`},
		"expired":       {func(s *Security) { ca.issue("n1", validBetween(-time.Hour, -time.Minute)).replace(*s) }, "cert", "expired at"},
		"early":         {func(s *Security) { ca.issue("n1", validBetween(time.Hour, 2*time.Hour)).replace(*s) }, "cert", "not valid until"},
		"expired issuer": {func(s *Security) {
			ca.issue("old", asAuthority, validBetween(-time.Hour, -time.Minute)).issue("n1").replace(*s)
		}, "cert", "expired"},
	} {
		s := node.install()
		c.spoil(&s)
		t.Run(name, func(t *testing.T) {
			err := s.Validate()
			expectError(t, err, c.want)
			var blamed *tomlconf.KeyError
			if err != nil && (!errors.As(err, &blamed) || !strings.HasPrefix(err.Error(), c.blames+": ")) {
				t.Errorf("%v does not blame %s", err, c.blames)
			}
		})
	}
}

func TestClusterKeyRotatesWhileRunning(t *testing.T) {
	old, next := keyLine(1), keyLine(2)
	node, root, laggard := startEnd(t, installKeys(t, old)), startEnd(t, installKeys(t, old)), startEnd(t, installKeys(t, old))
	for _, step := range [][][]byte{{old, next}, {next, old}, {next}} {
		for _, end := range []*tlsEnd{node, root} {
			rewrite(t, end.KeyFile, slices.Concat(step...)[:20])
			expectMeeting(t, node, root, "")
			rewrite(t, end.KeyFile, step...)
			expectMeeting(t, node, root, "")
		}
	}
	expectMeeting(t, laggard, root, "different cluster key")
	expectMeeting(t, node, laggard, "different cluster key")
}

func TestSiteCARotatesWhileRunning(t *testing.T) {
	old, next := newAuthority(t, "old"), newAuthority(t, "next")
	node, root := startEnd(t, old.issue("n1").install()), startEnd(t, old.issue("agg", asAggregator).install())
	laggard := startEnd(t, old.issue("agg2", asAggregator).install(next))
	for _, step := range []func(){
		func() { rewrite(t, root.CA, old.caPEM, next.caPEM) },
		func() { rewrite(t, node.CA, old.caPEM, next.caPEM) },
		func() { next.issue("n1").replace(node.Security) },
		func() { next.issue("agg", asAggregator).replace(root.Security) },
	} {
		step()
		expectMeeting(t, node, root, "")
		expectMeeting(t, laggard, root, "")
	}
	for _, end := range []*tlsEnd{root, node} {
		rewrite(t, end.CA, next.caPEM)
		expectMeeting(t, node, root, "")
	}
	expectMeeting(t, laggard, root, "is not from a CA")
	expectMeeting(t, node, laggard, "is not from a CA")
}

func TestBadFilesKeepTheLastGoodCredentials(t *testing.T) {
	ca := newAuthority(t, "site")
	node, root := startEnd(t, ca.issue("before").install()), startEnd(t, ca.issue("agg", asAggregator).install())
	next := ca.issue("after")
	for _, step := range []func(){
		func() { expectError(t, os.Remove(node.Cert), "") },
		func() { rewrite(t, node.Cert) },
		func() { rewrite(t, node.Cert, next.certPEM[:100]) },
		func() { rewrite(t, node.Cert, next.certPEM) },
		func() { rewrite(t, node.Key, next.keyPEM[:100]) },
	} {
		step()
		expectError(t, expectMeeting(t, node, root, "").maySpeakAs("before"), "")
	}
	rewrite(t, node.Key, next.keyPEM)
	expectError(t, expectMeeting(t, node, root, "").maySpeakAs("after"), "")
	if node.log.Count("keeping the last good") != 1 || node.log.Count("using the changed") != 1 || root.log.String() != "" {
		t.Errorf("logs:\n%s%s", node.log.String(), root.log.String())
	}
}

func TestCertificatesFollowTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := newAuthority(t, "site")
		node, root := startEnd(t, ca.issue("before").install()), startEnd(t, ca.issue("agg", asAggregator).install())
		ca.issue("after", validBetween(time.Hour, 3*time.Hour)).replace(node.Security)
		expectError(t, expectMeeting(t, node, root, "").maySpeakAs("before"), "")
		time.Sleep(2 * time.Hour)
		expectError(t, expectMeeting(t, node, root, "").maySpeakAs("after"), "")
		time.Sleep(2 * time.Hour)
		expectMeeting(t, node, root, `"CN=after" expired at`)
	})
}

func TestGossipKeys(t *testing.T) {
	keys, err := GossipKeys(installKeys(t, keyLine(1), keyLine(2)).KeyFile)
	expectError(t, err, "")
	// From `openssl kdf`. Other values would split a tier during an upgrade.
	want := []string{
		"366a1c4240b302f307984b65964d989e9d43098a238a416a585cf0db13fcc517",
		"ac0ef09ab417bbb0fdcfa1133eb1bb889af39a347b6b14f1c2f750452c854792",
	}
	if !slices.EqualFunc(keys, want, func(key []byte, text string) bool { return hex.EncodeToString(key) == text }) {
		t.Errorf("got %x, want %s", keys, want)
	}
	_, err = GossipKeys(installKeys(t, keyLine(1), keyLine(2)[:30]).KeyFile)
	expectError(t, err, "not a key file")
}
