// Package web serves the JSON API, the pages and the endpoints that monitor an
// aggregator.
package web

import (
	"context"
	"errors"
	"io"
	"log/slog"

	"strobe/internal/service"
)

// Options configures a server.
type Options struct {
	Config Config
	// Dir is the store's directory, in which tokens are kept.
	Dir string
	// Open gives the data as it is now. It is nil on a relay, which serves only
	// /metrics and /healthz.
	Open func(context.Context) (service.Service, error)
	// Tree gives who is connected where, as a value that marshals to JSON. It may be nil.
	Tree func() (any, error)
	// Metrics writes Prometheus's text format, with the series of jobs only if asked. It may be nil.
	Metrics func(w io.Writer, withJobs bool) error
	// Health says why the program is not doing its work, if it is not. It may be nil.
	Health func() error
	Log    *slog.Logger
}

// Server is a server that has its port.
type Server struct{}

// Listen takes the port, and checks all that the options name.
func Listen(Options) (*Server, error) { return nil, errors.ErrUnsupported }

// Serve answers requests until ctx ends.
func (*Server) Serve(context.Context) error { return errors.ErrUnsupported }
