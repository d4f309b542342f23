// Package local answers queries from a view: a store's directory, or ClickHouse.
package local

import (
	"context"
	"errors"
	"io/fs"
	"reflect"

	"strobe/internal/disk"
	"strobe/query"
	"strobe/query/follow"
	"strobe/query/plots"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// Service is the query.Service of a view, with no limit on what may be seen.
type Service struct {
	View   store.View
	Config score.Config
	// Rescore makes Score work from the rows, whatever is stored.
	Rescore bool
	// Dir is the store's directory, if there is one. The tree is read from it.
	Dir string
	// Reopen is nil for data that does not change.
	Reopen Opener
}

// Opener returns a Service of the data as it is now.
type Opener func(context.Context) (Service, error)

// Over returns the Opener that gives l with a new view each time.
func (l Service) Over(view func(context.Context) (store.View, error)) Opener {
	l.Reopen = func(ctx context.Context) (now Service, err error) {
		now = l
		now.View, err = view(ctx)
		return now, err
	}
	return l.Reopen
}

// Directory returns the Opener of a store. With a zero config, it scores as the store's root last did.
func Directory(dir string, config score.Config) (open Opener) {
	watcher := store.Watch(dir)
	return func(context.Context) (now Service, err error) {
		now = Service{Config: config, Dir: dir, Reopen: open}
		now.View, err = watcher.Reader()
		if err == nil && reflect.ValueOf(config).IsZero() {
			now.Config, err = storedscore.LoadConfig(disk.OS(dir))
		}
		return now, err
	}
}

// Latest implements query.Service.
func (l Service) Latest(ctx context.Context) (query.Service, error) {
	if l.Reopen == nil {
		return l, nil
	}
	return l.Reopen(ctx)
}

// JobPage implements query.Service.
func (l Service) JobPage(ctx context.Context, reference string, q query.PageQuery) (*query.JobPage, error) {
	return plots.NewJobPage(ctx, l, reference, q)
}

// Watch implements query.Service.
func (l Service) Watch(ctx context.Context, q query.WatchQuery, emit func(query.Update) error) error {
	return follow.Run(ctx, follow.Direct(l), q, emit)
}

// Tree implements query.Service.
func (l Service) Tree(context.Context) (tree query.Tree, err error) {
	if l.Dir == "" {
		return tree, query.Refuse(fs.ErrNotExist, "ClickHouse does not know who is connected where; ask a root, with --data or --server")
	}
	err = disk.ReadJSON(disk.OS(l.Dir), query.TreeFile, &tree)
	if errors.Is(err, fs.ErrNotExist) {
		err = query.Refuse(fs.ErrNotExist, "no `strobe aggregate` has run on %s", l.Dir)
	}
	return tree, err
}
