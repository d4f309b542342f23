// Package report writes a job's page as one file, in HTML or PDF.
package report

import (
	"context"
	"strings"

	"strobe/query"
	"strobe/query/access"
	"strobe/web/internal/route"
)

// Width is how many columns a report's plots have at most.
const Width = 900

// Render takes the format "html" or "pdf".
func Render(page *query.JobPage, format string) ([]byte, error) {
	switch format {
	case "html":
		return renderHTML(page)
	case "pdf":
		return renderPDF(page)
	}
	return nil, route.Invalid("a report is html or pdf, not %.40q", format)
}

type params struct {
	Ref    string `param:"ref" required:"" example:"4211" help:"An ID, an alias or ID@START."`
	Format string `param:"format" default:"html" enum:"html,pdf" help:"The kind of file."`
}

// Route returns the route from which reports are downloaded.
func Route() route.Route {
	return route.Get("/api/v1/jobs/{ref}/report", "A job's page as one HTML or PDF file", access.User, serve)
}

func serve(ctx context.Context, call route.Call, p params) (route.File, error) {
	page, err := call.Service.JobPage(ctx, p.Ref, query.PageQuery{Width: Width})
	if err != nil {
		return route.File{}, err
	}
	file := route.File{ContentType: "text/html; charset=utf-8", Name: "job-" + strings.Map(plain, page.Report.Job.ID) + "." + p.Format}
	if p.Format == "pdf" {
		file.ContentType = "application/pdf"
	}
	file.Body, err = Render(page, p.Format)
	return file, err
}

// plain keeps what is safe in any file's name.
func plain(r rune) rune {
	if r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r == '-' {
		return r
	}
	return '_'
}
