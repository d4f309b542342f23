package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"strobe/internal/heap"
	"strobe/outputs/clickhouse"
	"strobe/query"
	"strobe/query/local"
	"strobe/query/remote"
	"strobe/score"
)

type serverFlag struct {
	Server string `xor:"source" placeholder:"URL" help:"The server to ask. By default, that of $$STROBE_SERVER or /etc/strobe/client.toml."`
}

// ProvideClient is called by kong, for a command whose Run takes a *remote.Client.
func (f *serverFlag) ProvideClient() (*remote.Client, error) {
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

// ProvideService is called by kong, for a command whose Run takes a query.Service.
func (f *sourceFlags) ProvideService() (query.Service, error) {
	return f.open(context.Background(), score.Config{})
}

// open returns the service that the flags name. It uses config only where it has to compute scores itself.
func (f *sourceFlags) open(ctx context.Context, config score.Config) (query.Service, error) {
	if f.isServer() {
		return f.ProvideClient()
	}
	heap.DelayFirstCollection()
	return f.openLocal(ctx, config)
}

func (f *sourceFlags) isServer() bool { return f.Data == "" && f.ClickHouse == "" }

// openLocal reads ClickHouse if that is named, and else the directory. Unless
// config is set, it scores as the file's [score] says, or as the store's root last did.
func (f *sourceFlags) openLocal(ctx context.Context, config score.Config) (local.Service, error) {
	if f.ClickHouse == "" {
		return local.Directory(f.Data, config)(ctx)
	}
	file, err := loadSections(f.ClickHouse, "store", "score")
	if err != nil {
		return local.Service{}, err
	}
	if file.Store == nil || file.Store.ClickHouse == nil {
		return local.Service{}, fmt.Errorf("%s has no [store.clickhouse] section", f.ClickHouse)
	}
	if config.IsUnset() {
		file.Score.Topology = config.Topology
		config = file.Score
	}
	return local.Service{Config: config, Dir: f.Data}.Over(clickhouse.Watch(*file.Store.ClickHouse))(ctx)
}

// scoringFlags are those of a command that can score by a file's settings.
type scoringFlags struct {
	sourceFlags
	Config string `placeholder:"FILE" help:"Score with the limits and thresholds in this file's [score] section. It needs --data or --clickhouse."`
}

func (f *scoringFlags) Validate() error {
	if f.Config != "" && f.isServer() {
		return errors.New("--config needs --data or --clickhouse, since a server scores with its own [score] section")
	}
	return nil
}

// service scores by the file if there is one. With afresh it then ignores stored scores, even where the rows are gone.
func (f *scoringFlags) service(ctx context.Context, afresh bool) (query.Service, error) {
	if f.Config == "" {
		return f.open(ctx, score.Config{})
	}
	file, err := loadScoring(f.Config)
	if err != nil {
		return nil, err
	}
	heap.DelayFirstCollection()
	source, err := f.openLocal(ctx, file.Score)
	if afresh {
		source.Config, source.Rescore = file.Score, true // even if the file has only the defaults
	}
	return source, err
}
