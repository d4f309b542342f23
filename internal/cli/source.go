package cli

import (
	"context"
	"errors"
	"os"

	"strobe/internal/remote"
	"strobe/internal/service"
	"strobe/score"
	"strobe/store"
)

type serverFlag struct {
	Server string `xor:"source" placeholder:"URL" help:"The server to ask. By default, that of $$STROBE_SERVER or /etc/strobe/client.toml."`
}

func (f *serverFlag) connect() (*remote.Client, error) {
	client, err := remote.Connect(f.Server, os.Getenv)
	if errors.Is(err, remote.ErrNoServer) {
		warn("%v", err)
		return nil, exitStatus(exitUsage)
	}
	return client, err
}

// sourceFlags say where a command reads from.
type sourceFlags struct {
	Data string `xor:"source" placeholder:"DIR" help:"The store's directory, to read it directly."`
	serverFlag
}

// open uses config only where it has to compute scores itself.
func (f *sourceFlags) open(ctx context.Context, config score.Config) (service.Service, error) {
	return f.watch(config)(ctx)
}

// watch is open for a command that reads again and again.
func (f *sourceFlags) watch(config score.Config) func(context.Context) (service.Service, error) {
	if f.Data == "" {
		client, err := f.connect()
		return func(context.Context) (service.Service, error) { return client, err }
	}
	view := watchLocal(f.Data)
	return func(ctx context.Context) (service.Service, error) {
		now, err := view(ctx)
		return service.Local{View: now, Config: config}, err
	}
}

// watchLocal returns a function that gives the store in dir as it is now.
func watchLocal(dir string) func(context.Context) (store.View, error) {
	watcher := store.Watch(dir)
	return func(context.Context) (store.View, error) { return watcher.Reader() }
}
