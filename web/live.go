package web

import (
	"context"
	"net/http"
	"net/url"
	"sync"
	"time"

	"strobe/query"
	"strobe/web/internal/auth"
	"strobe/web/internal/route"
)

const (
	maxWatchesEach = 16
	// maxWatches leaves most connections to other requests.
	maxWatches = 512
)

// watches counts the live streams of each caller.
type watches struct {
	mu    sync.Mutex
	each  map[string]int
	total int
}

func (w *watches) open(name string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.each[name] == maxWatchesEach:
		return route.Fail(http.StatusTooManyRequests, "you have %d watches already, which is the most; one can follow all of a job's nodes", maxWatchesEach)
	case w.total == maxWatches:
		return route.Fail(http.StatusServiceUnavailable, "the server has %d watches already, which is the most; try again", maxWatches)
	}
	w.each[name]++
	w.total++
	return nil
}

func (w *watches) close(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.total--
	w.each[name]--
	if w.each[name] == 0 {
		delete(w.each, name)
	}
}

func (w *watches) of(name string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.each[name]
}

// callLive runs a route that polls. Each poll is held to the limits of a
// query, and to the role that the caller has by then.
func (s *Server) callLive(ctx context.Context, rt route.Route, call route.Call, caller *auth.Caller, params url.Values, out *response) error {
	if err := s.watches.open(caller.Name()); err != nil {
		return err
	}
	defer s.watches.close(caller.Name())
	out.w.Header().Set("X-Accel-Buffering", "no") // nginx would hold the lines back
	pollCtx := ctx
	call.Poll = func(ctx context.Context, read func(context.Context, query.Service) error) (time.Duration, error) {
		id, err := s.auth.Recheck(ctx, caller)
		if err != nil {
			return 0, err
		}
		before := out.ticket.Held()
		err = s.work(ctx, out, id, streamFactor*s.options.Config.Timeout, func(ctx context.Context, now query.Service) error {
			pollCtx = ctx
			return read(ctx, now)
		})
		pollCtx = ctx
		if err == nil && out.pending.Len() > 0 {
			err = out.flush()
		}
		// Counting it for each of the caller's watches gives them together the share of one.
		return (out.ticket.Held() - before) * time.Duration(s.watches.of(caller.Name())), err
	}
	return rt.Handle(ctx, call, params, func(line any) error { return out.addLine(pollCtx, line) })
}
