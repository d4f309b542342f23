package transport

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	keyPrefix = "strobe-key-v1:"
	keyBytes  = 32
)

var errWrongKey = errors.New("the peer has a different cluster key; copy the same key file to both ends")

// GenerateKey writes a new cluster key to a file that only its owner can
// read. It never replaces a file.
func GenerateKey(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and a new key would lock out every node that has the old one; remove it first if you mean that", path)
	} else if err != nil {
		return err
	}
	secret := make([]byte, keyBytes)
	_, _ = rand.Read(secret) // documented never to fail
	_, err = fmt.Fprintf(file, "%s%x\n", keyPrefix, secret)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// readKeys returns the signing keys derived from a key file, one for each line.
func readKeys(path string) ([]ed25519.PrivateKey, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; copy the cluster's key there, or make the first one with `strobe keygen`", path)
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	notAKey := fmt.Errorf("%s is not a key file written by `strobe keygen`", path)
	if !info.Mode().IsRegular() {
		return nil, notAKey
	}
	if info.Mode().Perm()&0o006 != 0 {
		return nil, fmt.Errorf("%s is open to every user; run chmod o-rwx on it", path)
	}
	content, err := io.ReadAll(io.LimitReader(file, 64<<10))
	if err != nil {
		return nil, err
	}
	var keys []ed25519.PrivateKey
	for line := range strings.FieldsSeq(strings.TrimPrefix(string(content), "\ufeff")) {
		encoded, ok := strings.CutPrefix(line, keyPrefix)
		secret, err := hex.DecodeString(encoded)
		if !ok || err != nil || len(secret) != keyBytes {
			return nil, notAKey
		}
		seed, err := hkdf.Key(sha256.New, secret, nil, "strobe tls ed25519 v1", ed25519.SeedSize)
		if err != nil {
			return nil, err
		}
		keys = append(keys, ed25519.NewKeyFromSeed(seed))
	}
	if len(keys) == 0 {
		return nil, notAKey
	}
	return keys, nil
}

// tlsConfig returns the configuration for either end, or nil for no TLS. Each
// end signs the handshake with the file's first key, and accepts a peer that
// signs with any of them. No names or dates are involved, so neither DNS nor a
// wrong clock can lock a node out.
func (s *Security) tlsConfig() (*tls.Config, error) {
	if s.KeyFile == "" {
		return nil, nil
	}
	keys, err := readKeys(s.KeyFile)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, keys[0].Public(), keys[0])
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: keys[0]}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		// There is no chain to verify. The handshake proves that the peer holds
		// the private half of its certificate's key, and that key is checked here.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !slices.ContainsFunc(keys, func(key ed25519.PrivateKey) bool {
				return key.Public().(ed25519.PublicKey).Equal(state.PeerCertificates[0].PublicKey)
			}) {
				return errWrongKey
			}
			return nil
		},
	}, nil
}
