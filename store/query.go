package store

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"time"

	"strobe/metric"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
	"strobe/store/internal/parquetfile"
)

// Query selects rows of one set. Its other fields narrow it when they are set.
type Query struct {
	Set string
	// Metrics are the columns wanted, in this order. One that a node or the
	// whole set lacks comes back as nulls.
	Metrics   []string
	Nodes     []string
	Instances []string
	// From and To bound the rows' ticks, both inclusive. A To of 0 is no bound.
	From, To metric.Time
	// Margin widens those bounds by this many sampling intervals on each side,
	// to reach the readings that enclose a period. An unknown interval counts
	// as five minutes.
	Margin int
	// Resolution lets the store answer from roll-ups whose windows are no longer.
	// With 0 it gives raw rows, and the finest roll-up where those have expired.
	Resolution time.Duration
	// Extremes asks for the Lows and Highs of rolled-up rows.
	Extremes bool
}

// Scan returns the selected rows, sorted by day, node, instance and time. Each
// series is good until the next, and must not be changed. An error ends the scan.
// Of a reduced set's rows, only the highest revisions are given.
func (r *Reader) Scan(ctx context.Context, q Query) iter.Seq2[*metric.Series, error] {
	return func(yield func(*metric.Series, error) bool) {
		if err := r.scan(ctx, q, func(s *metric.Series) bool { return yield(s, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

func (r *Reader) scan(ctx context.Context, q Query, yield func(*metric.Series) bool) error {
	if r.Schema(q.Set) == nil {
		return nil
	}
	selection := r.selection(q)
	wanted, reduced := selection.Schema, r.Schema(q.Set).Reduces != metric.Reduction{}
	if reduced {
		selection.Schema = &metric.Schema{Set: q.Set, Metrics: append(slices.Clone(wanted.Metrics), metric.Metric{Name: metric.RevisionColumn})}
	}
	days, err := r.days(selection)
	if err != nil {
		return err
	}
	for _, day := range days {
		sources, err := r.sources(selection, day)
		if err != nil {
			return err
		}
		rows := merge.Merge(sources)
		if reduced {
			rows = merge.HighestRevisions(rows, wanted)
		}
		for series, err := range rows {
			if err == nil {
				err = ctx.Err()
			}
			if err != nil || !yield(series) {
				return err
			}
		}
	}
	return nil
}

func (r *Reader) selection(q Query) *merge.Selection {
	schema := r.Schema(q.Set)
	if len(q.Metrics) > 0 {
		chosen := &metric.Schema{Set: q.Set, Reduces: schema.Reduces}
		for _, name := range q.Metrics {
			m := metric.Metric{Name: name, Kind: metric.Gauge}
			if i := schema.Index(name); i >= 0 {
				m = schema.Metrics[i]
			}
			chosen.Metrics = append(chosen.Metrics, m)
		}
		schema = chosen
	}
	if q.To == 0 {
		q.To = metric.MaxTime
	}
	return &merge.Selection{
		Schema: schema, From: q.From, To: q.To, Margin: q.Margin,
		Nodes: slices.Sorted(slices.Values(q.Nodes)), Instances: slices.Sorted(slices.Values(q.Instances)),
	}
}

// days returns those that may hold selected rows.
func (r *Reader) days(selection *merge.Selection) ([]journal.Day, error) {
	days, err := parquetfile.Days(r.dir, selection.Schema.Set)
	for _, segment := range r.live {
		for _, stream := range segment.Streams {
			if stream.Schema.Set == selection.Schema.Set {
				days = append(days, stream.Day)
			}
		}
	}
	for _, kept := range r.manifest.Kept {
		days = append(days, kept.Days...)
	}
	from, to := selection.Bounds(journal.MaxInterval)
	days = slices.DeleteFunc(days, func(day journal.Day) bool { return day < journal.DayOf(from) || day > journal.DayOf(to) })
	slices.Sort(days)
	return slices.Compact(days), err
}

// sources returns one day's Parquet files and journal streams.
func (r *Reader) sources(selection *merge.Selection, day journal.Day) ([]merge.Source, error) {
	set := selection.Schema.Set
	files, err := parquetfile.List(r.dir, set, day)
	if err != nil {
		return nil, err
	}
	var sources []merge.Source
	for _, file := range files {
		// The rows of a file beyond the manifest are among the live segments.
		if from, to := selection.Bounds(file.Interval); file.Last <= r.manifest.Archived && file.From <= to && file.To >= from {
			sources = append(sources, parquetfile.Read(r.dir, file, selection))
		}
	}
	wanted := func(s *journal.Stream) bool { return s.Schema.Set == set && s.Day == day && selection.HasNode(s.Node) }
	var streams []*journal.Stream
	for _, kept := range r.manifest.Kept {
		if !slices.Contains(kept.Days, day) {
			continue
		}
		segment, _, err := readSegment(r.dir, kept.Number, false)
		if errors.Is(err, fs.ErrNotExist) {
			continue // removed to make room, as a Parquet file may be
		} else if err != nil {
			return nil, err
		}
		for _, stream := range segment.Streams {
			if wanted(stream) {
				streams = append(streams, stream.Clone())
			}
		}
	}
	for _, segment := range r.live {
		for _, stream := range segment.Streams {
			if wanted(stream) {
				streams = append(streams, stream)
			}
		}
	}
	return append(sources, journal.Sources(streams, selection)...), nil
}
