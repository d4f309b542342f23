package query

import (
	"strobe/metric"
	"strobe/score"
)

// PageQuery asks for the plots of a job or a node.
type PageQuery struct {
	Period
	Width   int      `param:"width" default:"720" min:"1" max:"4096" help:"The most columns wanted, give or take one."`
	Metrics []string `param:"metric" help:"More to plot, as METRIC or METRIC:INSTANCE."`
}

// JobPage is all that the page and the reports of a job show.
type JobPage struct {
	Reference string        `json:"reference"`
	Report    *score.Report `json:"report"`
	// Whole is the job's time so far, and Period the part of it that is plotted.
	Whole  Period        `json:"whole"`
	Period Period        `json:"period"`
	Steps  []metric.Step `json:"steps"`
	Panels []*Panel      `json:"panels"`
	Phases []Phase       `json:"phases"`
	Events []Event       `json:"events"`
	// Earlier has the same user's latest runs of the same name before this one.
	Earlier []ListedJob `json:"earlier"`
	// Notes say what was left out, and why.
	Notes []string `json:"notes"`
	// Damage may have hidden some of Earlier.
	Damage Damage `json:"damage,omitempty"`
}

// Event is something that a policy noticed.
type Event struct {
	Time metric.Time `json:"time"`
	// Node is "all" for the job as a whole.
	Node   string `json:"node"`
	Policy string `json:"policy"`
	// Instance is the device or the like that it concerns, if any.
	Instance string `json:"instance"`
	Message  string `json:"message"`
}

// Phase is a time in which most ranks were in a phase that the application marked.
type Phase struct {
	Name string `json:"name"`
	Period
}

// Period is the time after From, up to and including To.
type Period struct {
	From metric.Time `json:"from" param:"from" help:"By default a job's start, or else an hour before to; for load, a minute."`
	To   metric.Time `json:"to" param:"to" help:"By default a job's end, or else now."`
}
