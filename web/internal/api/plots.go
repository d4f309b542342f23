package api

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"strobe/metric"
	"strobe/query"
	"strobe/query/access"
	"strobe/query/plots"
	"strobe/query/remote/wire"
	"strobe/view"
	"strobe/view/document"
	"strobe/view/tabular"
	"strobe/web/internal/route"
)

type nodeParams struct {
	Name string `param:"name" required:"" example:"n1" help:"The node."`
	Job  string `param:"job" example:"4211" help:"Shows the node during this job. Only staff may leave it out."`
	query.PageQuery
}

func (h handlers) serveCatalog(ctx context.Context, call route.Call, q plots.CatalogQuery) (*plots.Catalog, error) {
	catalog, err := plots.NewCatalog(ctx, call.Service, q)
	if err != nil {
		return nil, err
	}
	configured := slices.Sorted(maps.Keys(h.groups))
	if len(relays(ctx, call)) > 0 {
		configured = append(configured, plots.RelayOrder)
	}
	stored := slices.DeleteFunc(catalog.Groups, func(order string) bool { return slices.Contains(configured, order) })
	catalog.Groups = listOf(append(configured, stored...))
	return catalog, nil
}

type heatmapPage struct {
	plots.Heatmap
	View view.SystemPlot `json:"view"`
}

func (h handlers) serveHeatmap(ctx context.Context, call route.Call, q plots.HeatmapQuery) (_ *heatmapPage, err error) {
	q.Period, err = withDefaults(q.Period, time.Hour)
	if err != nil {
		return nil, err
	}
	if q.Order == plots.RelayOrder {
		relay := relays(ctx, call)
		q.Label = func(node string) string { return relay[node] }
	} else if h.groups[q.Order] != nil {
		q.Label = h.groups.Labeller(q.Order)
	}
	heatmap, err := plots.NewHeatmap(ctx, call.Service, q)
	if err != nil {
		return nil, err
	}
	return &heatmapPage{Heatmap: *heatmap, View: view.NewSystemPlot(heatmap)}, nil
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

func serveLoad(ctx context.Context, call route.Call, q plots.LoadQuery) (_ *plots.Load, err error) {
	q.Period, err = withDefaults(q.Period, time.Minute)
	if err != nil {
		return nil, err
	}
	return plots.NewLoad(ctx, call.Service, q)
}

func serveChoices(ctx context.Context, call route.Call, q plots.ChoicesQuery) (_ *plots.Choices, err error) {
	if q.Job == "" || q.From != 0 || q.To != 0 {
		q.Period, err = withDefaults(q.Period, time.Hour)
		if err != nil {
			return nil, err
		}
	}
	return plots.NewChoices(ctx, call.Service, q)
}

func serveJob(ctx context.Context, call route.Call, p wire.PageParams) (*view.JobPage, error) {
	if p.To != 0 && p.To <= p.From {
		return nil, errBackward
	}
	page, err := call.Service.JobPage(ctx, p.Ref, p.PageQuery)
	if err != nil {
		return nil, err
	}
	return view.NewJobPage(page), nil
}

type nodePage struct {
	plots.NodePage
	Plots      []view.Plot   `json:"plots"`
	EventTable tabular.Table `json:"event_table"`
	JobTable   view.JobTable `json:"job_table"`
}

func (h handlers) serveNode(ctx context.Context, call route.Call, p nodeParams) (_ *nodePage, err error) {
	if p.Job == "" || p.From != 0 || p.To != 0 {
		p.Period, err = withDefaults(p.Period, time.Hour)
		if err != nil {
			return nil, err
		}
	}
	page, err := plots.NewNodePage(ctx, call.Service, p.Name, p.Job, p.PageQuery)
	if err != nil {
		return nil, err
	}
	for order := range h.groups {
		if label := h.groups.Label(order, p.Name); label != "" && call.Identity.Role >= access.Staff {
			page.Facts[order] = label
		}
	}
	return &nodePage{
		NodePage: *page, Plots: view.NewPlots(page.Panels, "capacity"),
		EventTable: view.EventTable(page.Events), JobTable: view.NewJobTable(page.Jobs, "", false),
	}, nil
}

// withDefaults makes a period end now and have the usual length, unless it says otherwise.
func withDefaults(p query.Period, usual time.Duration) (query.Period, error) {
	p.To = cmp.Or(p.To, metric.TimeOf(time.Now()))
	p.From = cmp.Or(p.From, max(0, p.To.Add(-usual)))
	if p.To <= p.From {
		return query.Period{}, errBackward
	}
	return p, nil
}

var errBackward = query.Refuse(fs.ErrInvalid, "the period is empty: from must be before to")

type reportParams struct {
	wire.JobParams
	Format string `param:"format" default:"html" enum:"html,pdf" help:"The kind of file."`
	Full   bool   `param:"full" help:"All that the caller may see. By default it has only what the job's owner may see."`
}

func serveReport(ctx context.Context, call route.Call, p reportParams) (route.File, error) {
	page, err := call.Service.JobPage(ctx, p.Ref, query.PageQuery{Width: document.Width, ForOwner: !p.Full})
	if err != nil {
		return route.File{}, err
	}
	render := document.HTML
	if p.Format == "pdf" {
		render = document.PDF
	}
	file := reportFile("job-"+strings.Map(fileNameRune, page.Report.Job.ID), p.Format)
	file.Body, err = render(view.NewJobPage(page))
	return file, err
}

// fileNameRune keeps what is safe in any file's name.
func fileNameRune(r rune) rune {
	if r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r == '-' {
		return r
	}
	return '_'
}
