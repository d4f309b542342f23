// Package route is how every route of the API is declared. The server's
// dispatch, the OpenAPI description and the tests of roles all follow from that.
package route

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"reflect"

	"strobe/internal/urlquery"
	"strobe/query"
	"strobe/query/access"
	"strobe/query/follow"
	"strobe/query/remote/wire"
)

// The types of content that routes answer with.
const (
	JSON      = "application/json"
	JSONLines = "application/x-ndjson"
)

// Route is made by Get or Stream.
type Route struct {
	Method string
	// Path begins with /api/v1/. A {name} in it is the parameter of that name.
	Path    string
	Summary string
	// MinRole is the lowest role that may call it. Zero needs no identity.
	MinRole access.Role
	// Params is a struct with the tags of package urlquery. Those that are required
	// need an example, with which tests call the route.
	Params reflect.Type
	// Response is the type of the answer, or of each line if Streams is set.
	Response reflect.Type
	Streams  bool
	// Live marks a stream that mostly waits, and goes on until the caller leaves. It
	// has no Service, and reads through Poll.
	Live bool
	// NoData marks a route that reads no stored data. It needs no slot, and has no Service.
	NoData bool
	// Handle calls send once, or for each line of a stream.
	Handle func(ctx context.Context, call Call, params url.Values, send func(any) error) error
}

// Call is what a handler knows of its caller.
type Call struct {
	Identity access.Identity
	// Service is the data as it is now, restricted to what Identity may see.
	Service query.Service
	// Poll is for live routes. It checks the identity anew each time, and then sends the lines so far.
	Poll follow.Source
}

// File is a response that is not JSON.
type File struct {
	ContentType string
	// Name, if set, makes it a download.
	Name string
	Body []byte
}

// Get declares a route that answers with one JSON value, or with a File.
func Get[P, R any](path, summary string, least access.Role, handle func(context.Context, Call, P) (R, error)) Route {
	r := Stream(path, summary, least, func(ctx context.Context, call Call, params P, send func(R) error) error {
		response, err := handle(ctx, call, params)
		if err != nil {
			return err
		}
		return send(response)
	})
	r.Streams = false
	return r
}

// Stream declares a route that answers with lines of JSON. An error after the
// first line becomes a last line with the one field "error".
func Stream[P, R any](path, summary string, least access.Role, handle func(context.Context, Call, P, func(R) error) error) Route {
	return Route{
		Method: http.MethodGet, Path: path, Summary: summary, MinRole: least,
		Params: reflect.TypeFor[P](), Response: reflect.TypeFor[R](), Streams: true,
		Handle: func(ctx context.Context, call Call, values url.Values, send func(any) error) error {
			var params P
			if err := urlquery.Decode(values, &params); err != nil {
				return query.Refuse(fs.ErrInvalid, "%v", err)
			}
			return handle(ctx, call, params, func(response R) error { return send(response) })
		},
	}
}

// Fail returns an error whose text is meant for the caller, as are those of query.Refuse.
// Any other is the server's fault: it is logged, and only staff get its text.
func Fail(status int, format string, args ...any) error {
	return &wire.Error{Status: status, Message: fmt.Sprintf(format, args...)}
}
