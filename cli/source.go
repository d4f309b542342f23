package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"

	"strobe/outputs/clickhouse"
	"strobe/query"
	"strobe/query/remote"
	"strobe/score"
	"strobe/store"
)

type serverFlag struct {
	Server string `xor:"source" placeholder:"URL" help:"The server to ask. By default, that of $$STROBE_SERVER or /etc/strobe/client.toml."`
}

func (f *serverFlag) connect() (*remote.Client, error) {
	client, err := remote.Connect(f.Server, os.Getenv)
	if errors.Is(err, remote.ErrNoServer) {
		warn("%v\nsee this command's --help", err)
		return nil, exitStatus(exitUsage)
	}
	return client, err
}

// sourceFlags say where a command reads from.
type sourceFlags struct {
	Data       string `xor:"source" placeholder:"DIR" help:"The store's directory, to read it directly."`
	ClickHouse string `name:"clickhouse" xor:"source" placeholder:"FILE" help:"Read from the ClickHouse that this file's [store.clickhouse] names, and score as its [score] says."`
	serverFlag
}

// open uses config only where it has to compute scores itself.
func (f *sourceFlags) open(ctx context.Context, config score.Config) (query.Service, error) {
	return f.watch(config)(ctx)
}

// watch is open for a command that reads again and again.
func (f *sourceFlags) watch(config score.Config) func(context.Context) (query.Service, error) {
	if f.ClickHouse != "" {
		return watchClickHouse(f.ClickHouse, config)
	}
	if f.Data == "" {
		client, err := f.connect()
		return func(context.Context) (query.Service, error) { return client, err }
	}
	return localService(f.Data, config)
}

// watchClickHouse takes an aggregator's file, whose [score] holds unless config is set.
func watchClickHouse(path string, config score.Config) func(context.Context) (query.Service, error) {
	file, err := loadSections(path, "store", "score")
	if err == nil && (file.Store == nil || file.Store.ClickHouse == nil) {
		err = fmt.Errorf("%s has no [store.clickhouse] section", path)
	}
	if err != nil {
		return func(context.Context) (query.Service, error) { return nil, err }
	}
	if reflect.ValueOf(config).IsZero() {
		config = file.Score
	}
	return serviceOf(clickhouse.Watch(*file.Store.ClickHouse), config)
}

func serviceOf(view func(context.Context) (store.View, error), config score.Config) func(context.Context) (query.Service, error) {
	return func(ctx context.Context) (query.Service, error) {
		now, err := view(ctx)
		return query.Local{View: now, Config: config}, err
	}
}

// watchLocal returns a function that gives the store in dir as it is now.
func watchLocal(dir string) func(context.Context) (store.View, error) {
	watcher := store.Watch(dir)
	return func(context.Context) (store.View, error) { return watcher.Reader() }
}
