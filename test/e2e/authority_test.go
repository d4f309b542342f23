package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// authority is a site CA.
type authority struct {
	t           *testing.T
	certificate *x509.Certificate
	key         ed25519.PrivateKey
	file        string
}

func newAuthority(t *testing.T) *authority {
	a := &authority{t: t, certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: "Test CA"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}}
	_, a.key, _ = ed25519.GenerateKey(nil) // the system's randomness cannot fail
	a.file = a.sign(a.certificate, a.key)
	return a
}

func (a *authority) sign(template *x509.Certificate, key ed25519.PrivateKey) (file string) {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	check(a.t, err)
	return writeSecret(a.t, filepath.Join(tempDir(a.t), "cert.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

// issue returns a [security] section with a new certificate.
func (a *authority) issue(name string, units ...string) string {
	_, key, _ := ed25519.GenerateKey(nil) // as above
	der, err := x509.MarshalPKCS8PrivateKey(key)
	check(a.t, err)
	return fmt.Sprintf("[security]\nca = %q\ncert = %q\nkey = %q\n", a.file,
		a.sign(&x509.Certificate{Subject: pkix.Name{CommonName: name, OrganizationalUnit: units}, DNSNames: []string{name}}, key),
		writeSecret(a.t, filepath.Join(tempDir(a.t), "key.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))))
}

// writeSecret replaces a file in one step with one that only its owner can read.
func writeSecret(t *testing.T, path, content string) string {
	check(t, os.WriteFile(path+".new", []byte(content), 0o600))
	check(t, os.Rename(path+".new", path))
	return path
}

// pathOf returns the file that a key of a [security] section names.
func pathOf(section, key string) string {
	_, rest, _ := strings.Cut(section, "\n"+key+` = "`)
	path, _, _ := strings.Cut(rest, `"`)
	return path
}

// replaceCertificate puts the files of one [security] section in place of another's.
func replaceCertificate(t *testing.T, section, with string) {
	for _, key := range []string{"cert", "key"} {
		writeSecret(t, pathOf(section, key), read(t, pathOf(with, key)))
	}
}
