package textfile

import (
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"strings"
)

// ReadSecret returns the password or token in a file, however an editor saved it. It
// refuses a file that every user may read.
func ReadSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if info.Mode().Perm()&0o007 != 0 {
		return "", fmt.Errorf("%s is open to every user; run chmod o= on it", path)
	}
	const longest = 1024
	data, err := io.ReadAll(io.LimitReader(file, 2*longest+8))
	if err != nil {
		return "", err
	}
	secret := strings.TrimSpace(Text(data))
	if secret == "" || len(secret) > longest || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold the secret alone, as one word of ASCII", path)
	}
	return secret, nil
}

// ReadAuthorities returns the certificates in a PEM file. For an empty path it
// returns nil, which crypto/tls takes for the host's own authorities.
func ReadAuthorities(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	pool := x509.NewCertPool()
	if err == nil && !pool.AppendCertsFromPEM([]byte(Text(data))) {
		err = fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, err
}
