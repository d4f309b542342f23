// Package follow gives the rows of a set as they are stored, each once. It asks
// a query.Service again and again, so a watch sees only what a query could.
package follow

import (
	"cmp"
	"context"
	"time"

	"strobe/metric"
	"strobe/query"
)

const (
	leastRest = 200 * time.Millisecond
	mostRest  = 10 * time.Second
	// restFactor is how many times as long as it has worked a watch rests.
	restFactor = 9
)

// Update has one of its fields. The first is a Resume, as is the last of each round.
type Update struct {
	// Series is good until the next update.
	Series *metric.Series
	// Resume is a From with which a new watch gives all that this one has yet to.
	// It repeats some rows, which Marks can tell.
	Resume metric.Time
}

// Source calls read with the data as it is now, and returns what that cost.
type Source func(ctx context.Context, read func(context.Context, query.Service) error) (time.Duration, error)

// Direct is the Source of a reader that shares nothing with others.
func Direct(open func(context.Context) (query.Service, error)) Source {
	return func(ctx context.Context, read func(context.Context, query.Service) error) (time.Duration, error) {
		began := time.Now()
		now, err := open(ctx)
		if err == nil {
			err = read(ctx, now)
		}
		return time.Since(began), err
	}
}

// Run gives the rows from q.From on, or from now if that is 0, and those of
// q.Margin before. It returns nil only when q.Job has ended.
func Run(ctx context.Context, source Source, q query.RowQuery, emit func(Update) error) error {
	q.From = cmp.Or(q.From, metric.TimeOf(time.Now()))
	f := newFollower(q, emit, time.Now)
	for {
		cost, err := source(ctx, f.round)
		if err != nil || f.finished {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(max(restFactor*cost, leastRest), mostRest)):
		}
	}
}
