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
	// Tree gives a value whose JSON is a wire.Tree. It may be nil.
	Tree      func() (any, error)
	MaxValues int
}

// Routes returns them all.
func Routes(o Options) []route.Route {
	me := route.Get(wire.Prefix+"me", "Who the caller is", access.User,
		func(_ context.Context, call route.Call, _ struct{}) (access.Identity, error) {
			return call.Identity, nil
		})
	me.Light = true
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
		route.Get(wire.Prefix+"nodes", "Nodes, and the jobs that are running on them", access.User, o.nodes),
		route.Get(wire.Prefix+"tree", "Who is connected where", access.Staff,
			func(_ context.Context, call route.Call, _ struct{}) (wire.Tree, error) { return call.Tree() }),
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

func jobs(ctx context.Context, call route.Call, p wire.JobsParams) (query.JobPage, error) {
	page, err := call.Service.Jobs(ctx, p.Query())
	page.Jobs = listOf(page.Jobs)
	return page, err
}

func job(ctx context.Context, call route.Call, p wire.JobParams) (metric.Job, error) {
	return call.Service.Job(ctx, p.Ref)
}

func scores(ctx context.Context, call route.Call, p wire.ScoreParams) (*score.Report, error) {
	return call.Service.Score(ctx, p.Ref, p.Part())
}

func summary(ctx context.Context, call route.Call, p wire.SummaryParams) (wire.Summary, error) {
	rows, err := call.Service.Summary(ctx, p.Query())
	return wire.Summary{Rows: listOf(rows)}, err
}
