package web

import (
	"net/http"

	"strobe/query/plots"
	"strobe/view/pages"
	"strobe/web/internal/api"
	"strobe/web/internal/report"
	"strobe/web/internal/route"
)

// pageFiles serves every path outside the API.
func pageFiles() http.Handler { return pages.Handler() }

// pageRoutes are the routes that only the pages use.
func pageRoutes(groups plots.Groups) []route.Route {
	return append(api.PlotRoutes(groups), report.Route())
}
