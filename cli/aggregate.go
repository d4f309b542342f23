package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"reflect"
	"syscall"

	"strobe/aggregate"
	"strobe/internal/heap"
	"strobe/internal/systemd"
	"strobe/outputs/clickhouse"
	"strobe/query/local"
	"strobe/store"
	"strobe/web"
)

type aggregateCommand struct {
	Config string `default:"/etc/strobe/aggregate.toml" placeholder:"FILE" help:"The configuration (default ${default}), and *.toml in aggregate.conf.d beside it."`
	Check  bool   `help:"Only validate it."`
}

func (*aggregateCommand) Help() string {
	return examples("Runs until SIGTERM, and then writes out what it holds. SIGHUP reloads the configuration.",
		"strobe aggregate --config /etc/strobe/aggregate.toml --check",
		"strobe aggregate --config /etc/strobe/aggregate.toml")
}

func (c *aggregateCommand) Run() error {
	ctx := untilSignal()
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	file, err := loadAggregator(c.Config)
	if err != nil {
		return err
	}
	if c.Check {
		fmt.Println(c.Config, "is valid")
		return nil
	}
	heap.KeepTight()
	survivePipe() // a log reader that goes must not take the root with it
	log := newLog(slog.LevelInfo)
	p := aggregatorProgram{path: c.Config, file: file, server: aggregate.NewServer(log), log: log, stopHTTP: func() {}}
	go systemd.Watchdog(ctx, func(context.Context) error { return p.server.Progressing() }, log)
	err = p.run(ctx, reload)
	systemd.Stopping()
	p.stopHTTP()
	return errors.Join(err, p.server.Close())
}

// aggregatorProgram joins an aggregator and its HTTP server.
type aggregatorProgram struct {
	path   string
	file   aggregatorFile
	server *aggregate.Server
	log    *slog.Logger
	// stopHTTP waits for the server to end. It does nothing if none is running.
	stopHTTP func()
}

func (p *aggregatorProgram) run(ctx context.Context, reload <-chan os.Signal) error {
	if p.file.Store != nil && p.file.Store.Standby {
		systemd.Ready("standing by until the store is free")
	}
	err := p.server.Start(ctx, p.file.Config)
	if err == nil {
		err = p.startHTTP(&p.file)
	}
	for refused := ""; err == nil && ctx.Err() == nil; {
		systemd.Ready(fmt.Sprintf("listening on %s%s", p.file.Aggregator.Listen, refused))
		select {
		case <-ctx.Done():
		case err = <-p.server.Failed():
		case <-reload:
			err := p.reload()
			p.server.NoteReload(err)
			if err != nil {
				p.log.Error("the new configuration is refused, and the old one goes on", "error", err)
				refused = "; the last reload was refused: " + err.Error()
			} else {
				p.log.Info("reloaded")
				refused = ""
			}
		}
	}
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (p *aggregatorProgram) reload() error {
	next, err := loadAggregator(p.path)
	if err != nil {
		return err
	}
	sameHTTP := reflect.DeepEqual([]any{next.HTTP, next.Store, next.Upstream == nil, next.Score}, []any{p.file.HTTP, p.file.Store, p.file.Upstream == nil, p.file.Score})
	if err := p.server.Reload(next.Config); err != nil {
		return err
	}
	if !sameHTTP {
		p.stopHTTP()
		if err := p.startHTTP(&next); err != nil {
			return errors.Join(err, p.server.Reload(p.file.Config), p.startHTTP(&p.file))
		}
	}
	p.file = next
	return nil
}

func (p *aggregatorProgram) startHTTP(file *aggregatorFile) error {
	if file.HTTP.Listen == "" {
		return nil
	}
	options := web.Options{Config: file.HTTP, Metrics: p.server.WriteMetrics, Health: p.server.Health, Memory: ownMemory(), Log: p.log}
	if dir := file.StoreDir(); dir != "" {
		view := func(context.Context) (store.View, error) {
			if reader, open, err := p.server.Reader(); open {
				return reader, err
			}
			return store.OpenReader(dir)
		}
		if s := file.Store; s != nil && s.ClickHouse != nil && s.ClickHouse.Read {
			view = clickhouse.Watch(*s.ClickHouse)
		}
		options.Dir, options.Open = dir, local.Service{Config: file.Score, Dir: dir}.Over(view)
	}
	server, err := web.Listen(options)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(ctx); err != nil {
			p.log.Error("HTTP has stopped; rows are still being taken", "error", err)
		}
	}()
	p.stopHTTP = func() {
		stop()
		<-done
	}
	return nil
}
