package web

import (
	"context"
	"net/url"

	"strobe/query"
	"strobe/query/plots"
	"strobe/query/remote"
	"strobe/web/internal/report"
)

// Report returns the page of a job as one self-contained file. The format is "html" or "pdf".
func Report(ctx context.Context, s query.Service, reference, format string) ([]byte, error) {
	page, err := jobPage(ctx, s, reference)
	if err != nil {
		return nil, err
	}
	return report.Render(page, format)
}

// jobPage leaves the binning to a server, which spares the network the rows.
func jobPage(ctx context.Context, s query.Service, reference string) (*plots.JobPage, error) {
	if client, ok := s.(*remote.Client); ok {
		params := struct {
			Width int `param:"width"`
		}{report.Width}
		page, err := remote.Get[plots.JobPage](ctx, client, "jobs/"+url.PathEscape(reference)+"/plots", params)
		return &page, err
	}
	return plots.NewJobPage(ctx, s, reference, plots.PageQuery{Width: report.Width})
}
