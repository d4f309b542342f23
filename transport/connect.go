package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"syscall"
	"time"

	"strobe/transport/internal/wire"
)

const (
	handshakeTimeout = 10 * time.Second
	dialTimeout      = 5 * time.Second
)

var errPeerLacksTLS = errors.New("this end uses TLS and the peer does not; give both the same [security] key_file, or the same ca")

// keepAlive finds a dead peer on an idle connection within half a minute.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 3}

// control checks the address that a name resolved to, since "localhost" is
// only loopback by convention.
func (s Security) control(_, address string, _ syscall.RawConn) error {
	return s.Permits(Address(address))
}

// Listen opens the port for a Receiver.
func Listen(ctx context.Context, address Address, security Security) (net.Listener, error) {
	if err := security.Permits(address); err != nil {
		return nil, err
	}
	config := net.ListenConfig{Control: security.control, KeepAliveConfig: keepAlive}
	return config.Listen(ctx, "tcp", string(address))
}

// DialFunc opens a connection to an aggregator. A Sender delays acknowledgements only
// on one that has the method SetReadLowWater(bytes int) error, which does what SO_RCVLOWAT does.
type DialFunc func(ctx context.Context, address Address) (net.Conn, error)

func (s Security) dialTCP(ctx context.Context, address Address) (net.Conn, error) {
	if err := s.Permits(address); err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: dialTimeout, Control: s.control, KeepAliveConfig: keepAlive}
	conn, err := dialer.DialContext(ctx, "tcp", string(address))
	if err != nil {
		return nil, err
	}
	return newRawTCPConn(conn.(*net.TCPConn))
}

// dialer makes connections to aggregators.
type dialer struct {
	dial DialFunc
	tls  *tls.Config
}

// newDialer dials over TCP if dial is nil.
func newDialer(security Security, dial DialFunc, log *slog.Logger) (dialer, error) {
	if dial == nil {
		dial = security.dialTCP
	}
	config, err := security.tlsConfig(log)
	return dialer{dial, config}, err
}

// connect returns a connection that has had its handshake, and is closed when ctx ends.
func (d dialer) connect(ctx context.Context, address Address) (net.Conn, error) {
	raw, err := d.dial(ctx, address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { raw.Close() })
	return handshake(raw, d.tls, tls.Client, wire.Greet)
}

func (d dialer) probe(ctx context.Context, address Address) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	_, err := d.connect(ctx, address)
	return err
}

// Probe reports why an aggregator could not be sent to. It sends no data.
func Probe(ctx context.Context, address Address, security Security) error {
	d, err := newDialer(security, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	return d.probe(ctx, address)
}

// handshake secures a new connection, if there is a TLS configuration, and
// agrees on the protocol. It leaves the handshake's deadline in force.
func handshake(raw net.Conn, config *tls.Config,
	secure func(net.Conn, *tls.Config) *tls.Conn, greet func(io.ReadWriter) error,
) (net.Conn, error) {
	if err := raw.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return nil, err
	}
	conn := raw
	if config != nil {
		conn = secure(raw, config)
	}
	err := greet(conn)
	var notTLS tls.RecordHeaderError
	var alert *net.OpError
	switch {
	case errors.As(err, &notTLS) && notTLS.Conn != nil:
		_, _ = io.WriteString(raw, wire.TLSRequired) // a courtesy; we close either way
		return nil, errPeerLacksTLS
	case errors.As(err, &alert) && alert.Op == "remote error":
		return nil, fmt.Errorf("the peer refused our cluster key or certificate (%w); copy the same key file to both ends, or use one CA", err)
	}
	return conn, err
}
