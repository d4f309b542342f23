// Package api declares the routes that put query.Service on the network.
package api

import (
	"context"

	"strobe/metric"
	"strobe/query"
	"strobe/query/access"
	"strobe/query/remote/wire"
	"strobe/score"
	"strobe/web/internal/route"
)

// Options is what the routes need beyond their calls.
type Options struct {
	MaxValues int
}

// Routes returns them all.
func Routes(o Options) []route.Route {
	me := route.Get(wire.Prefix+"me", "Who the caller is", access.User,
		func(_ context.Context, call route.Call, _ struct{}) (access.Identity, error) {
			return call.Identity, nil
		})
	me.NoData = true
	watch := route.Stream(wire.Prefix+"watch", "The rows of a set, as they are stored", access.User, o.watch)
	watch.Live = true
	return []route.Route{
		me,
		route.Get(wire.Prefix+"sets", "The sets that have rows, and their metrics", access.User, sets),
		route.Get(wire.Prefix+"jobs", "A page of runs, with their chief scores", access.User, jobs),
		route.Get(wire.Prefix+"jobs/{ref}", "One run, with its spans and steps", access.User, job),
		route.Get(wire.Prefix+"jobs/{ref}/score", "The scores and findings of a run, or of a part of it", access.User, scores),
		route.Get(wire.Prefix+"summary", "Totals by user, account, partition or application", access.User, summary),
		route.Stream(wire.Prefix+"rows", "The rows of a set, by series", access.User, o.rows),
		watch,
		route.Get(wire.Prefix+"nodes", "Nodes, and the jobs that are running on them", access.User, nodes),
		route.Get(wire.Prefix+"tree", "Who is connected where", access.Staff, tree),
	}
}

// listOf makes an empty list [] in JSON, and not null.
func listOf[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func sets(ctx context.Context, call route.Call, _ struct{}) (wire.Sets, error) {
	schemas, err := call.Service.Sets(ctx)
	return wire.Sets{Sets: listOf(schemas)}, err
}

func jobs(ctx context.Context, call route.Call, q query.JobQuery) (query.JobList, error) {
	page, err := call.Service.Jobs(ctx, q)
	page.Jobs = listOf(page.Jobs)
	return page, err
}

func job(ctx context.Context, call route.Call, p wire.JobParams) (metric.Job, error) {
	return call.Service.Job(ctx, p.Ref)
}

func scores(ctx context.Context, call route.Call, p wire.ScoreParams) (*score.Report, error) {
	return call.Service.Score(ctx, p.Ref, p.Part)
}

func summary(ctx context.Context, call route.Call, q query.SummaryQuery) (query.Summary, error) {
	return call.Service.Summary(ctx, q)
}

func tree(ctx context.Context, call route.Call, _ struct{}) (query.Tree, error) {
	tree, err := call.Service.Tree(ctx)
	tree.Members = listOf(tree.Members)
	return tree, err
}
