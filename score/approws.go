package score

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"strobe/metric"
	"strobe/metric/appset"
	"strobe/score/internal/measure"
	"strobe/store"
)

const nsPerSecond = 1e9

// appReader takes the job's rows of set app, for a few nodes at a time, since a
// node may have thousands of series.
type appReader interface {
	// add takes a chunk, of which rows are the job's. run is its time on that node.
	add(chunk *metric.Series, rows []int, run measure.Period)
	// endDay follows a node's last chunk of a day, and endNodes the last of some nodes.
	endDay(node string)
	endNodes()
}

type seriesKey struct{ node, instance string }

func (s *scorer) readApp(ctx context.Context, columns []string, reader appReader) error {
	if s.src.Schema(appset.Schema.Set) == nil {
		return nil
	}
	const nodesAtOnce, margin = 64, 3
	names, runSpans := s.names(), measure.SpansByNode(s.run)
	user := len(columns)
	columns = append(slices.Clip(columns), appset.Schema.Metrics[appset.User].Name)
	var rows []int
	for nodes := range slices.Chunk(s.nodes, nodesAtOnce) {
		var node string
		var day metric.Time
		query := store.Query{Set: appset.Schema.Set, Metrics: columns, Nodes: nodes, From: s.job.Start, To: s.job.End, Margin: margin}
		for chunk, err := range s.src.Scan(ctx, query) {
			if err != nil {
				return fmt.Errorf("reading set %s: %w", query.Set, err)
			}
			spans := runSpans[chunk.Node]
			alone := !slices.ContainsFunc(spans, func(span metric.Span) bool { return span.Shared })
			rows = rows[:0]
			for row, job := range chunk.Jobs {
				if job == "" && alone && s.mayOwn(chunk.Value(row, user)) || slices.Contains(names, job) {
					rows = append(rows, row)
				}
			}
			if len(rows) == 0 {
				continue
			}
			if today := chunk.Times[0].Truncate(24 * time.Hour); chunk.Node != node || today != day {
				reader.endDay(node)
				node, day = chunk.Node, today
			}
			reader.add(chunk, rows, measure.Period{From: spans[0].From, To: spans[len(spans)-1].To})
		}
		reader.endDay(node)
		reader.endNodes()
	}
	return nil
}

// mayOwn reports whether a row that names no job may be this one's, by its user.
// What someone else published on the node must not show in the job's report.
func (s *scorer) mayOwn(user metric.Value) bool {
	return user.IsNull() || s.run.User == "" && s.run.UID == "" || user.String() == s.run.User || user.String() == s.run.UID
}

// timeShares adds up, tick by tick for one node and day, the shares of time that
// its processes spent in something.
type timeShares struct {
	ticks map[metric.Time]tickShare
	// present has each process's first and last tick.
	present map[string]measure.Period
}

type tickShare struct {
	// since is the tick before.
	since, interval metric.Time
	sum             float64
}

// add takes the increase of a duration in nanoseconds, up to a row.
func (t *timeShares) add(process string, chunk *metric.Series, row int, increase metric.Increase) {
	if t.ticks == nil {
		t.ticks, t.present = map[metric.Time]tickShare{}, map[string]measure.Period{}
	}
	tick := chunk.Times[row]
	share, seen := t.ticks[tick]
	if !seen {
		share.since, share.interval = increase.From, metric.Time(chunk.Interval.Microseconds())
		if share.interval == 0 {
			share.interval = increase.To - increase.From
		}
	}
	share.sum += min(1, increase.Rate()/nsPerSecond)
	t.ticks[tick] = share
	t.present[process] = widen(t.present[process], measure.Period{From: tick, To: tick})
}

// drain gives each tick with the mean over the processes that there were, and forgets them.
func (t *timeShares) drain(take func(tick metric.Time, share tickShare, mean float64)) {
	present := slices.Collect(maps.Values(t.present))
	for _, tick := range slices.Sorted(maps.Keys(t.ticks)) {
		var processes float64
		for _, p := range present {
			if tick >= p.From && tick <= p.To {
				processes++
			}
		}
		take(tick, t.ticks[tick], min(1, t.ticks[tick].sum/processes))
	}
	clear(t.ticks)
	clear(t.present)
}
