// Package wire has what the server and its client must agree on: the parameters
// and answers of the API's routes, and how a caller is identified.
package wire

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"

	"strobe/metric"
	"strobe/query"
	"strobe/score"
)

// Prefix begins the path of every route.
const Prefix = "/api/v1/"

// MungeScheme begins an Authorization header that holds a MUNGE credential.
const MungeScheme = "Munge"

// MungePayload ties a credential to one request to one server. The target is
// the path from Prefix on, with the query, as they are sent.
func MungePayload(method, host, target string) []byte {
	return fmt.Appendf(nil, "strobe-http-1 %x", sha256.Sum256([]byte(method+" "+host+" "+target)))
}

// Failure is the body of every answer that is not a success.
type Failure struct {
	Error string `json:"error"`
}

// Error is a Failure with its status. Its text is meant for the caller.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Is gives an Error the kinds that query.Service promises.
func (e *Error) Is(target error) bool {
	return target == Refusals[e.Status] || e.Status == http.StatusUnauthorized && target == fs.ErrPermission
}

// Refusals has the kind of error (see query.Refuse) that each HTTP status stands for.
var Refusals = map[int]error{
	http.StatusBadRequest:          fs.ErrInvalid,
	http.StatusNotFound:            fs.ErrNotExist,
	http.StatusForbidden:           fs.ErrPermission,
	http.StatusUnprocessableEntity: query.ErrTooLarge,
}

// Sets is the answer of sets.
type Sets struct {
	Sets []*metric.Schema `json:"sets"`
}

// Link is the answer of link.
type Link struct {
	// Token opens one browser session, as the parameter token of any page.
	Token   string      `json:"token"`
	Expires metric.Time `json:"expires"`
}

// JobParams name a run.
type JobParams struct {
	Ref string `param:"ref" required:"" example:"4211" help:"An ID or an alias, for the caller's latest run of it, or ID@START."`
}

// ScoreParams are those of a job's score.
type ScoreParams struct {
	JobParams
	score.Part
}

// PageParams are those of a job's page.
type PageParams struct {
	JobParams
	query.PageQuery
}
