package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"strobe/internal/rowcodec"
	"strobe/metric"
	"strobe/transport/internal/wire"
)

// Sink is where a Receiver puts batches.
type Sink interface {
	// StoreID identifies the store that the batches end up in.
	StoreID() string
	// Open admits a producer, and returns the last batch of its epoch that is
	// durable. From then on, acknowledge is called, from any goroutine, as more
	// become so; it never blocks. The producer is shown any error.
	Open(producer metric.Producer, acknowledge func(seq uint64)) (s Session, durable uint64, err error)
}

// Session takes the batches of one producer.
type Session interface {
	// Append takes a batch, which it must not keep. It may block to slow the
	// producer down, and is given the same batch again after a reconnection.
	Append(ctx context.Context, b *metric.Batch) error
	Close()
}

// Receiver is the aggregator's end of the protocol. A peer that breaks the
// protocol loses its own connection and nothing else.
type Receiver struct {
	sink    Sink
	tls     *tls.Config
	log     *slog.Logger
	schemas rowcodec.SchemaCache
	batches sync.Pool
}

// NewReceiver returns a Receiver that feeds sink.
func NewReceiver(sink Sink, security Security, log *slog.Logger) (*Receiver, error) {
	config, err := security.tlsConfig()
	if err != nil {
		return nil, err
	}
	r := &Receiver{sink: sink, tls: config, log: log}
	r.batches.New = func() any { return new(metric.Batch) }
	return r, nil
}

// Serve accepts connections until ctx ends, then closes the listener and
// waits for them to finish.
func (r *Receiver) Serve(ctx context.Context, listener net.Listener) {
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	var connections sync.WaitGroup
	defer connections.Wait()
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			connections.Go(func() { r.ServeConn(ctx, conn) })
		case ctx.Err() != nil || errors.Is(err, net.ErrClosed):
			return
		default:
			// Most likely descriptors ran out, and some will be freed.
			r.log.Error("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// ServeConn serves one connection until it or ctx ends, and closes it.
func (r *Receiver) ServeConn(ctx context.Context, raw net.Conn) {
	connCtx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	defer raw.Close()
	context.AfterFunc(connCtx, func() { raw.Close() })

	log := r.log.With("peer", raw.RemoteAddr().String())
	conn, err := handshake(raw, r.tls, tls.Server, wire.Answer)
	if err == nil {
		err = newDownlink(r, conn, log).serve(connCtx, hangUp)
	}
	if ctx.Err() == nil && !errors.Is(err, io.EOF) {
		log.Warn("closed a connection", "error", err)
	}
}
