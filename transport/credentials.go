package transport

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync"
	"syscall"
)

const maxCredentialBytes = 1 << 20

// The permissions that other users must not have on a file.
const (
	secretFile fs.FileMode = 0o006
	publicFile fs.FileMode = 0o002
)

// credentials are what one end shows, and how it judges the chain, never empty,
// that the other shows.
type credentials struct {
	own                        tls.Certificate
	verifyClient, verifyServer func(chain []*x509.Certificate) error

	// server is made once, as each connection keeps the configuration that it was given.
	server     *tls.Config
	makeServer sync.Once
}

// credentialSource is a set of files. Its errors blame a key of [security].
type credentialSource interface {
	read() (files [][]byte, err error)
	parse(files [][]byte) (*credentials, error)
}

// liveCredentials follows the files of a source, and outlives bad ones.
type liveCredentials struct {
	source credentialSource
	log    *slog.Logger

	mu      sync.Mutex
	files   [][]byte
	good    *credentials
	failing bool
}

// refresh compares contents, which costs little beside a handshake and, unlike a
// time stamp, misses no change. It does not remember files that failed, as a
// certificate that is not valid yet will be.
func (l *liveCredentials) refresh() (changed bool, err error) {
	files, err := l.source.read()
	if err != nil || slices.EqualFunc(files, l.files, bytes.Equal) {
		return false, err
	}
	parsed, err := l.source.parse(files)
	if err != nil {
		return false, err
	}
	l.files, l.good = files, parsed
	return true, nil
}

func (l *liveCredentials) current() *credentials {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed, err := l.refresh()
	if err != nil && !l.failing {
		l.log.Warn("cannot use the changed security files; keeping the last good ones", "error", err)
	} else if changed {
		l.log.Info("using the changed security files")
	}
	l.failing = err != nil
	return l.good
}

// tlsConfig serves both ends: a server replaces it for each handshake.
func (l *liveCredentials) tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		// The built-in check wants a host name and fixed roots. VerifyConnection replaces it.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			return verifyPeer(state, l.current().verifyServer)
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &l.current().own, nil
		},
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			return l.current().serverConfig(), nil
		},
	}
}

func (c *credentials) serverConfig() *tls.Config {
	c.makeServer.Do(func() {
		c.server = &tls.Config{
			MinVersion:             tls.VersionTLS13,
			Certificates:           []tls.Certificate{c.own},
			ClientAuth:             tls.RequireAnyClientCert,
			SessionTicketsDisabled: true,
			VerifyConnection:       func(state tls.ConnectionState) error { return verifyPeer(state, c.verifyClient) },
		}
	})
	return c.server
}

func verifyPeer(state tls.ConnectionState, verify func([]*x509.Certificate) error) error {
	if len(state.PeerCertificates) == 0 {
		return errors.New("the peer showed no certificate")
	}
	return verify(state.PeerCertificates)
}

func readCredential(path string, forbidden fs.FileMode) ([]byte, error) {
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxCredentialBytes:
		return nil, fmt.Errorf("%s is not a regular file of at most 1 MiB", path)
	case info.Mode()&forbidden != 0 && forbidden == secretFile:
		return nil, fmt.Errorf("%s is open to every user; run chmod o-rwx on it", path)
	case info.Mode()&forbidden != 0:
		return nil, fmt.Errorf("every user can change %s; run chmod o-w on it", path)
	}
	return io.ReadAll(io.LimitReader(file, maxCredentialBytes))
}
