package api

import (
	"context"
	"strings"

	"strobe/query"
	"strobe/query/remote/wire"
	"strobe/view"
	"strobe/view/document"
	"strobe/web/internal/route"
)

type reportParams struct {
	wire.JobParams
	Format string `param:"format" default:"html" enum:"html,pdf" help:"The kind of file."`
}

func serveReport(ctx context.Context, call route.Call, p reportParams) (route.File, error) {
	page, err := call.Service.JobPage(ctx, p.Ref, query.PageQuery{Width: document.Width})
	if err != nil {
		return route.File{}, err
	}
	render := document.HTML
	file := route.File{ContentType: "text/html; charset=utf-8", Name: "job-" + strings.Map(fileNameRune, page.Report.Job.ID) + "." + p.Format}
	if p.Format == "pdf" {
		render, file.ContentType = document.PDF, "application/pdf"
	}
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
