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
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"strobe/internal/textfile"
	"strobe/internal/tomlconf"
)

const (
	keyPrefix = "strobe-key-v1:"
	keyBytes  = 32
)

var errWrongKey = errors.New("the peer has a different cluster key, or uses a site CA; copy the same key file to both ends")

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

// GossipKeys returns a 32-byte key for each line of a cluster key file, in order.
// They reveal nothing about the TLS keys that come from the same lines.
func GossipKeys(keyFile string) ([][]byte, error) {
	content, err := readKeyFile(keyFile)
	if err != nil {
		return nil, err
	}
	return deriveKeys(keyFile, content, "strobe gossip aes-256-gcm v1")
}

func readKeyFile(path string) ([]byte, error) {
	content, err := readCredential(path, secretFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; copy the cluster's key there, or make the first one with `strobe keygen`", path)
	} else if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w; for the aggregator's unit, run chgrp strobe and chmod 640 on it", err)
	}
	return content, err
}

// deriveKeys returns a key for one purpose from each line of a key file.
func deriveKeys(path string, content []byte, purpose string) ([][]byte, error) {
	notAKey := fmt.Errorf("%s is not a key file written by `strobe keygen`", path)
	var keys [][]byte
	for line := range strings.FieldsSeq(textfile.Text(content)) {
		encoded, ok := strings.CutPrefix(line, keyPrefix)
		secret, err := hex.DecodeString(encoded)
		if !ok || err != nil || len(secret) != keyBytes {
			return nil, notAKey
		}
		key, err := hkdf.Key(sha256.New, secret, nil, purpose, keyBytes)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, notAKey
	}
	return keys, nil
}

// clusterKey is the path of a key file. Each end signs the handshake with the
// file's first key, and accepts a peer that signs with any of them. No names or
// dates are involved, so neither DNS nor a wrong clock can lock a node out.
type clusterKey string

func (k clusterKey) read() ([][]byte, error) {
	content, err := readKeyFile(string(k))
	return [][]byte{content}, tomlconf.Blame("key_file", err)
}

func (k clusterKey) parse(files [][]byte) (*credentials, error) {
	seeds, err := deriveKeys(string(k), files[0], "strobe tls ed25519 v1")
	if err != nil {
		return nil, tomlconf.Invalid("key_file", "%w", err)
	}
	var accepted []ed25519.PublicKey
	for _, seed := range seeds {
		accepted = append(accepted, ed25519.NewKeyFromSeed(seed).Public().(ed25519.PublicKey))
	}
	signer := ed25519.NewKeyFromSeed(seeds[0])
	template := &x509.Certificate{NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, signer.Public(), signer)
	if err != nil {
		return nil, err
	}
	// The handshake proves that the peer holds the private half of its certificate's key.
	verify := func(chain []*x509.Certificate) error {
		if !slices.ContainsFunc(accepted, func(key ed25519.PublicKey) bool { return key.Equal(chain[0].PublicKey) }) {
			return errWrongKey
		}
		return nil
	}
	return &credentials{
		own:          tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: signer},
		verifyClient: verify,
		verifyServer: verify,
	}, nil
}
