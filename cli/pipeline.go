package cli

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"strobe/aggregate"
	"strobe/client/shm"
	"strobe/daemon"
	"strobe/metric"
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

// closeApps is what daemon.ServeJob returns.
type closeApps = func(origins, last *metric.Table)

// serveApplications gives the commands that this process starts a socket of
// their own. They are monitored even if that fails.
func serveApplications(d *daemon.Daemon, config daemon.Config, job string) closeApps {
	var stop closeApps
	// A socket's path must be short, which TMPDIR may not be, and a blackboard belongs in memory.
	dir, err := os.MkdirTemp("/dev/shm", "strobe-run-")
	if err != nil {
		dir, err = os.MkdirTemp("", "strobe-run-")
	}
	if err == nil {
		config.Node.Socket = filepath.Join(dir, "socket")
		stop, err = d.ServeJob(&config, job)
	}
	if err != nil {
		warn("the command cannot publish metrics: %v", err)
		os.RemoveAll(dir)
		return func(_, _ *metric.Table) {}
	}
	_ = os.Setenv(shm.SocketVariable, config.Node.Socket) // both are valid
	return func(origins, last *metric.Table) {
		stop(origins, last)
		os.RemoveAll(dir)
	}
}
