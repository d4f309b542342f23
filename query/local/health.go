package local

import (
	"context"
	"time"

	"strobe/metric"
	"strobe/query"
	"strobe/query/health"
	"strobe/score"
	"strobe/store"
)

// Health implements query.Service.
func (l Service) Health(ctx context.Context, q query.HealthQuery) (*query.Health, error) {
	cluster := health.Cluster{View: l.View, Limits: l.Config.FaultLimits(), Now: metric.TimeOf(time.Now()), TableVersion: tableVersion()}
	cluster.Score = func(ctx context.Context, run *store.Run) (*score.Digest, error) {
		return l.digestOfReference(ctx, run.Reference())
	}
	// Without a tree, as in ClickHouse or a store of imports, the rows tell who is silent.
	if tree, err := l.Tree(ctx); err == nil && !tree.Outdated {
		cluster.Tree = &tree
	}
	return cluster.Judge(ctx, q)
}
