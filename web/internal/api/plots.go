package api

import (
	"context"
	"io/fs"
	"maps"
	"slices"
	"time"

	"strobe/metric"
	"strobe/query"
	"strobe/query/access"
	"strobe/query/plots"
	"strobe/query/remote/wire"
	"strobe/view"
	"strobe/view/tabular"
	"strobe/web/internal/route"
)

type loadParams struct {
	Metric   string `param:"metric" required:"" example:"cpu" help:"A metric of the catalog, such as lustre."`
	Instance string `param:"instance" help:"One file system, device or port."`
	query.Period
}

type nodeParams struct {
	Name string `param:"name" required:"" example:"n1" help:"The node."`
	Job  string `param:"job" example:"4211" help:"Shows the node during this job. Only staff may leave it out."`
	query.PageQuery
}

type plotRoutes plots.Groups

// PlotRoutes returns the routes that the pages draw from.
func PlotRoutes(groups plots.Groups) []route.Route {
	g := plotRoutes(groups)
	return []route.Route{
		route.Get("/api/v1/plots/catalog", "The metrics, orders and period that a heatmap can have", access.Staff, g.serveCatalog),
		route.Get("/api/v1/plots/heatmap", "A metric with nodes down and time across, binned to pixels", access.Staff, g.serveHeatmap),
		route.Get("/api/v1/plots/load", "The jobs that account for a metric, such as a file system's traffic", access.Staff, serveLoad),
		route.Get("/api/v1/jobs/{ref}/plots", "All that a job's page shows", access.User, serveJob),
		route.Get("/api/v1/nodes/{name}/plots", "All that a node's page shows", access.User, g.serveNode),
		route.Get("/api/v1/jobs/{ref}/report", "A job's page as one HTML or PDF file", access.User, serveReport),
	}
}

func (g plotRoutes) serveCatalog(ctx context.Context, call route.Call, _ struct{}) (*plots.Catalog, error) {
	catalog, err := plots.NewCatalog(ctx, call.Service)
	if err != nil {
		return nil, err
	}
	configured := slices.Sorted(maps.Keys(g))
	if len(relays(ctx, call)) > 0 {
		configured = append(configured, plots.RelayOrder)
	}
	stored := slices.DeleteFunc(catalog.Groups, func(order string) bool { return slices.Contains(configured, order) })
	catalog.Groups = append(append([]string{}, configured...), stored...)
	return catalog, nil
}

func (g plotRoutes) serveHeatmap(ctx context.Context, call route.Call, q plots.HeatmapQuery) (_ *plots.Heatmap, err error) {
	q.Period, err = periodOf(q.From, q.To, time.Hour)
	if err != nil {
		return nil, err
	}
	if q.Order == plots.RelayOrder {
		relay := relays(ctx, call)
		q.Label = func(node string) string { return relay[node] }
	} else if g[q.Order] != nil {
		q.Label = plots.Groups(g).Labeller(q.Order)
	}
	return plots.NewHeatmap(ctx, call.Service, q)
}

// relays returns the relay that each node sends to. A store with no tree has none.
func relays(ctx context.Context, call route.Call) map[string]string {
	tree, _ := call.Service.Tree(ctx)
	found := map[string]string{}
	for _, m := range tree.Members {
		if m.Kind == "node" && len(m.Via) > 0 && m.Via[0] != tree.Root {
			found[m.Name] = m.Via[0]
		}
	}
	return found
}

func serveLoad(ctx context.Context, call route.Call, p loadParams) (*plots.Load, error) {
	period, err := periodOf(p.From, p.To, time.Minute)
	if err != nil {
		return nil, err
	}
	return plots.NewLoad(ctx, call.Service, p.Metric, p.Instance, period)
}

func serveJob(ctx context.Context, call route.Call, p wire.PageParams) (*view.JobPage, error) {
	if p.To != 0 && p.To <= p.From {
		return nil, errBackward()
	}
	page, err := call.Service.JobPage(ctx, p.Ref, p.PageQuery)
	if err != nil {
		return nil, err
	}
	return view.NewJobPage(page), nil
}

type nodePage struct {
	plots.NodePage
	EventTable tabular.Table `json:"event_table"`
}

func (g plotRoutes) serveNode(ctx context.Context, call route.Call, p nodeParams) (*nodePage, error) {
	q := p.PageQuery
	if p.Job == "" || p.From != 0 || p.To != 0 {
		var err error
		if q.Period, err = periodOf(p.From, p.To, time.Hour); err != nil {
			return nil, err
		}
	}
	page, err := plots.NewNodePage(ctx, call.Service, p.Name, p.Job, q)
	if err != nil {
		return nil, err
	}
	for order := range g {
		if label := plots.Groups(g).Labeller(order)(p.Name); label != "" && call.Identity.Role >= access.Staff {
			page.Facts[order] = label
		}
	}
	return &nodePage{NodePage: *page, EventTable: view.EventTable(page.Events)}, nil
}

func periodOf(from, to metric.Time, usual time.Duration) (query.Period, error) {
	if to == 0 {
		to = metric.TimeOf(time.Now())
	}
	if from == 0 {
		from = max(0, to.Add(-usual))
	}
	if to <= from {
		return query.Period{}, errBackward()
	}
	return query.Period{From: from, To: to}, nil
}

func errBackward() error {
	return query.Refuse(fs.ErrInvalid, "the period is empty: from must be before to")
}
