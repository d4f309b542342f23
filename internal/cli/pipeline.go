package cli

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"strobe/aggregate"
	"strobe/store"
	"strobe/transport"
)

// pipeline is a node's sender and a root in one process, joined by a pipe.
type pipeline struct {
	sender *transport.Sender
	store  *store.Writer
	log    *slog.Logger
}

func startPipeline(dir, node string, log *slog.Logger) (*pipeline, error) {
	writer, err := store.Open(store.DefaultConfig(dir), log)
	if err != nil {
		return nil, err
	}
	p := &pipeline{store: writer, log: log}
	receiver, err := transport.NewReceiver(transport.NewHop(node), aggregate.NewRoot(writer, log), transport.Security{}, log)
	if err == nil {
		p.sender, err = transport.NewSender(transport.SenderOptions{
			Node: node, Upstream: transport.DefaultUpstream(), Log: log,
			Dial: func(ctx context.Context, _ transport.Address) (net.Conn, error) {
				near, far := net.Pipe()
				go receiver.ServeConn(ctx, far)
				return near, nil
			},
		})
	}
	if err != nil {
		return nil, errors.Join(err, writer.Close(context.Background()))
	}
	return p, nil
}

func (p *pipeline) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return errors.Join(p.sender.Close(ctx), p.store.Close(ctx))
}
