package api

import (
	"cmp"
	"context"
	"time"

	"strobe/metric"
	"strobe/query"
	"strobe/query/access"
	"strobe/query/digest"
	"strobe/view"
	"strobe/view/document"
	"strobe/web/internal/route"
)

type jobsPage struct {
	Table view.JobTable `json:"table"`
	// Total, More and Damage are those of query.JobList.
	Total  int          `json:"total"`
	More   bool         `json:"more,omitempty"`
	Damage query.Damage `json:"damage,omitempty"`
}

func serveJobs(ctx context.Context, call route.Call, q query.JobQuery) (jobsPage, error) {
	list, err := call.Service.Jobs(ctx, q)
	table := view.NewJobTable(list.Jobs, q.Sort, call.Identity.Role == access.User)
	return jobsPage{Table: table, Total: list.Total, More: list.More, Damage: list.Damage}, err
}

// adviceLength is the period that advice draws on.
const adviceLength = 30 * 24 * time.Hour

// serveAdvice goes back to the caller's latest job if none has ended lately. With no job at all, the advice is empty.
func serveAdvice(ctx context.Context, call route.Call, _ struct{}) (view.Advice, error) {
	names := call.Identity.Names()
	if len(names) == 0 {
		return view.Advice{}, nil
	}
	latest := query.JobQuery{Descending: true, NoScores: true, Limit: 1, NoTotal: true}
	latest.Users, latest.Running = names, new(false)
	list, err := call.Service.Jobs(ctx, latest)
	if err != nil || len(list.Jobs) == 0 {
		return view.Advice{}, err
	}
	to := metric.TimeOf(time.Now())
	if end := *cmp.Or(list.Jobs[0].End, &to); to.Sub(end) >= adviceLength {
		to = end
	}
	d, err := digest.Of(ctx, call.Service, query.Period{From: max(0, to.Add(-adviceLength)), To: to}, names)
	if err != nil || d == nil {
		return view.Advice{}, err
	}
	return view.NewAdvice(d), nil
}

func usageReport(ctx context.Context, call route.Call, q query.UsageQuery) (*view.UsageReport, error) {
	q.Overview = true
	answer, err := call.Service.Usage(ctx, q)
	if err != nil {
		return nil, err
	}
	return view.NewUsageReport(answer), nil
}

type usageFileParams struct {
	query.UsageQuery
	Format string `param:"format" default:"html" enum:"html,pdf" help:"The kind of file."`
}

func serveUsageFile(ctx context.Context, call route.Call, p usageFileParams) (route.File, error) {
	report, err := usageReport(ctx, call, p.UsageQuery)
	if err != nil {
		return route.File{}, err
	}
	render := document.UsageHTML
	if p.Format == "pdf" {
		render = document.UsagePDF
	}
	file := reportFile("usage", p.Format)
	file.Body, err = render(report)
	return file, err
}

// reportFile lacks only its body. The format is html or pdf.
func reportFile(name, format string) route.File {
	if format == "pdf" {
		return route.File{ContentType: "application/pdf", Name: name + ".pdf"}
	}
	return route.File{ContentType: "text/html; charset=utf-8", Name: name + ".html"}
}
