// Package follow gives the rows of a set as they are stored, each once. It asks
// a query.Service again and again, so a watch sees only what a query could.
package follow

import (
	"cmp"
	"context"
	"maps"
	"time"

	"strobe/internal/wake"
	"strobe/metric"
	"strobe/query"
)

const (
	minPause = 200 * time.Millisecond
	maxPause = 10 * time.Second
	// pauseFactor is how many times as long as it has worked a watch pauses.
	pauseFactor = 9
)

// Source calls read with the data as it is now, and returns what that cost.
type Source func(ctx context.Context, read func(context.Context, query.Service) error) (time.Duration, error)

// Direct is the Source of a reader that is under no limits.
func Direct(s query.Service) Source {
	return func(ctx context.Context, read func(context.Context, query.Service) error) (time.Duration, error) {
		began := time.Now()
		now, err := s.Latest(ctx)
		if err == nil {
			err = read(ctx, now)
		}
		return time.Since(began), err
	}
}

// Run gives the rows from q.From on, or from now if that is 0, and those of
// q.Margin before. It returns nil only when q.Job has ended.
func Run(ctx context.Context, source Source, q query.WatchQuery, emit func(query.Update) error) error {
	q.From = cmp.Or(q.From, metric.TimeOf(time.Now()))
	f := newFollower(q.Rows(), emit, time.Now)
	for {
		cost, err := source(ctx, f.poll)
		if err != nil || f.finished {
			return err
		}
		if !wake.Sleep(ctx, min(max(pauseFactor*cost, minPause), maxPause)) {
			return ctx.Err()
		}
	}
}

// Key names a sequence of rows in which no tick comes twice.
type Key struct{ Node, Instance, Job string }

// KeyOf returns the key of row i. Jobs can share a node and an instance, as in
// a reduction by job. In one by node, a revision can change the job of a row.
func KeyOf(s *metric.Series, i int) Key {
	if s.Schema.Reduces.By == metric.ByNode {
		return Key{Node: s.Node, Instance: s.Instance}
	}
	return Key{s.Node, s.Instance, s.Jobs[i]}
}

// Watermarks has the latest tick that was given of each key.
type Watermarks map[Key]metric.Time

// Advance returns the rows of s that are later than their watermarks, and raises those.
func (m Watermarks) Advance(s *metric.Series) *metric.Series {
	return s.Keep(func(i int) bool {
		key := KeyOf(s, i)
		if s.Times[i] <= m[key] {
			return false
		}
		m[key] = s.Times[i]
		return true
	})
}

// Prune drops the watermarks before a time, from before which no more rows will come.
func (m Watermarks) Prune(before metric.Time) {
	maps.DeleteFunc(m, func(_ Key, watermark metric.Time) bool { return watermark < before })
}
