package web

import (
	"context"

	"strobe/query"
	"strobe/web/internal/report"
)

// Report returns the page of a job as one self-contained file. The format is "html" or "pdf".
func Report(ctx context.Context, s query.Service, reference, format string) ([]byte, error) {
	page, err := s.JobPage(ctx, reference, query.PageQuery{Width: report.Width})
	if err != nil {
		return nil, err
	}
	return report.Render(page, format)
}
